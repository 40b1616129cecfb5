"""Learning without acting."""

from collections.abc import Collection

from torch import Tensor

from lit_ertransfer.agents.base import Agent
from lit_ertransfer.checks import require_count
from lit_ertransfer.data.module import TransitionDataModule
from lit_ertransfer.errors import UserError
from lit_ertransfer.runs.duration import LONGEST, Duration
from lit_ertransfer.transfer.base import Transfer

_STEPS_BETWEEN_INSTALMENTS = 50


class EarlyUpdates(Transfer):
    """Extra updates on what the buffer holds. List it after `LoadBuffer`.

    Args:
        updates: How many.
        variant: The label, or labels, of the runs to change. The default is as in `Transfer`.
        sync: After how many of them the target network is copied each time.
        over: Spread them evenly over this many first steps, such as "2000 steps". By default
            they come before the first step, and only in runs that hold a batch by then.
    """

    def __init__(
        self,
        updates: int,
        variant: str | Collection[str] | None = None,
        *,
        sync: int = 200,
        over: str | None = None,
    ) -> None:
        super().__init__(variant)
        check_updates(updates, sync)
        self.extra_updates, self.sync = updates, sync
        self.over = None if over is None else Duration.parse(over, "transfer.early_over")
        if self.over is not None:
            if self.over.unit != "steps":
                raise UserError(f"transfer.early_over is {self.over}. Give it in steps.")
            self.every = Duration(min(_STEPS_BETWEEN_INSTALMENTS, self.over.count), "steps")

    def apply(self, agent: Agent, data: TransitionDataModule, rows: Tensor) -> str:
        what = f"{self.extra_updates:,} extra updates, with a target sync every {self.sync:,}"
        if self.over is not None:
            return f"will spread {what}, over the first {self.over}"
        ready = rows[data.buffer.holds(data.batch_size)[rows]]
        data.stream.extra.grant(ready, self.extra_updates, self.sync)
        if not len(ready):
            return "will take no extra updates, as the buffers hold less than a batch"
        return f"will begin with {what}"

    def during(self, agent: Agent, data: TransitionDataModule, rows: Tensor) -> None:
        assert self.over is not None
        rows = rows[data.buffer.holds(data.batch_size)[rows]]  # the others catch up later
        passed = (agent.clock.steps[rows].double() / self.over.count).clamp_max(1)
        data.stream.extra.grant(rows, (passed * self.extra_updates).round().long(), self.sync)


def check_updates(updates: int, sync: int) -> None:
    require_count("transfer.early_updates", updates, at_least=0, at_most=LONGEST)
    require_count("transfer.early_sync", sync, at_most=LONGEST)
