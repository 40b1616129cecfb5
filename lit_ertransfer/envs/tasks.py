"""The named tasks, and the envs that runs play them in."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import torch

from lit_ertransfer.envs.acrobot import Acrobot
from lit_ertransfer.envs.base import TensorEnv
from lit_ertransfer.envs.cartpole import CartPole
from lit_ertransfer.errors import UserError, unknown_name
from lit_ertransfer.report.tasks import SCORE_SCALES, ScoreScale
from lit_ertransfer.runs.random import stream_keys
from lit_ertransfer.runs.run import Run


@dataclass(frozen=True)
class Task:
    """Dynamics with their physics, and the protocol's defaults for them."""

    name: str
    env_class: type[TensorEnv]
    time_limit: int
    budget: str
    source_budget: str
    # The default evaluation interval on each clock.
    evaluate_every: Mapping[str, int]
    physics: Mapping[str, float] = field(default_factory=dict)

    @property
    def scale(self) -> ScoreScale:
        return SCORE_SCALES[self.name]

    def complete_physics(self, changes: Mapping[str, float]) -> dict[str, float]:
        return self.env_class.complete_physics({**self.physics, **changes})


_CARTPOLE = Task(
    name="CartPole-v0",
    env_class=CartPole,
    time_limit=200,
    budget="200 episodes",
    source_budget="1000 episodes",
    evaluate_every={"episodes": 2, "steps": 500},
)
_ACROBOT = Task(
    name="Acrobot-v1",
    env_class=Acrobot,
    time_limit=500,
    budget="1000 episodes",
    source_budget="5000 episodes",
    evaluate_every={"episodes": 20, "steps": 4000},
)

# The literal tasks are what the thesis's code ran. Gym derives nothing from a changed length, and
# never uses Acrobot's outer one.
_LITERAL_POLE = {"length": 0.8, "polemass_length": 0.05}
_LITERAL_LINKS = {"link_length_1": 0.8, "link_com_pos_1": 0.5, "link_moi_1": 1, "goal_length_1": 1}

TASKS = {
    task.name: task
    for task in (
        _CARTPOLE,
        replace(_CARTPOLE, name="CartPole-v1", time_limit=500),
        replace(_CARTPOLE, name="CartPole-mod", physics={"length": 0.8}),
        replace(_CARTPOLE, name="CartPole-mod-literal", physics=_LITERAL_POLE),
        _ACROBOT,
        replace(_ACROBOT, name="Acrobot-mod", physics={"link_length_1": 0.8, "link_length_2": 1.2}),
        replace(_ACROBOT, name="Acrobot-mod-literal", physics=_LITERAL_LINKS),
    )
}


def find_task(name: str) -> Task:
    for task in TASKS.values():
        if task.name.casefold() == name.strip().casefold():
            return task
    raise unknown_name("env", name, TASKS)


def make_env(
    runs: Sequence[Run] | str,
    purpose: str = "resets",
    copies: int | None = None,
    dtype: torch.dtype = torch.float32,
    device: torch.device | str = "cpu",
) -> TensorEnv:
    """An env of batch size `[runs]`, or `[runs, copies]`, on the random streams for `purpose`."""
    runs = [Run(runs)] if isinstance(runs, str) else runs
    tasks = [find_task(run.env) for run in runs]
    if len({task.env_class for task in tasks}) > 1:
        names = ", ".join(sorted({task.name for task in tasks}))
        raise UserError(f"{names} have different dynamics. Train them in separate fits.")
    if copies is None:
        keys = stream_keys(runs, purpose)
    else:
        keys = torch.stack([stream_keys(runs, f"{purpose}/{copy}") for copy in range(copies)], -1)
    physics = [task.complete_physics(run.physics) for task, run in zip(tasks, runs, strict=True)]
    return tasks[0].env_class(physics, [task.time_limit for task in tasks], keys, dtype, device)
