"""Packing a study's runs into batches.

A run's rounding can depend on its batch. So packing follows from the settings and from the
batches already begun, which `study.json` records, and never from the machine or the time.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeVar

import pandas as pd

from lit_ertransfer.config.experiment import Execution
from lit_ertransfer.config.trials import Learner, Trial
from lit_ertransfer.errors import UserError
from lit_ertransfer.hashing import digest
from lit_ertransfer.runs.duration import Duration
from lit_ertransfer.study.description import Study
from lit_ertransfer.study.jobs import Job, SourceJob, TrialJob
from lit_ertransfer.training.memory import bytes_per_run
from lit_ertransfer.training.sources import SourceOrder, source_orders
from lit_ertransfer.training.targets import CURVES

Item = TypeVar("Item")


@dataclass(frozen=True)
class Entry:
    """A trial of the study, with how to compute it and its varied settings."""

    trial: Trial
    execution: Execution
    varied: dict[str, str]
    key: str


@dataclass(frozen=True)
class Plan:
    # The entries that each batch folder holds or will hold.
    batches: dict[Path, list[Entry]]
    jobs: list[Job]
    sources: int
    record: dict[str, Any]


def entries_of(study: Study) -> list[Entry]:
    """Each run once: a scratch baseline serves every source."""
    entries: dict[tuple[str, Duration], Entry] = {}
    for point in study.points:
        execution = point.experiment.execution
        for trial in point.experiment.trials():
            varied = {
                name: value
                for name, value in point.varied.items()
                if trial.transfer or not name.startswith(("source.", "transfer."))
            }
            entry = Entry(trial, execution, varied, trial.key())
            if entries.setdefault((entry.key, trial.target.budget), entry).execution != execution:
                raise UserError(
                    "The grid varies compile, threads or a trainer option, which change only how "
                    "the same runs are computed. Move that setting to `base`."
                )
    return list(entries.values())


def kinds_of(entries: Iterable[Entry]) -> list[str]:
    """What the study is, whatever its seeds and budgets."""
    one_of_each = {(id(e.trial.target), id(e.trial.transfer)): e for e in entries}.values()
    return sorted(
        {digest([replace(e.trial, seed=0).key(), _how(e.execution)]) for e in one_of_each}
    )


def make_plan(
    study: Study, entries: Sequence[Entry], out: Path, earlier: dict[str, Any] | None
) -> Plan:
    kinds = kinds_of(entries)
    if earlier and not set(earlier["kinds"]) <= set(kinds):
        raise UserError(
            f"{out} holds another study. Seeds, budgets and grid values can be added to a study; "
            "for any other change, choose another --out."
        )
    recorded = [dict(batch) for batch in earlier["batches"]] if earlier else []
    unplaced = {(entry.key, str(entry.trial.target.budget)): entry for entry in entries}
    batches, finished = _take_up(recorded, unplaced, out)
    for chunk in _pack(study, unplaced.values()):
        target = chunk[0].trial.target
        name = f"{len(recorded):03d}-{_title(target.learner)}"
        recorded.append({"name": name, "budget": str(target.budget), "trials": _keys(chunk)})
        batches[out / "batches" / name] = chunk

    unfinished = {folder: chunk for folder, chunk in batches.items() if folder not in finished}
    orders = source_orders(entry.trial for entry in entries)
    source_jobs = _source_jobs(study, orders, entries, out)
    made_by = {order.folder: job.name for job in source_jobs for order in job.orders}
    trial_jobs = []
    for folder, chunk in unfinished.items():
        trials, target = [entry.trial for entry in chunk], chunk[0].trial.target
        needs = frozenset(made_by[o.folder] for o in source_orders(trials) if o.folder in made_by)
        trial_jobs.append(
            TrialJob(
                folder,
                target.learner,
                target.budget,
                len(trials),
                chunk[0].execution,
                needs,
                trials,
            )
        )
    needed = {name for job in trial_jobs for name in job.needs}
    jobs = [*(job for job in source_jobs if job.name in needed), *trial_jobs]
    return Plan(batches, jobs, len(orders), {"kinds": kinds, "batches": recorded})


def _take_up(
    recorded: list[dict[str, Any]], unplaced: dict[tuple[str, str], Entry], out: Path
) -> tuple[dict[Path, list[Entry]], set[Path]]:
    """Move entries from `unplaced` into the batches that were begun for them."""
    batches, finished = {}, set()
    budgets = sorted({Duration.parse(budget) for _, budget in unplaced}, key=lambda b: b.count)

    def take(batch: dict[str, Any], budget: str, *, whole: bool) -> list[Entry]:
        wanted = [(key, budget) for key in batch["trials"] if (key, budget) in unplaced]
        if not wanted or (whole and len(wanted) < len(batch["trials"])):
            return []
        batch["budget"] = budget
        batches[out / "batches" / batch["name"]] = chunk = [unplaced.pop(key) for key in wanted]
        return chunk

    for batch in recorded:
        folder = out / "batches" / batch["name"]
        first = next(
            filter(None, (unplaced.get((k, batch["budget"])) for k in batch["trials"])), None
        )
        if first and _holds(folder, first.trial):
            take(batch, batch["budget"], whole=False)
            finished.add(folder)
    for raising in (False, True):
        for batch in recorded:
            before = Duration.parse(batch["budget"])
            for budget in budgets:
                fits = budget.unit == before.unit and budget.count > before.count
                is_free = out / "batches" / batch["name"] not in batches
                if is_free and (fits if raising else budget == before):
                    take(batch, str(budget), whole=True)
    return batches, finished


def _holds(folder: Path, trial: Trial) -> bool:
    """Curves are written last, and their `setup` says for which budget."""
    if not (folder / CURVES).exists():
        return False
    return trial.label()["setup"] in set(pd.read_csv(folder / CURVES, usecols=["setup"])["setup"])


def _pack(study: Study, entries: Iterable[Entry]) -> Iterator[list[Entry]]:
    groups = defaultdict(list)
    for entry in entries:
        target = entry.trial.target
        schedule = (target.budget, target.evaluate_every, target.evaluation_episodes)
        groups[target.learner.batch_key(), schedule, _how(entry.execution)].append(entry)
    for group in groups.values():
        yield from _chunks(study, group, group[0].trial.target.learner)


def _source_jobs(
    study: Study, orders: Sequence[SourceOrder], entries: Sequence[Entry], out: Path
) -> list[SourceJob]:
    """Packed from all of the study's sources, so that the cache's state does not move them."""
    executions = {
        entry.trial.transfer.source.path: entry.execution
        for entry in entries
        if entry.trial.transfer
    }
    groups = defaultdict(list)
    for order in orders:
        recipe = order.recipe
        how = _how(executions[recipe.path])
        groups[recipe.learner.batch_key(), recipe.budget, recipe.screen_every, how].append(order)
    jobs = []
    for group in groups.values():
        recipe = group[0].recipe
        for chunk in _chunks(study, group, recipe.learner):
            if missing := sum(not order.is_filled() for order in chunk):
                name = f"sources-{_title(recipe.learner)}-{digest([o.name for o in chunk], 6)}"
                folder, execution = out / "batches" / name, executions[recipe.path]
                jobs.append(
                    SourceJob(
                        folder,
                        recipe.learner,
                        recipe.budget,
                        missing,
                        execution,
                        frozenset(),
                        chunk,
                    )
                )
    return jobs


def _chunks(study: Study, items: list[Item], learner: Learner) -> list[list[Item]]:
    """As few batches as the limits allow, of nearly equal size."""
    most = max(1, min(study.batch_runs, study.batch_bytes // bytes_per_run(learner)))
    count = math.ceil(len(items) / most)
    return [items[at * len(items) // count : (at + 1) * len(items) // count] for at in range(count)]


def _how(execution: Execution) -> str:
    options = {k: v for k, v in execution.trainer.items() if k != "enable_progress_bar"}
    return digest([execution.identity(), options])


def _keys(entries: Iterable[Entry]) -> list[str]:
    return [entry.key for entry in entries]


def _title(learner: Learner) -> str:
    return f"{learner.agent_name}-{learner.task.env_class.__name__}"
