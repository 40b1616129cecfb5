"""Replay transfer that uses a source only as far as the target bears it out."""

from collections.abc import Collection, Sequence
from typing import Any

from torch import Tensor

from lit_ertransfer.agents.base import Agent
from lit_ertransfer.data.module import TransitionDataModule
from lit_ertransfer.errors import UserError
from lit_ertransfer.replay.transitions import Transitions
from lit_ertransfer.runs.duration import Duration
from lit_ertransfer.runs.spaces import Spaces
from lit_ertransfer.transfer.agreement import agreement, factors, rescaled
from lit_ertransfer.transfer.buffer import Experience, LoadBuffer
from lit_ertransfer.transfer.habits import steps_to_goal, unusualness
from lit_ertransfer.transfer.updates import check_updates

SHARE, SYNC, EPSILON = 0.75, 200, 0.5
# A target sync carries a goal's value one step back, so a distant goal needs more of them.
# Where ends are failures, many syncs only flatten the values of all safe states.
FEWEST_UPDATES, MOST_UPDATES = 50 * SYNC, 300 * SYNC
# The target is first compared with the source after this many steps, then at each doubling.
FIRST_LOOK = 64
# A run settles this many steps after a look, when its extra updates are behind it.
_SETTLES_AFTER = 8
# Trust grows from none to full between these two agreements.
DISTRUSTED, TRUSTED = 0.5, 0.8
_MOST_COMPARED, _MOST_CONSULTED, _MOST_FEATURES = 128, 20_000, 1_000


class AdaptiveReplay(LoadBuffer):
    """A run learns from scratch until its own steps agree with the source's transitions.

    With that trust, the source gets its share of each batch and the run its extra updates.
    After those, the run learns more slowly, so as to keep what they taught it.

    Args:
        source: As for `LoadBuffer`. Exploratory data serves best.
        variant: The label, or labels, of the runs to change. The default is as in `Transfer`.
        share: The source's share of each batch at full trust.
        early_updates: The extra updates at full trust. By default they follow from how many
            steps the source takes to reach a goal.
        early_sync: After how many of them the target network is copied each time.
    """

    every = Duration(_SETTLES_AFTER, "steps")
    # What an action that the source never takes costs, in units of its mean absolute reward.
    penalty = 3.0
    # The factor on the learning rate after the extra updates, at full trust.
    settled_rate = 0.1

    def __init__(
        self,
        source: Experience | Sequence[Experience],
        variant: str | Collection[str] | None = None,
        *,
        share: float = SHARE,
        early_updates: int | None = None,
        early_sync: int = SYNC,
        **choice: Any,
    ) -> None:
        super().__init__(source, variant, share=share, **choice)
        if self.fade is not None:
            raise UserError("AdaptiveReplay sets the share by itself. Remove `fade`.")
        self.extra_updates = FEWEST_UPDATES if early_updates is None else early_updates
        check_updates(self.extra_updates, early_sync)
        self.full_share, self.early_updates, self.sync = share, early_updates, early_sync
        # By run, the rewards that later looks compare, as they were before the penalty.
        self._true_rewards: dict[str, Tensor] = {}

    def apply(self, agent: Agent, data: TransitionDataModule, rows: Tensor) -> str:
        check_comparable(data.spaces)
        done = super().apply(agent, data, rows)
        if self.amount != 0 and (protected := data.buffer.protected) is not None:
            check_enough(int(protected.sizes[rows].max()), data.batch_size)
        data.buffer.sampler.set_share(rows, 0)
        self._true_rewards = {}
        return done

    def _use(self) -> str:
        if self.amount == 0:
            return ""
        least = "at least " if self.early_updates is None else ""
        return (
            f". As far as the target agrees with them, they will be {100 * self.full_share:g}% of "
            f"each batch, with {least}{self.extra_updates:,} extra updates"
        )

    def during(self, agent: Agent, data: TransitionDataModule, rows: Tensor) -> None:
        for row, steps in zip(rows.tolist(), agent.clock.steps[rows].tolist(), strict=True):
            if _is_look(steps):
                self._look(agent, data, row)
            if _is_look(steps) or _is_look(steps - _SETTLES_AFTER):
                self._set_rate(agent, data, row)

    def _look(self, agent: Agent, data: TransitionDataModule, row: int) -> None:
        protected, index = data.buffer.protected, data.buffer.storage.ids.new_tensor([row])
        if protected is None or protected.sizes[row] < max(2, data.batch_size):
            return
        run, source = int(protected.ids[row]), protected.spread(row, _MOST_CONSULTED)
        true_rewards = self._true_rewards.get(str(run))
        if true_rewards is not None:
            source = source._replace(reward=true_rewards.to(source.reward))
        seen = data.buffer.storage.spread(row, _MOST_COMPARED)
        by = factors(source, seen) if true_rewards is None else source.reward.new_ones(1)
        found = agreement(rescaled(source, by), seen)
        trust = min(1, (found - DISTRUSTED) / (TRUSTED - DISTRUSTED)) if found > DISTRUSTED else 0
        if trust and true_rewards is None:
            self._true_rewards[str(run)] = source.reward.clone()
            protected.rewrite(row, lambda held: self._penalised(rescaled(held, by)))
        updates = self._updates(source, agent.per_run("gamma")[run])
        data.buffer.sampler.set_share(index, trust * self.full_share)
        data.stream.extra.grant(index, round(trust * updates), self.sync)

    def _updates(self, source: Transitions, gamma: float) -> int:
        if self.early_updates is not None:
            return self.early_updates
        return min(max(SYNC * round(steps_to_goal(source, gamma)), FEWEST_UPDATES), MOST_UPDATES)

    def _penalised(self, held: Transitions) -> Transitions:
        """Values alone tell neighbouring actions apart by less than the network's error."""
        cost = self.penalty * held.reward.abs().mean() * unusualness(held)
        return held._replace(reward=held.reward - cost)

    def _set_rate(self, agent: Agent, data: TransitionDataModule, row: int) -> None:
        if not data.stream.extra.granted[row]:
            return
        trust = float(data.buffer.sampler.share[row]) / self.full_share
        factor = 1 if data.stream.extra.left[row] else self.settled_rate**trust
        usual = agent.per_run("lr")[int(data.buffer.storage.ids[row])]
        agent.optimizer.state[agent.optimizer.parameters[0]]["lr"][row] = factor * usual

    def state_dict(self) -> dict[str, Any]:
        return dict(self._true_rewards)

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self._true_rewards = dict(state_dict)


def _is_look(steps: int) -> bool:
    return steps % FIRST_LOOK == 0 and (steps // FIRST_LOOK).bit_count() == 1


def check_enough(transitions: int, batch_size: int) -> None:
    if transitions < (needed := max(2, batch_size)):
        raise UserError(
            f"The adaptive method needs a batch of {needed:,} source transitions or more, and gets "
            f"{transitions:,}. Raise transfer.amount or source.transitions, or use buffer."
        )


def check_comparable(spaces: Spaces) -> None:
    if spaces.is_image or spaces.observation_shape[0] > _MOST_FEATURES:
        raise UserError(
            f"The adaptive method compares vectors of up to {_MOST_FEATURES:,} features, and this "
            f"task has {spaces}. Use buffer, with transfer.share and transfer.early_updates."
        )
