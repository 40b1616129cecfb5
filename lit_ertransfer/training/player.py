"""Playing many snapshots of Q-networks greedily, all at once."""

from collections.abc import Sequence
from copy import deepcopy
from typing import NamedTuple

import torch
from torch import Tensor, nn

from lit_ertransfer.agents.base import Agent
from lit_ertransfer.data.module import TransitionDataModule
from lit_ertransfer.envs.tasks import make_env
from lit_ertransfer.runs.axis import run_state, select_runs
from lit_ertransfer.runs.compiled import Compiled, Step

_STEPS_BETWEEN_DROPS = 25


class Snapshots(NamedTuple):
    """Weights as they were, with whose they are and that run's clock at the time."""

    runs: Tensor
    elapsed: Tensor
    weights: list[Tensor]

    @classmethod
    def join(cls, parts: Sequence["Snapshots"]) -> "Snapshots":
        runs, elapsed, weights = zip(*parts, strict=True)
        layers = [torch.cat(layer) for layer in zip(*weights, strict=True)]
        return cls(torch.cat(runs), torch.cat(elapsed), layers)

    def take(self, rows: Tensor) -> "Snapshots":
        layers = [layer.index_select(0, rows) for layer in self.weights]
        return Snapshots(self.runs[rows], self.elapsed[rows], layers)

    def to(self, device: torch.device) -> "Snapshots":
        layers = [layer.to(device) for layer in self.weights]
        return Snapshots(self.runs.to(device), self.elapsed.to(device), layers)


class Player(nn.Module):
    """Has its own network, envs and random streams, so it cannot disturb training."""

    returns: Tensor
    playing: Tensor

    def __init__(self, agent: Agent, data: TransitionDataModule, episodes: int) -> None:
        super().__init__()
        # By the end of a fit, Lightning has moved the agent to the CPU.
        self.q = deepcopy(agent.q).requires_grad_(False).to(data.device)
        self.env = make_env(data.runs, "evaluation", episodes, data.dtype, data.device)
        self.register_buffer("returns", torch.zeros_like(self.env.keys, dtype=data.dtype))
        self.register_buffer("playing", torch.ones_like(self.env.keys, dtype=torch.bool))
        self._state = run_state(self)
        self._of_each_run = [(tensor, tensor.clone()) for tensor in run_state(self.env)]
        compiles = data.compiles and self.env.is_traceable
        self._step: Step = Compiled(self.step, self._state) if compiles else self.step
        self._snapshots_at_once = max(1, self.env.episodes_at_once // episodes)

    def step(self) -> tuple[Tensor]:
        outcome = self.env.move(self.q(self.env.observation()).argmax(-1))
        self.returns.add_(torch.where(self.playing, outcome.reward, 0))
        self.playing.logical_and_(~(outcome.terminated | outcome.truncated))
        return (self.playing.any(-1),)

    @torch.no_grad()
    def scores(self, snapshots: Snapshots, draws: Tensor) -> Tensor:
        """Each snapshot's mean return. Its run's seed and its `draws` pick where episodes start."""
        chunks = torch.arange(len(draws), device=draws.device).split(self._snapshots_at_once)
        return torch.cat([self._play(snapshots.take(rows), draws[rows]) for rows in chunks])

    def _play(self, snapshots: Snapshots, draws: Tensor) -> Tensor:
        for tensor, of_each_run in self._of_each_run:
            tensor.data = of_each_run[snapshots.runs]
        for tensor, values in zip(run_state(self.q), snapshots.weights, strict=False):
            tensor.data = values
        self.returns.data = self.returns.new_zeros(self.env.keys.shape)
        self.playing.data = self.playing.new_ones(self.env.keys.shape)
        self.env.begin_episodes(draws)

        scores = draws.new_zeros(len(draws), dtype=torch.float64)
        rows = torch.arange(len(draws), device=draws.device)
        while len(rows):
            for _ in range(_STEPS_BETWEEN_DROPS):
                (unfinished,) = self._step()
            if not unfinished.all():
                scores[rows] = self.returns.double().mean(-1)
                select_runs(self._state, unfinished.nonzero()[:, 0])
                rows = rows[unfinished]
        return scores
