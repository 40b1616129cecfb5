"""A whole study: plan, train, gather, report."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from lit_ertransfer.report.build import write_report
from lit_ertransfer.storage.records import write_record
from lit_ertransfer.study import cost
from lit_ertransfer.study.description import Study
from lit_ertransfer.study.jobs import Executor, Job
from lit_ertransfer.study.plan import Entry, make_plan
from lit_ertransfer.study.results import gather
from lit_ertransfer.study.tracking import log_study
from lit_ertransfer.training.folders import earlier_record, exclusive
from lit_ertransfer.training.progress import progress_bar


@dataclass(frozen=True)
class Outcome:
    """`curves` and `comparisons` are None if every batch failed."""

    curves: pd.DataFrame | None
    comparisons: pd.DataFrame | None
    failures: dict[str, str]


def run_study(study: Study, entries: Sequence[Entry], out: Path, executor: Executor) -> Outcome:
    with exclusive(out):
        plan = make_plan(study, entries, out, earlier_record(out, "study"))
        write_record(out / "study.json", "study", plan.record)
        shows_bar = entries[0].execution.trainer.get("enable_progress_bar", True)
        failures = _train(plan.jobs, executor, shows_bar) if plan.jobs else {}
        curves = gather(plan, failures, out)
        if curves is None:
            return Outcome(None, None, failures)
        comparisons = write_report([out], out)
        log_study(study, curves, out)
        return Outcome(curves, comparisons, failures)


def _train(jobs: Sequence[Job], executor: Executor, shows_bar: bool) -> dict[str, str]:
    if not shows_bar:
        return executor(jobs, lambda ended: None)
    seconds = {job.name: cost.seconds(job) for job in jobs}
    with progress_bar("Study") as bar:

        def show(ended: set[str]) -> None:
            shares = {job.name: 1 if job.name in ended else job.share_done() for job in jobs}
            done = sum(shares[name] * seconds[name] for name in shares) / sum(seconds.values())
            bar.set_postfix_str(f"{len(jobs) - len(ended)} of {len(jobs)} batches left", False)
            bar.update(max(min(done, 1) - bar.n, 0))

        return executor(jobs, show)
