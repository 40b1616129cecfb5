"""Learning curves: weights are copied when a run's clock says so, and played later in bulk."""

from typing import Any, cast

import pandas as pd
import torch
from lightning import Callback, LightningModule, Trainer
from torch import Tensor

from lit_ertransfer.agents.base import Agent
from lit_ertransfer.checks import require
from lit_ertransfer.data.loader import EPOCH_STRETCHES
from lit_ertransfer.data.module import data_of
from lit_ertransfer.runs.axis import finite_runs, run_state
from lit_ertransfer.runs.duration import Duration
from lit_ertransfer.training.player import Player, Snapshots

MOST_QUEUED = 2048
_MOST_QUEUED_NUMBERS = 2**26


class Evaluate(Callback):
    """Scores each run greedily: before its first step, at each interval and at its budget.

    The mean of the runs' latest scores is logged as `score`, for `EarlyStopping` and the like.

    Args:
        every: The interval, as "N episodes" or "N steps".
        episodes: How many episodes one score averages.
    """

    def __init__(self, every: str, episodes: int = 10) -> None:
        require("evaluation.episodes", episodes, at_least=1)
        self.every, self.episodes = Duration.parse(every, "evaluation.every"), episodes
        self._clear()

    def _clear(self) -> None:
        self._queue: list[Snapshots] = []
        self._queued = self._stretches = 0
        self._results: list[Tensor] = []
        self.latest: dict[int, float] = {}
        self._has_started = False

    def curves(self) -> pd.DataFrame:
        """One row an evaluation: `run`, `step`, `episode` and `score`."""
        columns = ["run", "step", "episode", "score"]
        rows = torch.cat([torch.zeros(0, len(columns), dtype=torch.float64), *self._results])
        table = pd.DataFrame(rows.numpy(), columns=columns)
        table = table.astype(dict.fromkeys(columns[:3], int)).sort_values(columns[:2])
        return table.reset_index(drop=True)

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        agent, data = cast(Agent, pl_module), data_of(trainer)
        if not data.stream.has_begun:  # a new fit, though perhaps not this callback's first
            self._clear()
        self.agent, self.data = agent, data
        self.player = Player(agent, data, self.episodes)
        self._now = Snapshots(agent.clock.ids, agent.clock.elapsed, self.kept(agent))
        numbers = sum(layer[0].numel() for layer in self._now.weights)
        self._most_queued = min(MOST_QUEUED, _MOST_QUEUED_NUMBERS // numbers)
        self._has_started = True
        intervals = [[self.every, data.budget]] * len(data.runs)
        agent.clock.set_alarm(self.state_key, intervals, self._snapshot)
        if not data.stream.has_begun:
            self._snapshot(agent.clock.ids)

    def on_train_batch_end(self, trainer: Trainer, pl_module: LightningModule, *_: Any) -> None:
        self._stretches += 1
        first, epoch_ends = not self._results, self._stretches % EPOCH_STRETCHES == 0
        is_full = self._queued >= self._most_queued
        if first or epoch_ends or is_full or not self.data.stream.going.any():
            self._play_queue()
        pl_module.log("score", sum(self.latest.values()) / max(len(self.latest), 1), batch_size=1)

    def on_train_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._play_queue()

    def on_fit_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        # With nothing left to train, Lightning skips the hooks above, though a queue may wait.
        if not self._has_started:
            self.on_train_start(trainer, pl_module)
            self._play_queue()
        self._has_started = False

    def kept(self, agent: Agent) -> list[Tensor]:
        """What a snapshot holds. The Q-network comes first."""
        return run_state(agent.q)

    def scored(self, snapshots: Snapshots, scores: Tensor) -> None:
        """Record new scores, which come in the order of their snapshots."""
        rows = torch.cat([snapshots.runs.unsqueeze(1), snapshots.elapsed, scores.unsqueeze(1)], 1)
        self._results.append(rows.cpu())
        self.latest.update(zip(snapshots.runs.tolist(), scores.tolist(), strict=True))

    @torch.no_grad()
    def _snapshot(self, rows: Tensor) -> None:
        self._queue.append(self._now.take(rows))
        self._queued += len(rows)

    def _play_queue(self) -> None:
        if not self._queue:
            return
        snapshots = self._joined_queue()
        self._queue, self._queued = [], 0
        snapshots = snapshots.take(finite_runs(snapshots.weights).nonzero()[:, 0])
        if len(snapshots.runs):
            # Start states follow the clock, so variants of a seed are scored on the same ones.
            draws = snapshots.elapsed[:, self.every.column]
            self.scored(snapshots, self.player.scores(snapshots, draws))

    def _joined_queue(self) -> Snapshots:
        return Snapshots.join([snapshots.to(self.data.device) for snapshots in self._queue])

    def state_dict(self) -> dict[str, Any]:
        self._results = [torch.cat(self._results)] if self._results else []
        self._queue = [self._joined_queue()] if self._queue else []
        return {
            "queue": [list(snapshots) for snapshots in self._queue],
            "results": self._results,
            "latest": self.latest,
            "stretches": self._stretches,
        }

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self._queue = [Snapshots(*fields) for fields in state_dict["queue"]]
        self._queued = sum(len(snapshots.runs) for snapshots in self._queue)
        self._results, self.latest = state_dict["results"], state_dict["latest"]
        self._stretches = state_dict["stretches"]
