"""The built-in tasks: dynamics with their physics, and the protocol's defaults for them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import torch
from torch import Tensor

from lit_ertransfer.envs.task import Task
from lit_ertransfer.envs.tensor.acrobot import Acrobot
from lit_ertransfer.envs.tensor.cartpole import CartPole
from lit_ertransfer.envs.tensor.catch import Catch
from lit_ertransfer.envs.tensor.env import TensorEnv
from lit_ertransfer.envs.tensor.mountain_car import MountainCar
from lit_ertransfer.runs.run import Run
from lit_ertransfer.runs.spaces import Spaces


@dataclass(frozen=True, kw_only=True)
class TensorTask(Task):
    env_class: type[TensorEnv]
    physics: Mapping[str, float] = field(default_factory=dict)

    @property
    def spaces(self) -> Spaces:
        return self.env_class.spaces

    @property
    def kind(self) -> str:
        return self.env_class.__name__

    def complete_physics(self, changes: Mapping[str, float]) -> dict[str, float]:
        return self.env_class.complete_physics({**self.physics, **changes})

    def make_env(
        self,
        runs: Sequence[tuple["TensorTask", Run]],  # type: ignore[override]
        keys: Tensor,
        dtype: torch.dtype,
        device: torch.device | str,
    ) -> TensorEnv:
        physics = [task.complete_physics(run.physics) for task, run in runs]
        return self.env_class(physics, [task.time_limit for task, _ in runs], keys, dtype, device)


_CARTPOLE = TensorTask(
    name="CartPole-v0",
    env_class=CartPole,
    time_limit=200,
    budget="200 episodes",
    source_budget="1000 episodes",
    evaluate_every={"episodes": 2, "steps": 500},
)
_ACROBOT = TensorTask(
    name="Acrobot-v1",
    env_class=Acrobot,
    time_limit=500,
    budget="1000 episodes",
    source_budget="5000 episodes",
    evaluate_every={"episodes": 20, "steps": 4000},
)
_MOUNTAIN_CAR = replace(_ACROBOT, name="MountainCar-v0", env_class=MountainCar, time_limit=200)
_CATCH = TensorTask(
    name="Catch-v0",
    env_class=Catch,
    time_limit=10,  # never reached: the ball lands after 9 steps
    budget="1000 episodes",
    source_budget="5000 episodes",
    evaluate_every={"episodes": 50, "steps": 500},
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
        _MOUNTAIN_CAR,
        replace(_MOUNTAIN_CAR, name="MountainCar-mod", physics={"gravity": 0.002}),
        _CATCH,
        replace(_CATCH, name="Catch-wind", physics={"wind": 0.5}),
        replace(_CATCH, name="Catch-narrow", physics={"paddle_width": 1}),
    )
}
