"""Where transitions are kept: one ring of packed rows for each run."""

from typing import Any

import torch
from tensordict import TensorDict, TensorDictBase
from torch import Tensor
from torch.nn.functional import pad
from torchrl.data import Storage

from lit_ertransfer.errors import UserError
from lit_ertransfer.replay.transitions import Transitions
from lit_ertransfer.runs.spaces import Spaces

_SCALAR_COLUMNS = 3
_VECTOR_WIDTH = 8


def row_width(spaces: Spaces) -> int:
    """Rows are padded to whole vectors, which are copied several times faster."""
    used = 2 * spaces.observation_shape[0] + _SCALAR_COLUMNS
    return used + -used % _VECTOR_WIDTH


class PackedStorage(Storage):
    """A transition is one row of floats, so that sampling touches memory once for each.

    `rows` is too large to copy when runs are dropped, so it always holds all runs, and `ids`
    says which of them the run axis stands for.
    """

    ndim = 2

    def __init__(
        self, runs: int, capacity: int, spaces: Spaces, dtype: torch.dtype, device: torch.device
    ) -> None:
        super().__init__(runs * capacity, compilable=True)
        self.capacity = capacity
        self._features = spaces.observation_shape[0]
        self.rows = torch.zeros(runs, capacity, row_width(spaces), dtype=dtype, device=device)
        self.ids = torch.arange(runs, device=device)
        self.written = torch.zeros_like(self.ids)

    @property
    def sizes(self) -> Tensor:
        """How many transitions each run holds."""
        return self.written.clamp_max(self.capacity)

    def append(self, step: Transitions) -> None:
        """Add one transition to each run."""
        self.rows[self.ids, self.written % self.capacity] = self._pack(step)
        self.written.add_(1)

    def append_many(self, run: int, transitions: Transitions) -> Tensor:
        """Add a sequence of transitions to one run, and return the slot of each."""
        count = len(transitions.action)
        slots = (self.written[run] + torch.arange(count).to(self.ids)) % self.capacity
        newest = Transitions(*(field[-self.capacity :] for field in transitions))
        self.rows[run, slots[-self.capacity :]] = self._pack(newest).to(self.rows.device)
        self.written[run] += count
        return slots

    def read(self, slots: Tensor) -> Tensor:
        """The packed rows in each run's `slots`, shaped `[runs, batch, width]`."""
        return self.rows[self.ids.unsqueeze(1), slots]

    def _pack(self, step: Transitions) -> Tensor:
        flags = step.terminated + 2 * step.truncated + 4 * step.origin.unsqueeze(-1)
        scalars = (step.action.unsqueeze(-1), step.reward, flags)
        columns = (step.observation, step.next_observation, *scalars)
        row = torch.cat([column.to(self.rows.dtype) for column in columns], -1)
        return pad(row, (0, self.rows.shape[-1] - row.shape[-1]))

    def unpack(self, rows: Tensor) -> Transitions:
        widths = [self._features] * 2 + [1] * _SCALAR_COLUMNS
        before, after, action, reward, flags = rows[..., : sum(widths)].split(widths, -1)
        flags = flags.int()
        return Transitions(
            observation=before,
            action=action.squeeze(-1).long(),
            reward=reward,
            next_observation=after,
            terminated=flags & 1 > 0,
            truncated=flags & 2 > 0,
            origin=flags.squeeze(-1).long() >> 2,
        )

    def get(self, index: Any) -> TensorDict:
        held, index = self._held(index)
        return self.unpack(held[index].clone()).to_tensordict()

    def set(self, cursor: Any, data: TensorDictBase, *, set_cursor: bool = True) -> None:
        held, index = self._held(cursor)
        held[index] = self._pack(Transitions.from_tensordict(data))

    def _held(self, index: Any) -> tuple[Tensor, tuple[Any, Any]]:
        """Index by run, then by slot. Slices end at the last slot that all their runs filled."""
        runs, slots = index if isinstance(index, tuple) else (index, slice(None))
        sizes = self.sizes[runs]
        if isinstance(slots, Tensor) and isinstance(runs, Tensor):
            filled = int(sizes.max())
            if ((slots < 0) | (slots >= sizes)).any():
                raise IndexError("Some of these slots hold no transition yet.")
        else:
            filled = int(sizes.min())
        return self.rows[:, :filled], (runs, slots)

    def __len__(self) -> int:
        return int(self.sizes.sum())

    def contains(self, item: tuple[int, int]) -> bool:
        run, slot = item
        return 0 <= run < len(self.ids) and 0 <= slot < int(self.sizes[run])

    def _empty(self) -> None:
        self.written.zero_()

    def state_dict(self) -> dict[str, Any]:
        return {"rows": self.rows[:, : int(self.sizes.max())], "written": self.written}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        rows, written = state_dict["rows"], state_dict["written"]
        if rows.shape[1] != min(int(written.max()), self.capacity) or len(rows) != len(self.rows):
            raise UserError(
                "The saved replay buffer had another capacity or number of runs. "
                "Use the settings that it was saved with."
            )
        self.rows[:, : rows.shape[1]] = rows
        self.written.copy_(written)
