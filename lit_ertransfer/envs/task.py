"""What training needs to know of a task, wherever its env comes from."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from lit_ertransfer.envs.base import RunEnv
from lit_ertransfer.runs.run import Run
from lit_ertransfer.runs.spaces import Spaces

# For a task that brings no durations of its own.
USUAL_PROTOCOL: dict[str, Any] = {
    "budget": "100000 steps",
    "source_budget": "200000 steps",
    "evaluate_every": {"episodes": 20, "steps": 5000},
}


@dataclass(frozen=True, kw_only=True)
class Task:
    name: str
    time_limit: int
    budget: str
    source_budget: str
    # The default evaluation interval on each clock.
    evaluate_every: Mapping[str, int]
    # The lowest possible return, and the one that counts as solved, where they are known.
    floor: float | None = None
    threshold: float | None = None
    # Whether agents learn from rewards clamped to +-1. Scores are never clamped.
    clips_rewards: bool = False
    # False where `time_limit` is our stand-in for one that the env lacks.
    has_time_limit: bool = True
    # A hash of the user's code behind the task, so that editing it trains anew.
    user_code: str | None = None

    @property
    def spaces(self) -> Spaces:
        raise NotImplementedError

    @property
    def kind(self) -> str:
        """Tasks of one kind and with equal spaces can share a batch."""
        raise NotImplementedError

    def complete_physics(self, changes: Mapping[str, float]) -> dict[str, float]:
        raise NotImplementedError

    def make_env(
        self,
        runs: Sequence[tuple[Any, Run]],
        keys: Tensor,
        dtype: torch.dtype,
        device: torch.device | str,
    ) -> RunEnv:
        """An env for these runs, each paired with its own task of this kind."""
        raise NotImplementedError
