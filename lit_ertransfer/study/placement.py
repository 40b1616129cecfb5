"""Which of a study's batches train on this machine's GPUs."""

from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import replace

from lit_ertransfer.study import cost
from lit_ertransfer.study.jobs import Job
from lit_ertransfer.training.devices import Placement, place


def _placement(job: Job) -> Placement:
    return place(job.execution.trainer, job.learner, job.runs, cost.memory(job))


def placed(jobs: Sequence[Job]) -> list[Job]:
    """The same jobs with their device decided. A worker sees one GPU, so it needs no `devices`."""
    copies = [copy(job) for job in jobs]
    for job in copies:
        job.gpus = _placement(job).gpus
        options = {**job.execution.trainer, "accelerator": "gpu" if job.gpus else "cpu"}
        options.pop("devices", None)
        job.execution = replace(job.execution, trainer=options)
    return copies


def most_at_once(jobs: Sequence[Job]) -> int:
    """A GPU takes one batch at a time."""
    wanted = [gpus for job in jobs if (gpus := _placement(job).gpus)]
    return len(jobs) - len(wanted) + min(len(wanted), len(set[int]().union(*wanted)))


def device_notices(jobs: Sequence[Job]) -> Iterator[str]:
    placements = [_placement(job) for job in jobs]
    yield from dict.fromkeys(f"{each.notice}." for each in placements if each.notice)
    if wanted := [each.gpus for each in placements if each.gpus]:
        gpus = sorted(set[int]().union(*wanted))
        yield (
            f"Batches that train on GPU {' or '.join(map(str, gpus))}: {len(wanted):,} of "
            f"{len(jobs):,}. The estimates of time are for a CPU."
        )
