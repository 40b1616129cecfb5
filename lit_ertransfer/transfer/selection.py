"""Which of a source's transitions are transferred."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor

from lit_ertransfer.replay.episodes import find_episodes
from lit_ertransfer.replay.transitions import Transitions
from lit_ertransfer.runs.random import permutation

Part = Literal["random", "newest", "best"]


@dataclass(frozen=True)
class Offer:
    """Transitions in the order played, which `read` gives in parts as often as it is called."""

    read: Callable[[], Iterable[Transitions]]
    size: int
    is_image: bool
    # The stream that shuffles them.
    key: Tensor
    # A training buffer has lost the start of its oldest episode.
    begins_midway: bool = False

    def take(self, part: Part, amount: int) -> Iterator[Transitions]:
        index = self._index(part, min(amount, self.size))
        if not len(index):
            return
        if not self.is_image:
            yield Transitions.join(self.read()).at(index)
            return
        chosen = torch.zeros(self.size, dtype=torch.bool).index_fill_(0, index, True)
        left = chosen[: int(index.max()) + 1]
        for piece in self.read():
            wanted, left = left[: len(piece.action)], left[len(piece.action) :]
            if wanted.any():
                whole = piece.at(slice(len(wanted)))
                yield whole if wanted.all() else whole.at(wanted)
            if not len(left):
                return

    def _index(self, part: Part, amount: int) -> Tensor:
        if part == "newest":
            return torch.arange(self.size - amount, self.size)
        if part == "best" and amount < self.size:
            return self._by_return()[:amount].sort().values
        # Neighbouring images share frames, so those come as the first episodes, unshuffled.
        if part == "best" or self.is_image:
            return torch.arange(amount)
        return permutation(self.key, self.size)[:amount]

    def _by_return(self) -> Tensor:
        """The return of a fragment says little, so those come last."""
        lengths, returns, whole = (column.cpu() for column in find_episodes(self.read()))
        whole[0] &= not self.begins_midway
        merit = returns.where(whole, -torch.inf).repeat_interleave(lengths)
        return merit.argsort(descending=True, stable=True)
