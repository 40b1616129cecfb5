"""The record of training episodes."""

from typing import Any

import pandas as pd
import torch
from torch import Tensor, nn

from lit_ertransfer.runs.clock import Clock


class EpisodeLog(nn.Module):
    """The step notes returns in a small ring for each run, which `drain` empties now and then.

    Args:
        room: How many episodes of one run may end between two drains.
    """

    # The return and the length of each run's current episode.
    running: Tensor
    ring: Tensor
    drained: Tensor

    def __init__(self, runs: int, room: int) -> None:
        super().__init__()
        self._room = room
        self.register_buffer("running", torch.zeros(runs, 2, dtype=torch.float64))
        self.register_buffer("drained", torch.zeros(runs, dtype=torch.int64))
        ring = torch.zeros(runs, room, 3, dtype=torch.float64)
        self.register_buffer("ring", ring, persistent=False)
        self._rows = [torch.zeros(0, 5, dtype=torch.float64)]

    def note(self, reward: Tensor, ended: Tensor, clock: Clock) -> None:
        """Add one step, before the clock counts it."""
        total = self.running + torch.stack([reward, torch.ones_like(reward)], -1)
        runs = torch.arange(total.shape[0], device=total.device)
        entry = torch.cat([(clock.steps + 1).double().unsqueeze(-1), total], -1)
        self.ring[runs, clock.episodes % self._room] = entry
        self.running.copy_(torch.where(ended.unsqueeze(-1), 0, total))

    def abandon(self, which: Tensor) -> None:
        """Forget the current episode of these runs."""
        self.running[which] = 0

    def drain(self, clock: Clock) -> None:
        episodes = self.drained.unsqueeze(1) + torch.arange(self._room).to(self.drained)
        rows, offsets = (episodes < clock.episodes.unsqueeze(1)).nonzero(as_tuple=True)
        if len(rows):
            episode = episodes[rows, offsets]
            names = torch.stack([clock.ids[rows], episode + 1], -1)
            self._rows.append(torch.cat([names, self.ring[rows, episode % self._room]], -1).cpu())
            self.drained.copy_(clock.episodes)

    def table(self) -> pd.DataFrame:
        """One row an episode: `run`, `episode`, `step` (at its end), `return` and `length`."""
        columns = ["run", "episode", "step", "return", "length"]
        table = pd.DataFrame(self.get_extra_state().numpy(), columns=columns)
        return table.astype(dict.fromkeys({*columns} - {"return"}, int)).sort_values(columns[:2])

    def get_extra_state(self) -> Tensor:
        self._rows = [torch.cat(self._rows)]
        return self._rows[0]

    def set_extra_state(self, state: Any) -> None:
        self._rows = [state.cpu()]
