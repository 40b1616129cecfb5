"""Each run's own time, and work that falls due by it."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn

from lit_ertransfer.runs.duration import UNITS, Duration

_NEVER = 2**62


class Clock(nn.Module):
    """Counts each run's steps and episodes, and rings alarms when they reach a multiple.

    The step only compares two tensors. Python does the rest, for the few runs that are due.
    """

    ids: Tensor
    elapsed: Tensor
    next_alarm: Tensor

    def __init__(self, runs: int) -> None:
        super().__init__()
        self.register_buffer("ids", torch.arange(runs), persistent=False)
        self.register_buffer("elapsed", torch.zeros(runs, len(UNITS), dtype=torch.int64))
        self.register_buffer("next_alarm", torch.full_like(self.elapsed, _NEVER), persistent=False)
        self._alarms: dict[str, Callable[[Tensor], None]] = {}
        self._intervals: list[dict[str, list[tuple[int, int]]]] = [{} for _ in range(runs)]

    @property
    def steps(self) -> Tensor:
        return self.elapsed[:, 0]

    @property
    def episodes(self) -> Tensor:
        return self.elapsed[:, 1]

    def tick(self, episode_ended: Tensor) -> Tensor:
        """Count one step, and say whether `ring` has work to do."""
        ended = episode_ended.long()
        self.elapsed.add_(torch.stack([torch.ones_like(ended), ended], -1))
        return (self.elapsed >= self.next_alarm).any()

    def set_alarm(
        self, name: str, intervals: Sequence[Sequence[Duration]], action: Callable[[Tensor], None]
    ) -> None:
        """Call `action` with the rows of the runs that reach a multiple of one of their intervals.

        While some runs are dropped, a row is not a run's id: that is `ids[rows]`.
        """
        self._alarms[name] = action
        for of_run, durations in zip(self._intervals, intervals, strict=True):
            of_run[name] = [(duration.column, duration.count) for duration in durations]
        upcoming = [self._upcoming(run, now) for run, now in enumerate(self.elapsed.tolist())]
        self.next_alarm.copy_(torch.tensor(upcoming))

    def clear_alarms(self) -> None:
        self._alarms.clear()
        for of_run in self._intervals:
            of_run.clear()

    def ring(self) -> None:
        rows = (self.elapsed >= self.next_alarm).any(-1).nonzero()[:, 0]
        due: dict[str, list[int]] = {name: [] for name in self._alarms}
        upcoming = []
        columns = (rows, self.ids[rows], self.elapsed[rows], self.next_alarm[rows])
        for row, run, now, awaited in zip(*(column.tolist() for column in columns), strict=True):
            for name, intervals in self._intervals[run].items():
                if any(now[at] == awaited[at] and now[at] % every == 0 for at, every in intervals):
                    due[name].append(row)
            upcoming.append(self._upcoming(run, now))
        self.next_alarm[rows] = rows.new_tensor(upcoming)
        for name, due_rows in due.items():
            if due_rows:
                self._alarms[name](rows.new_tensor(due_rows))

    def _upcoming(self, run: int, now: list[int]) -> list[int]:
        upcoming = [_NEVER] * len(UNITS)
        for intervals in self._intervals[run].values():
            for at, every in intervals:
                upcoming[at] = min(upcoming[at], (now[at] // every + 1) * every)
        return upcoming
