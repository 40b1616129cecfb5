"""The jobs that are left to finish a study."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lit_ertransfer.config.experiment import Execution
from lit_ertransfer.errors import UserError
from lit_ertransfer.hashing import digest
from lit_ertransfer.storage.sources import Dataset
from lit_ertransfer.study.arms import Arm, execution_key, kinds_of
from lit_ertransfer.study.batches import Batch, chunks, place_runs, title
from lit_ertransfer.study.description import Study
from lit_ertransfer.study.jobs import Job, SourceJob, TrialJob
from lit_ertransfer.training.folders import earlier_record
from lit_ertransfer.training.resuming import differences, differing
from lit_ertransfer.training.sources import SourceOrder, source_orders
from lit_ertransfer.versions import check_learning

MOST_BATCHES = 5_000

# A source, by the folder of its recipe and its seed.
SourceKey = tuple[Path, int]


@dataclass(frozen=True)
class Plan:
    # The batches that hold or will hold the study's runs.
    batches: list[Batch]
    sources: int
    jobs: list[Job]
    # The content of `study.json`.
    record: dict[str, Any]


def make_plan(study: Study, arms: Sequence[Arm], out: Path) -> Plan:
    """Reads `out` and the source cache, and writes nothing."""
    kinds, folder = kinds_of(arms), out / "batches"
    earlier = earlier_record(out, "study") or {"kinds": [], "batches": []}
    _check_kinds_kept(earlier["kinds"], kinds, out)
    every_batch = place_runs(study, arms, folder, earlier["batches"])
    batches = [batch for batch in every_batch if batch.entries]
    if len(batches) > MOST_BATCHES:
        raise UserError(
            f"The study has {len(batches):,} batches, over the limit of {MOST_BATCHES:,}. "
            "Raise batch_runs or batch_gigabytes, or split it into several studies."
        )

    families = {arm: source_orders([arm.example]) for arm in arms}
    paths = {arm: [order.recipe.path for order in families[arm]] for arm in arms}
    source_jobs, made_by = [], dict[SourceKey, str]()
    for chunk, execution in _source_batches(study, families):
        missing = [key for key, order in chunk.items() if not _is_cached(key, order)]
        source_jobs.append(_source_job(folder, chunk, execution, len(missing)))
        made_by |= dict.fromkeys(missing, source_jobs[-1].name)

    def needs(batch: Batch) -> frozenset[str]:
        keys = [(path, seed) for arm, seed in batch.entries for path in paths[arm]]
        return frozenset(made_by[key] for key in keys if key in made_by)

    trial_jobs = [_trial_job(batch, needs(batch)) for batch in batches if not batch.finished]
    needed = set[str]().union(*(job.needs for job in trial_jobs))
    jobs = [*(job for job in source_jobs if job.name in needed), *trial_jobs]
    record = {"kinds": kinds, "batches": [batch.record() for batch in every_batch]}
    sources = sum(len(job.orders) for job in source_jobs if job.trains)
    return Plan(batches, sources, jobs, record)


def _check_kinds_kept(
    earlier: Sequence[dict[str, Any]], kinds: Sequence[dict[str, Any]], out: Path
) -> None:
    before, now = ({digest(kind): kind for kind in each} for each in (earlier, kinds))
    lost = [kind for key, kind in before.items() if key not in now]
    if not lost:
        return
    check_learning(lost[0], out, "choose another --out")
    # What took its place is among the new kinds, if there are any.
    added = [kind for key, kind in now.items() if key not in before]
    nearest = min(added or kinds, key=lambda kind: len(differing(lost[0], kind)))
    raise UserError(
        f"{out} holds another study: {differences(lost[0], nearest)}. A study can change its "
        "`seeds` and `budget` and gain grid values; for any other change, choose another --out."
    )


def _source_batches(
    study: Study, families: dict[Arm, list[SourceOrder]]
) -> Iterator[tuple[dict[SourceKey, SourceOrder], Execution]]:
    """Packed from all of the study's sources, so that the cache's state does not move them."""
    users = defaultdict(list)
    for arm, examples in families.items():
        for order in examples:
            users[order.recipe.path].append((arm, order))
    groups, executions = defaultdict[Any, dict[SourceKey, SourceOrder]](dict), {}
    for family in sorted(users):
        datasets = defaultdict[int, frozenset[Dataset]](frozenset)
        for arm, order in users[family]:
            for seed in arm.seeds:
                datasets[seed] |= order.datasets
        recipe, execution = order.recipe, users[family][0][0].execution
        key = (recipe.batch_key(), execution_key(execution))
        executions[key] = execution
        for seed in sorted(datasets):
            groups[key][family, seed] = SourceOrder(recipe, seed, datasets[seed])
    for key, orders in groups.items():
        learner = next(iter(orders.values())).recipe.learner
        for chunk in chunks(study, list(orders.items()), learner):
            yield dict(chunk), executions[key]


def _is_cached(key: SourceKey, order: SourceOrder) -> bool:
    # The first test only saves time, in a new study with thousands of sources.
    return key[0].exists() and order.is_filled()


def _source_job(
    folder: Path, chunk: dict[SourceKey, SourceOrder], execution: Execution, missing: int
) -> SourceJob:
    orders = list(chunk.values())
    recipe, names = orders[0].recipe, [[family.name, seed] for family, seed in chunk]
    kind = (
        f"sources-{title(recipe.learner)}"
        if recipe.trains
        else f"random-{recipe.learner.task.kind}"
    )
    return SourceJob(
        folder=folder / f"{kind}-{digest(names, 10)}",
        learner=recipe.learner,
        budget=recipe.budget,
        runs=missing,
        execution=execution,
        orders=orders,
    )


def _trial_job(batch: Batch, needs: frozenset[str]) -> TrialJob:
    arm = batch.entries[0].arm
    return TrialJob(
        folder=batch.folder,
        learner=arm.example.target.learner,
        budget=batch.budget,
        runs=len(batch.entries),
        execution=arm.execution,
        needs=needs,
        trials=[entry.trial for entry in batch.entries],
    )
