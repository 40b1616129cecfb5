"""Buffer transfer: the target starts with the source's experience in its replay buffer."""

from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Any, TypeAlias, get_args

import torch
from tensordict import TensorDictBase
from torch import Tensor
from torchrl.data import ReplayBuffer

from lit_ertransfer.agents.base import Agent
from lit_ertransfer.checks import require, require_count
from lit_ertransfer.data.module import TransitionDataModule
from lit_ertransfer.errors import UserError, unknown_name
from lit_ertransfer.replay.transitions import TRANSFERRED, Transitions
from lit_ertransfer.runs.duration import Duration
from lit_ertransfer.runs.random import permutation
from lit_ertransfer.transfer.base import Transfer, one_for_each
from lit_ertransfer.transfer.offers import given_offer, stored_offer
from lit_ertransfer.transfer.selection import Offer, Part

Experience: TypeAlias = Path | str | TensorDictBase | ReplayBuffer


class LoadBuffer(Transfer):
    """Fills the replay buffer, where the source's transitions are the first to leave.

    Args:
        source: The folder of a stored source, a replay buffer, or transitions with TorchRL's
            standard keys: `[time]` for all chosen runs, or `[runs, time]`. Or a list of these.
        variant: The label, or labels, of the runs to change. The default is as in `Transfer`.
        amount: How many transitions to take, in equal parts from each source. The default is all.
        part: Which to take: `random`, the `newest`, or those of the `best` episodes.
        share: Keep them apart and for good, and make them this share of each batch.
        fade: The duration over which that share falls to 0.
        collection: Which kind of a stored source's datasets to read, such as `epsilon0.7`.
            The default is `greedy`, or its only kind.
        transitions: Read its smallest dataset of at least this size. The default is its largest.
    """

    other_method = "model"

    def __init__(
        self,
        source: Experience | Sequence[Experience],
        variant: str | Collection[str] | None = None,
        *,
        amount: int | None = None,
        part: Part = "random",
        share: float | None = None,
        fade: str | None = None,
        collection: str | None = None,
        transitions: int | None = None,
    ) -> None:
        super().__init__(variant)
        if amount is not None:
            require_count("transfer.amount", amount, at_least=0, at_most=2**31)
        if part not in get_args(Part):
            raise unknown_name("transfer.part", part, get_args(Part))
        if share is not None:
            require("transfer.share", share, above=0, at_most=1)
        elif fade is not None:
            raise UserError(
                "transfer.fade is set, but there is no share to fade. Set transfer.share."
            )
        self.fade = None if fade is None else Duration.parse(fade, "transfer.fade")
        self.amount, self.part, self.share = amount, part, share
        self.collection, self.transitions = collection, transitions
        given: Sequence[Any] = source if isinstance(source, list | tuple) else [source]
        self._spaces = [getattr(each, "spaces", None) for each in given]
        self._sources = [each[:] if isinstance(each, ReplayBuffer) else each for each in given]

    def adapt(self, transitions: Transitions) -> Transitions:
        """A subclass may change or drop transitions here, on their way into a buffer."""
        return transitions

    def apply(self, agent: Agent, data: TransitionDataModule, rows: Tensor) -> str:
        offers = [self._offers(data, rows, at) for at in range(len(rows))]
        storage = data.buffer.storage
        # Of more than fit, the buffer would keep the last, which need not be the best.
        self._room = data.buffer_size if self.part == "best" and self.share is None else None
        if self.share is not None:
            held = (
                0 if data.buffer.protected is None else int(data.buffer.protected.sizes[rows].max())
            )
            storage = data.buffer.protect(held + max(sum(self._amounts(each)) for each in offers))
            data.buffer.sampler.set_share(rows, self.share, self.fade)
        before = storage.written[rows]
        for row, of_run in zip(rows.tolist(), offers, strict=True):
            for piece in self._pieces(of_run):
                if len((adapted := self.adapt(piece)).action):
                    storage.append_many(row, adapted)
        offered = storage.written[rows] - before
        fewest, most = (int(count.clamp_max(storage.capacity)) for count in offered.aminmax())
        loaded = f"{most:,}" if fewest == most else f"{fewest:,} to {most:,}"
        done = f"loaded {loaded} source transitions into each buffer"
        if offered.max() > most:
            done += f", and left out {int(offered.max()) - most:,} that did not fit"
        return done + self._use()

    def _use(self) -> str:
        if self.share is None:
            return ""
        fading = f", fading over {self.fade}" if self.fade else ""
        return f", as {100 * self.share:g}% of each batch{fading}"

    def _offers(self, data: TransitionDataModule, rows: Tensor, at: int) -> list[Offer]:
        run, offers = data.runs[int(rows[at])], []
        for source, spaces in zip(self._sources, self._spaces, strict=True):
            if not isinstance(source, TensorDictBase):
                offers.append(
                    stored_offer(source, self.collection, self.transitions, run, data.spaces)
                )
                continue
            given = source.unsqueeze(0) if source.ndim == 1 else source
            if given.ndim != 2 or not given.shape[1]:
                raise UserError(
                    f"The transitions have shape {list(given.shape)}. "
                    "Give [time] or [runs, time], with at least 1 in time."
                )
            own = given[one_for_each(len(given), rows, "transitions")[at]]
            offers.append(given_offer(own, spaces, run, data))
        return offers

    def _amounts(self, offers: Sequence[Offer]) -> list[int]:
        total = self.amount
        if self._room is not None:
            offered = len(offers) * min(offer.size for offer in offers)
            total = min(self._room, offered if total is None else total)
        if total is None:
            return [offer.size for offer in offers]
        amounts = [(total + at) // len(offers) for at in range(len(offers))]
        for offer, amount in zip(offers, amounts, strict=True):
            # Nobody can know beforehand how much a source's training leaves in its buffer.
            if amount > offer.size and not offer.begins_midway:
                raise UserError(
                    f"{amount:,} transitions are wanted of a source that has {offer.size:,}. "
                    "Lower the amount."
                )
        return [min(amount, offer.size) for offer, amount in zip(offers, amounts, strict=True)]

    def _pieces(self, offers: Sequence[Offer]) -> Iterator[Transitions]:
        """One at a time, so that loading needs little memory. `origin` numbers the sources."""
        pieces = (
            piece._replace(origin=torch.full_like(piece.action, TRANSFERRED + number))
            for number, (offer, amount) in enumerate(
                zip(offers, self._amounts(offers), strict=True)
            )
            for piece in offer.take(self.part, amount)
        )
        if len(offers) == 1 or offers[0].is_image or self.amount == 0:
            return pieces
        joined = Transitions.join(pieces)  # mixed, so that no source is pushed out first
        return iter([joined.at(permutation(offers[0].key, len(joined.action)))])
