"""From a task's name and options to the task, and from runs to their env."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import torch

from lit_ertransfer.envs.base import RunEnv
from lit_ertransfer.envs.task import Task
from lit_ertransfer.envs.tensor.tasks import TASKS
from lit_ertransfer.errors import UserError, unknown_name
from lit_ertransfer.report.tasks import SCORE_SCALES
from lit_ertransfer.runs.random import stream_keys
from lit_ertransfer.runs.run import Run


def find_task(name: str, options: Mapping[str, Any] | None = None) -> Task:
    for task in TASKS.values():
        if task.name.casefold() == name.strip().casefold():
            scale = SCORE_SCALES.get(task.name)
            return replace(task, floor=scale.floor, threshold=scale.threshold) if scale else task
    raise unknown_name("env", name, TASKS)


def task_of(run: Run) -> Task:
    return find_task(run.env, run.options)


def make_env(
    runs: Sequence[Run] | str,
    purpose: str = "resets",
    copies: int | None = None,
    dtype: torch.dtype = torch.float32,
    device: torch.device | str = "cpu",
) -> RunEnv:
    """An env of batch size `[runs]`, or `[runs, copies]`, on the random streams for `purpose`."""
    runs = [Run(runs)] if isinstance(runs, str) else runs
    tasks = [task_of(run) for run in runs]
    if len({(task.kind, task.spaces) for task in tasks}) > 1:
        names = ", ".join(sorted({task.name for task in tasks}))
        raise UserError(f"{names} have different dynamics. Train them in separate fits.")
    if copies is None:
        keys = stream_keys(runs, purpose)
    else:
        keys = torch.stack([stream_keys(runs, f"{purpose}/{copy}") for copy in range(copies)], -1)
    return tasks[0].make_env(list(zip(tasks, runs, strict=True)), keys, dtype, device)
