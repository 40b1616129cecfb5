"""Replay transfer that uses a source only as far as the target bears it out."""

from collections.abc import Collection, Sequence
from typing import Any

from torch import Tensor

from lit_ertransfer.agents.base import Agent
from lit_ertransfer.data.module import TransitionDataModule
from lit_ertransfer.errors import UserError
from lit_ertransfer.runs.duration import Duration
from lit_ertransfer.runs.spaces import Spaces
from lit_ertransfer.transfer.agreement import agreement, factors, rescaled
from lit_ertransfer.transfer.buffer import Experience, LoadBuffer
from lit_ertransfer.transfer.updates import check_updates

SHARE, UPDATES, SYNC, EPSILON = 0.75, 10_000, 200, 0.5
# The target is first compared with the source after this many steps, then at each doubling.
FIRST_LOOK = 64
# Trust grows from none to full between these two agreements.
DISTRUSTED, TRUSTED = 0.5, 0.8
_MOST_COMPARED, _MOST_CONSULTED, _MOST_FEATURES = 128, 20_000, 1_000


class AdaptiveReplay(LoadBuffer):
    """A run learns from scratch until its own steps agree with the source's transitions.

    With that trust, the source gets its share of each batch and the run its extra updates.

    Args:
        source: As for `LoadBuffer`. Exploratory data serves best.
        variant: The label, or labels, of the runs to change. The default is as in `Transfer`.
        share: The source's share of each batch at full trust.
        early_updates: The extra updates at full trust.
        early_sync: After how many of them the target network is copied each time.
    """

    every = Duration(FIRST_LOOK, "steps")

    def __init__(
        self,
        source: Experience | Sequence[Experience],
        variant: str | Collection[str] | None = None,
        *,
        share: float = SHARE,
        early_updates: int = UPDATES,
        early_sync: int = SYNC,
        **choice: Any,
    ) -> None:
        super().__init__(source, variant, share=share, **choice)
        if self.fade is not None:
            raise UserError("AdaptiveReplay sets the share by itself. Remove `fade`.")
        check_updates(early_updates, early_sync)
        self.full_share, self.extra_updates, self.sync = share, early_updates, early_sync

    def apply(self, agent: Agent, data: TransitionDataModule, rows: Tensor) -> str:
        check_comparable(data.spaces)
        done = super().apply(agent, data, rows)
        data.buffer.sampler.set_share(rows, 0)
        return done

    def _use(self) -> str:
        return (
            f". As far as the target agrees with them, they will be {100 * self.full_share:g}% of "
            f"each batch, with {self.extra_updates:,} extra updates"
        )

    def during(self, agent: Agent, data: TransitionDataModule, rows: Tensor) -> None:
        for row, steps in zip(rows.tolist(), agent.clock.steps[rows].tolist(), strict=True):
            if (steps // FIRST_LOOK).bit_count() == 1:
                trust, index = self.trust(data, row), rows.new_tensor([row])
                data.buffer.sampler.set_share(index, trust * self.full_share)
                data.stream.extra.grant(index, round(trust * self.extra_updates), self.sync)

    def trust(self, data: TransitionDataModule, row: int) -> float:
        """The first time that it is above 0, the source is also rescaled to fit the target."""
        protected = data.buffer.protected
        if protected is None or protected.sizes[row] < max(2, data.batch_size):
            return 0
        source = protected.spread(row, _MOST_CONSULTED)
        seen = data.buffer.storage.spread(row, _MOST_COMPARED)
        is_unused = not data.buffer.sampler.share[row] and not data.stream.extra.granted[row]
        by = factors(source, seen) if is_unused else source.reward.new_ones(1)
        found = agreement(rescaled(source, by), seen)
        if not found > DISTRUSTED:
            return 0
        if is_unused:
            protected.rewrite(row, lambda held: rescaled(held, by))
        return min(1, (found - DISTRUSTED) / (TRUSTED - DISTRUSTED))


def check_comparable(spaces: Spaces) -> None:
    if spaces.is_image or spaces.observation_shape[0] > _MOST_FEATURES:
        raise UserError(
            f"The adaptive method compares vectors of up to {_MOST_FEATURES:,} features, and this "
            f"task has {spaces}. Use buffer, with transfer.share and transfer.early_updates."
        )
