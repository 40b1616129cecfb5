"""Updates that a run takes without stepping its env."""

import torch
from torch import Tensor, nn


class ExtraUpdates(nn.Module):
    """How many each run may take and has taken. They have their own target syncs."""

    granted: Tensor
    taken: Tensor
    sync_every: Tensor

    def __init__(self, runs: int) -> None:
        super().__init__()
        for name, value in {"granted": 0, "taken": 0, "sync_every": 1}.items():
            self.register_buffer(name, torch.full((runs,), value))

    @property
    def left(self) -> Tensor:
        return self.granted - self.taken

    def grant(self, rows: Tensor, total: Tensor | int, sync_every: int) -> None:
        """Let these runs take `total` in all, before their next step. A grant is never lowered."""
        self.granted[rows] = self.granted[rows].clamp_min(total)
        self.sync_every[rows] = sync_every

    def take(self, count: int) -> list[Tensor | None]:
        """Count updates for every run. After each, the rows whose target network is due, if any."""
        numbers = self.taken + torch.arange(1, count + 1).to(self.taken).unsqueeze(1)
        due = numbers % self.sync_every == 0
        self.taken.add_(count)
        return [
            due[at].nonzero()[:, 0] if some else None for at, some in enumerate(due.any(1).tolist())
        ]
