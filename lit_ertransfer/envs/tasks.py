"""From a task's name and options to the task, and from runs to their env."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import torch

from lit_ertransfer.checks import require, require_count
from lit_ertransfer.envs.base import RunEnv
from lit_ertransfer.envs.classes import names_a_class, task_of_class
from lit_ertransfer.envs.gym.ids import recipe_for
from lit_ertransfer.envs.gym.wrappers import spelt_out
from lit_ertransfer.envs.task import Task
from lit_ertransfer.envs.tensor.tasks import TASKS
from lit_ertransfer.errors import UserError, unknown_name
from lit_ertransfer.report.tasks import SCORE_SCALES
from lit_ertransfer.runs.duration import LONGEST
from lit_ertransfer.runs.random import copy_keys, stream_keys
from lit_ertransfer.runs.run import Run

# Only Gymnasium can honour the first three. The last two change no transition.
OPTIONS = ("env_kwargs", "wrappers", "actions", "time_limit", "floor", "threshold")

_tried: dict[str, Task] = {}


def tidy_options(options: Mapping[str, Any]) -> dict[str, Any]:
    """The options that are set, checked and in one spelling."""
    for name in options.keys() - set(OPTIONS):
        raise unknown_name("option of a task", name, OPTIONS)
    given = {name: options[name] for name in OPTIONS if options.get(name) is not None}
    if "time_limit" in given:
        require_count("time_limit", given["time_limit"], at_most=LONGEST)
    for name in given.keys() & {"floor", "threshold"}:
        require(name, given[name])
    given["wrappers"] = [spelt_out(wrapper) for wrapper in given.get("wrappers", ())]
    return {name: value for name, value in given.items() if value or name not in OPTIONS[:2]}


def find_task(name: str, options: Mapping[str, Any] | None = None) -> Task:
    """Our own tensor task of that name, or else Gymnasium's, or that of a user's class."""
    making = tidy_options(options or {})
    scale = {key: float(making.pop(key)) for key in making.keys() & {"floor", "threshold"}}
    ours = {known.casefold(): known for known in TASKS}.get(name.strip().casefold())
    if ours and making.keys() <= {"time_limit"}:
        task: Task = replace(TASKS[ours], **making)
        scale = _known_scale(task) | scale
    else:
        task = _tried_task(ours or name.strip(), making)
    return replace(task, **scale)  # type: ignore[arg-type]


def _tried_task(name: str, making: Mapping[str, Any]) -> Task:
    """Trying an env out can take a second, so it is done once."""
    key = json.dumps([name, making], default=repr)
    if key not in _tried:
        task = (
            task_of_class(name, making)
            if names_a_class(name)
            else recipe_for(name, **making).task()
        )
        if usual := TASKS.get(name):
            protocol = ("budget", "source_budget", "evaluate_every")
            task = replace(task, **{field: getattr(usual, field) for field in protocol})
            # A wrapper that changes rewards has removed the threshold. Arguments may change them.
            if task.threshold is not None and (
                task.floor is not None or "env_kwargs" not in making
            ):
                task = replace(task, **_known_scale(task))  # type: ignore[arg-type]
        _tried[key] = task
    return _tried[key]


def forget_tried_tasks() -> None:
    _tried.clear()


def _known_scale(task: Task) -> dict[str, float]:
    if (known := SCORE_SCALES.get(task.name)) is None:
        return {}
    costs_each_step = known.floor == -TASKS[task.name].time_limit
    floor = -float(task.time_limit) if costs_each_step else known.floor
    return {"floor": floor, "threshold": known.threshold}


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
    if len({(type(task), task.kind, task.spaces) for task in tasks}) > 1:
        names = ", ".join(sorted({task.name for task in tasks}))
        raise UserError(f"{names} have different dynamics. Train them in separate fits.")
    keys = stream_keys(runs, purpose) if copies is None else copy_keys(runs, purpose, copies)
    return tasks[0].make_env(list(zip(tasks, runs, strict=True)), keys, dtype, device)
