"""Rocking a weak car out of a valley (Moore, 1990)."""

from collections.abc import Mapping, Sequence
from typing import ClassVar

import torch
from torch import Tensor

from lit_ertransfer.checks import require
from lit_ertransfer.envs.tensor.env import Physics, State, TensorEnv
from lit_ertransfer.runs.spaces import Spaces

LEFT_WALL, RIGHT_END = -1.2, 0.6
FIRST_START, LAST_START = -0.6, -0.4
# The road's height follows sin(HILL_FREQUENCY * position).
HILL_FREQUENCY = 3


class MountainCar(TensorEnv):
    """The settings have Gymnasium's names. `force` and `gravity` are changes of speed a step."""

    spaces = Spaces(observation_shape=(2,), actions=3)
    state_size = 2
    default_physics: ClassVar = {
        "force": 0.001,
        "gravity": 0.0025,
        "max_speed": 0.07,
        "goal_position": 0.5,
    }
    signed_physics = frozenset({"goal_position"})

    @staticmethod
    def check_physics(physics: Mapping[str, float]) -> None:
        goal = physics["goal_position"]
        require("physics.goal_position", goal, above=LAST_START, at_most=RIGHT_END)

    @classmethod
    def observation_bounds(
        cls, physics: Mapping[str, float]
    ) -> tuple[Sequence[float], Sequence[float]]:
        return (LEFT_WALL, -physics["max_speed"]), (RIGHT_END, physics["max_speed"])

    @staticmethod
    def initial_state(noise: Tensor) -> Tensor:
        position = FIRST_START + (LAST_START - FIRST_START) * noise[..., 0]
        return torch.stack([position, torch.zeros_like(position)], -1)

    @staticmethod
    def dynamics(state: State, action: Tensor, physics: Physics) -> tuple[State, Tensor, Tensor]:
        position, speed = state
        push = physics.force * (action - 1) - physics.gravity * (HILL_FREQUENCY * position).cos()
        speed = (speed + push).clamp(-physics.max_speed, physics.max_speed)
        position = (position + speed).clamp(LEFT_WALL, RIGHT_END)
        speed = torch.where(position <= LEFT_WALL, speed.clamp_min(0), speed)
        arrived = (position >= physics.goal_position) & (speed >= 0)
        return (position, speed), -torch.ones_like(position), arrived
