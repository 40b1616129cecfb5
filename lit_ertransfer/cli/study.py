"""`study`: a grid of experiments, then its report."""

import argparse
import sys
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import psutil
from tqdm import tqdm

from lit_ertransfer.checks import require
from lit_ertransfer.hashing import digest
from lit_ertransfer.report.summary import summarise
from lit_ertransfer.study import cost
from lit_ertransfer.study.description import read_study
from lit_ertransfer.study.jobs import Executor, SourceJob, TrialJob
from lit_ertransfer.study.local import run_locally
from lit_ertransfer.study.plan import Plan, entries_of, kinds_of, make_plan
from lit_ertransfer.study.run import run_study
from lit_ertransfer.training.folders import earlier_record
from lit_ertransfer.training.memory import check_memory, gigabytes


def main(arguments: Sequence[str]) -> int:
    parser = argparse.ArgumentParser(
        prog="lit-ertransfer study", description="Run a grid of experiments, then its report."
    )
    add = parser.add_argument
    add("file", type=Path, help="the study, such as conf/studies/thesis.yaml")
    add("--seeds", type=int, help="how many seeds, in place of the file's")
    add("--out", type=Path, help="the results' folder (default: runs/<study name>-<hash>)")
    add("--jobs", type=int, help="batches at once (default: as the cores and the memory allow)")
    add("--executor", choices=["local", "slurm"], default="local", help="where batches run")
    add("--dry-run", action="store_true", help="print the plan and train nothing")
    given = parser.parse_args(arguments)
    if given.jobs is not None:
        require("--jobs", given.jobs, at_least=1)

    study = read_study(given.file, given.seeds)
    entries = entries_of(study)
    out = given.out or Path("runs", f"{study.name}-{digest(kinds_of(entries), 8)}")
    plan = make_plan(study, entries, out, earlier_record(out, "study"))
    for notice in dict.fromkeys(n for point in study.points for n in point.experiment.notices):
        print(notice)

    executor: Executor
    processes = given.jobs or _processes_that_fit(plan)
    if given.executor == "local":
        check_memory(cost.peak_memory(plan.jobs, processes), f"{processes} batches at once")
        executor = partial(run_locally, processes=processes)
    print(_describe(plan, processes, every_batch=given.dry_run))
    if given.dry_run:
        return 0

    outcome = run_study(study, entries, out, executor)
    if outcome.curves is not None and outcome.comparisons is not None:
        print(f"\n{summarise(outcome.curves, outcome.comparisons)}\n")
        print(f"The report is {out / 'report.html'}, and the curves are {out / 'curves.csv'}")
    for name, cause in outcome.failures.items():
        print(f"Error: batch {name} failed: {cause}", file=sys.stderr)
    return 1 if outcome.failures else 0


def _processes_that_fit(plan: Plan) -> int:
    process = psutil.Process()
    # macOS does not say which cores a process may use.
    cores = len(process.cpu_affinity()) if hasattr(process, "cpu_affinity") else psutil.cpu_count()
    processes = max(1, (cores or 1) // max((job.execution.threads for job in plan.jobs), default=1))
    while (
        processes > 1 and cost.peak_memory(plan.jobs, processes) > psutil.virtual_memory().available
    ):
        processes -= 1
    return processes


def _describe(plan: Plan, processes: int, every_batch: bool) -> str:
    runs = sum(map(len, plan.batches.values()))
    left = {
        kind: sum(job.runs for job in plan.jobs if isinstance(job, kind))
        for kind in (TrialJob, SourceJob)
    }
    lines = [
        f"{runs:,} runs and {plan.sources:,} sources. Still to train: {left[TrialJob]:,} runs "
        f"and {left[SourceJob]:,} sources, in {len(plan.jobs):,} batches."
    ]
    seconds = [cost.seconds(job) for job in plan.jobs]
    if every_batch:
        lines += [
            f"  {job.name:<40} {job.runs:>5} runs {gigabytes(cost.memory(job)):>8} "
            f"{tqdm.format_interval(own):>8}"
            for job, own in zip(plan.jobs, seconds, strict=True)
        ]
    if plan.jobs:
        minutes = max(sum(seconds) / processes, *seconds) / 60
        lines.append(
            f"With {processes} at once, expect {gigabytes(cost.peak_memory(plan.jobs, processes))} "
            f"of memory and roughly {minutes:,.0f} min."
        )
    return "\n".join(lines)
