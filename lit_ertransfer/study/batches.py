"""Packing a study's runs into batches.

A run's rounding can depend on its batch. So packing follows from the settings and from the
batches already begun, which `study.json` records, and never from the machine or the time.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from lit_ertransfer.config.trials import Learner
from lit_ertransfer.hashing import digest
from lit_ertransfer.runs.duration import Duration
from lit_ertransfer.study.arms import Arm, Entry, execution_key
from lit_ertransfer.study.description import Study
from lit_ertransfer.study.receipts import finished_budget
from lit_ertransfer.training.memory import bytes_per_run, protected_by

Item = TypeVar("Item")
# The runs that have no batch yet, by budget and then by key.
Unplaced = dict[Duration, dict[str, Entry]]


@dataclass
class Batch:
    """Runs that train together. Once begun, it keeps its runs, and its budget can only rise."""

    folder: Path
    keys: list[str]
    budget: Duration
    # The runs that the study takes from it now: all, some if it is finished, or none.
    entries: list[Entry]
    finished: bool = False

    def record(self) -> dict[str, Any]:
        return {"name": self.folder.name, "budget": str(self.budget), "trials": self.keys}


def place_runs(
    study: Study, arms: Sequence[Arm], folder: Path, recorded: Sequence[dict[str, Any]]
) -> list[Batch]:
    """The recorded batches, with the runs that they can serve, and new ones for the others."""
    unplaced: Unplaced = defaultdict(dict)
    for entry in (Entry(arm, seed) for arm in arms for seed in sorted(arm.seeds)):
        unplaced[entry.arm.budget][entry.key] = entry
    batches = [
        Batch(folder / Path(each["name"]).name, each["trials"], Duration.parse(each["budget"]), [])
        for each in recorded
    ]
    # In the order of the work that each saves.
    for take in (_take_results, _go_on, _raise_budget):
        for batch in batches:
            if not batch.entries:
                take(batch, unplaced)
    for entries in _pack(study, unplaced):
        keys, arm = [entry.key for entry in entries], entries[0].arm
        name = f"{len(batches):03d}-{title(arm.example.target.learner)}-{digest(keys, 6)}"
        batches.append(Batch(folder / name, keys, arm.budget, entries))
    return batches


def _take_results(batch: Batch, unplaced: Unplaced) -> None:
    """A finished batch serves whichever of its runs are still wanted."""
    if (budget := finished_budget(batch.folder)) in unplaced:
        wanted = unplaced[budget]
        batch.entries = [wanted.pop(key) for key in batch.keys if key in wanted]
        batch.finished = bool(batch.entries)


def _go_on(batch: Batch, unplaced: Unplaced) -> None:
    _train_to(batch.budget, batch, unplaced)


def _raise_budget(batch: Batch, unplaced: Unplaced) -> None:
    for budget in sorted(unplaced, key=lambda budget: budget.count):
        if budget.unit == batch.budget.unit and budget.count > batch.budget.count:
            _train_to(budget, batch, unplaced)
        if batch.entries:
            return


def _train_to(budget: Duration, batch: Batch, unplaced: Unplaced) -> None:
    """A checkpoint holds the whole batch, so it is of use only if all its runs are wanted."""
    wanted = unplaced.get(budget, {})
    if all(key in wanted for key in batch.keys):
        batch.budget, batch.entries = budget, [wanted.pop(key) for key in batch.keys]


def _pack(study: Study, unplaced: Unplaced) -> Iterator[list[Entry]]:
    by_arm, groups = defaultdict(list), defaultdict[Any, list[Entry]](list)
    for entries in unplaced.values():
        for entry in entries.values():
            by_arm[entry.arm].append(entry)
    for arm, of_arm in by_arm.items():
        target = arm.example.target
        schedule = (target.budget, target.evaluate_every, target.evaluation_episodes)
        groups[target.learner.batch_key(), schedule, execution_key(arm.execution)] += of_arm
    for group in groups.values():
        protected = protected_by(arm.example for arm in {entry.arm for entry in group})
        yield from chunks(study, group, group[0].arm.example.target.learner, protected)


def chunks(
    study: Study, items: list[Item], learner: Learner, protected: int = 0
) -> list[list[Item]]:
    """As few batches as the limits allow, of nearly equal size."""
    most = max(1, min(study.batch_runs, study.batch_bytes // bytes_per_run(learner, protected)))
    count = math.ceil(len(items) / most)
    return [items[at * len(items) // count : (at + 1) * len(items) // count] for at in range(count)]


def title(learner: Learner) -> str:
    return f"{learner.agent_name}-{learner.task.kind}"
