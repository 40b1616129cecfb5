"""Rough estimates of a job's time and memory, for ordering jobs and for `--dry-run`."""

from collections.abc import Sequence
from itertools import pairwise

from lit_ertransfer.data.module import expected_steps, will_compile
from lit_ertransfer.runs.duration import Duration
from lit_ertransfer.study.jobs import Job, SourceJob
from lit_ertransfer.training.memory import IMPORTS, bytes_per_run, layer_sizes

# One core of the machine in docs/performance.md, by whether the step is compiled.
_SECONDS_TO_START = {True: 20, False: 2}
_SECONDS_PER_STEP = {True: 200e-6, False: 2.5e-3}
_SECONDS_PER_WEIGHT_AND_SAMPLE = {True: 3.5e-10, False: 6.5e-10}


def seconds(job: Job) -> float:
    learner, agent = job.learner, job.learner.agent()
    steps = expected_steps(learner.task, job.budget)
    compiled = will_compile(job.execution.compile, steps)
    if isinstance(job, SourceJob):  # most stop long before their budget
        steps = min(steps, expected_steps(learner.task, Duration.parse(learner.task.budget)) // 2)
    weights = sum(inputs * outputs for inputs, outputs in pairwise(layer_sizes(learner)))
    weights *= len(learner.one_run().online_networks())
    updates = agent.settings["updates_per_step"] / agent.settings["steps_per_update"]
    learning = updates * weights * learner.batch_size * _SECONDS_PER_WEIGHT_AND_SAMPLE[compiled]
    return _SECONDS_TO_START[compiled] + steps * (_SECONDS_PER_STEP[compiled] + job.runs * learning)


def memory(job: Job) -> int:
    return job.runs * bytes_per_run(job.learner)


def peak_memory(jobs: Sequence[Job], processes: int) -> int:
    largest = sorted(map(memory, jobs), reverse=True)[:processes]
    return IMPORTS + sum(IMPORTS + needed for needed in largest)


def longest_first(jobs: Sequence[Job]) -> list[Job]:
    """By the time from a job's start to the end of the longest job that waits for it."""
    own = {job.name: seconds(job) for job in jobs}
    after = dict.fromkeys(own, 0.0)
    for job in jobs:
        for name in job.needs:
            after[name] = max(after[name], own[job.name])
    return sorted(jobs, key=lambda job: -own[job.name] - after[job.name])
