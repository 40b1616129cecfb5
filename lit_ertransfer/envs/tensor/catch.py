"""Catching a falling ball with a paddle, from pixels (after Mnih et al., 2014)."""

from collections.abc import Mapping
from typing import ClassVar

import torch
from torch import Tensor

from lit_ertransfer.checks import require
from lit_ertransfer.envs.tensor.env import Physics, State, TensorEnv
from lit_ertransfer.errors import UserError
from lit_ertransfer.runs.spaces import Spaces

SIDE = 10
LAST = SIDE - 1
# The ball wraps around, so a stronger wind would look like one from the other side.
STRONGEST_WIND = SIDE // 2 - 1


class Catch(TensorEnv):
    """The state is the ball's row, the column that it fell from, and the paddle's middle.

    The ball's drift follows from its row, so one frame tells where it will land. The paddle can
    cross the whole screen during one fall, so every ball can be caught under any physics.
    """

    spaces = Spaces(observation_shape=(1, SIDE, SIDE), actions=3, frames=1)
    state_size = 3
    default_physics: ClassVar = {"wind": 0.0, "paddle_width": 3.0}
    signed_physics = frozenset({"wind"})

    @staticmethod
    def check_physics(physics: Mapping[str, float]) -> None:
        require("physics.wind", physics["wind"], at_least=-STRONGEST_WIND, at_most=STRONGEST_WIND)
        if (width := physics["paddle_width"]) not in range(1, SIDE):
            raise UserError(
                f"physics.paddle_width is {width:g}. Give a whole number of cells from 1 to {LAST}."
            )

    @staticmethod
    def steps_per_second(physics: Mapping[str, float]) -> float:
        return 6

    @staticmethod
    def initial_state(noise: Tensor) -> Tensor:
        _, origin, paddle = (SIDE * noise).floor().unbind(-1)
        return torch.stack([torch.zeros_like(origin), origin, paddle], -1)

    @staticmethod
    def dynamics(state: State, action: Tensor, physics: Physics) -> tuple[State, Tensor, Tensor]:
        row, origin, paddle = state
        row, paddle = row + 1, (paddle + action - 1).clamp(0, LAST)
        landed = row >= LAST
        caught = covers(paddle, ball_column(row, origin, physics), physics)
        reward = torch.where(landed, 2 * caught.to(row.dtype) - 1, 0)
        return (row, origin, paddle), reward, landed

    def observation(self) -> Tensor:
        row, origin, paddle = (variable[..., None, None] for variable in self.state)
        physics = self.named_physics(extra_axes=2)
        columns = torch.arange(SIDE, device=row.device)
        rows = columns.unsqueeze(1)
        ball = (rows == row) & (columns == ball_column(row, origin, physics))
        lit = ball | ((rows == LAST) & covers(paddle, columns, physics))
        return 255 * lit.to(torch.uint8).unsqueeze(-3)


def ball_column(row: Tensor, origin: Tensor, physics: Physics) -> Tensor:
    return (origin + (physics.wind * row).trunc()) % SIDE


def covers(paddle: Tensor, column: Tensor, physics: Physics) -> Tensor:
    """A paddle of even width has its extra cell on the right."""
    offset = 2 * (column - paddle)
    return (-physics.paddle_width < offset) & (offset <= physics.paddle_width)
