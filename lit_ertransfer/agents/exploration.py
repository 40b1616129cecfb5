"""Epsilon-greedy action choice."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from lit_ertransfer.runs.duration import Duration
from lit_ertransfer.runs.random import stream_keys, uniform
from lit_ertransfer.runs.run import Run


class EpsilonGreedy(nn.Module):
    """Epsilon falls from `start` to `end`: by a factor each step, or linearly over a duration."""

    keys: Tensor
    steps: Tensor
    schedule: Tensor

    def __init__(
        self,
        runs: Sequence[Run],
        start: Sequence[float],
        end: Sequence[float],
        decay: Sequence[float | str],
    ) -> None:
        super().__init__()
        schedule = [_schedule(*of_run) for of_run in zip(start, end, decay, strict=True)]
        self.register_buffer("keys", stream_keys(runs, "exploration"), persistent=False)
        self.register_buffer("steps", torch.zeros_like(self.keys))
        self.register_buffer(
            "schedule", torch.tensor(schedule, dtype=torch.float64), persistent=False
        )

    def epsilon(self, episodes: Tensor) -> Tensor:
        start, end, log_factor, fall_per_step, fall_per_episode = self.schedule.unbind(-1)
        fall = fall_per_step * self.steps + fall_per_episode * episodes
        return torch.maximum(start * (log_factor * self.steps).exp() - fall, end)

    def forward(self, q_values: Tensor, episodes: Tensor) -> Tensor:
        coin, die = uniform(self.keys, self.steps, 2, q_values.dtype).unbind(-1)
        explores = coin < self.epsilon(episodes)
        self.steps.add_(1)
        return torch.where(explores, (die * q_values.shape[-1]).long(), q_values.argmax(-1))


def _schedule(start: float, end: float, decay: float | str) -> list[float]:
    if not isinstance(decay, str):
        return [start, end, math.log(decay), 0, 0]
    duration = Duration.parse(decay)
    falls = [0.0, 0.0]
    falls[duration.column] = (start - end) / duration.count
    return [start, end, 0, *falls]
