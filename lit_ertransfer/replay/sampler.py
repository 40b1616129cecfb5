"""Which transitions make up each run's batch."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torchrl.data.replay_buffers import Sampler

from lit_ertransfer.replay.storage import RunStorage
from lit_ertransfer.runs.duration import UNITS, Duration
from lit_ertransfer.runs.random import integers, stream_keys
from lit_ertransfer.runs.run import Run


class SavedByStateDict:
    """TorchRL's `dumps` and `loads` go through pickle, which can run code."""

    def dumps(self, path: Path) -> None:
        raise NotImplementedError("Save this buffer through its state_dict.")

    def loads(self, path: Path) -> None:
        raise NotImplementedError("Load this buffer through load_state_dict.")


class RunSampler(SavedByStateDict, Sampler):
    """Uniform with replacement, within each run and from its own random stream.

    Each run may also have a share of its batches come from protected transitions.
    """

    def __init__(self, runs: Sequence[Run], device: torch.device) -> None:
        super().__init__()
        self.keys = stream_keys(runs, "sampling").to(device)
        self.batches_drawn = torch.zeros_like(self.keys)
        self.share = torch.zeros_like(self.keys, dtype=torch.float64)
        # What the share loses with each step and with each episode.
        self.fading = self.share.new_zeros(len(runs), len(UNITS))

    def set_share(self, rows: Tensor, share: float, fade: Duration | None = None) -> None:
        self.share[rows], self.fading[rows] = share, 0
        if fade is not None:
            self.fading[rows, fade.column] = share / fade.count

    def fade(self, episode_ended: Tensor) -> None:
        """Count one env step."""
        by_step, by_episode = self.fading.unbind(-1)
        left = self.share - by_step - by_episode * episode_ended
        self.share.copy_(torch.where(left > 1e-9, left, 0))

    def slots(self, sizes: Tensor, batch_size: int) -> Tensor:
        """The next batch of slots for each run, until `advance` is called."""
        return integers(self.keys, self.batches_drawn, batch_size, below=sizes)

    def are_protected(self, own: Tensor, protected: Tensor, batch_size: int) -> Tensor:
        """Which places of the next batch go to protected transitions, given both sizes."""
        # Carrying the remainder on makes any share exact in the long run.
        wanted = self.share * batch_size
        count = (wanted * (self.batches_drawn + 1)).floor() - (wanted * self.batches_drawn).floor()
        # A run's first few transitions would otherwise fill its part many times over.
        count = count.long().maximum(batch_size - own) * ((self.share > 0) & (protected > 0))
        return torch.arange(batch_size, device=own.device) < count.unsqueeze(1)

    def advance(self, learns: Tensor) -> None:
        """Only runs that learn from a batch use up their draws."""
        self.batches_drawn.add_(learns)

    def sample(self, storage: RunStorage, batch_size: int) -> tuple[Any, dict[str, Any]]:
        slots = self.slots(storage.sizes, batch_size)
        self.advance(torch.ones_like(self.keys))
        return (storage.ids.unsqueeze(1).expand_as(slots), slots), {}

    def _empty(self) -> None:
        self.batches_drawn.zero_()

    def state_dict(self) -> dict[str, Any]:
        return {"batches_drawn": self.batches_drawn, "share": self.share, "fading": self.fading}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        for name, tensor in self.state_dict().items():
            tensor.copy_(state_dict[name])
