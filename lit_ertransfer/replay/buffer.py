"""A TorchRL replay buffer in which runs never see each other's transitions."""

from collections.abc import Sequence
from typing import Any, Self

import torch
from tensordict import TensorDictBase
from torch import Tensor
from torchrl.data.replay_buffers import TensorDictReplayBuffer, Writer

from lit_ertransfer.errors import UserError
from lit_ertransfer.replay.frames import FrameStorage
from lit_ertransfer.replay.sampler import RunSampler, SavedByStateDict
from lit_ertransfer.replay.storage import PackedStorage, RunStorage
from lit_ertransfer.replay.transitions import Transitions
from lit_ertransfer.runs.run import Run
from lit_ertransfer.runs.spaces import Spaces


def _storage_class(spaces: Spaces) -> type[FrameStorage | PackedStorage]:
    return FrameStorage if spaces.is_image else PackedStorage


def bytes_per_transition(spaces: Spaces, dtype: torch.dtype) -> int:
    """In a full buffer. With images, each episode adds its first observation once or twice."""
    return _storage_class(spaces).bytes_per_transition(spaces, dtype)


class RunWriter(SavedByStateDict, Writer):
    """First in, first out. The cursors are the storage's."""

    _storage: RunStorage

    def add(self, data: TensorDictBase) -> Tensor:
        return self.extend(data.unsqueeze(1))

    def extend(self, data: TensorDictBase) -> Tensor:
        runs = len(self._storage.ids)
        if data.ndim != 2 or len(data) != runs:
            raise ValueError(f"Expected transitions shaped [{runs}, time], not {list(data.shape)}.")
        slots = torch.stack(
            [
                self._storage.append_many(run, Transitions.from_tensordict(data[run]))
                for run in range(runs)
            ]
        )
        return torch.stack([self._storage.ids.unsqueeze(1).expand_as(slots), slots], -1).view(-1, 2)

    def _empty(self, empty_write_count: bool = True) -> None:
        pass

    def state_dict(self) -> dict[str, Any]:
        return {}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        pass


def _is_key(index: Any) -> bool:
    return isinstance(index[0] if isinstance(index, tuple) else index, str)


class RunReplayBuffer(SavedByStateDict, TensorDictReplayBuffer):
    """`extend` takes, and `sample` gives, TensorDicts shaped `[runs, time]`.

    `buffer[run]` is what one run holds, and `len` counts the transitions of all runs. Training
    calls `draw`, which leaves the sample packed for `storage.unpack`, so that the latter compiles.
    Transitions in `protected` are never pushed out. They appear in samples, but have no index.
    """

    def __init__(
        self,
        runs: Sequence[Run],
        spaces: Spaces,
        capacity: int,
        batch_size: int,
        dtype: torch.dtype = torch.float32,
        device: torch.device | str = "cpu",
    ) -> None:
        device = torch.device(device)
        super().__init__(
            storage=_storage_class(spaces)(len(runs), capacity, spaces, dtype, device),
            sampler=RunSampler(runs, device),
            writer=RunWriter(),
            batch_size=batch_size,
            collate_fn=lambda batch: batch,
            dim_extend=0,
        )
        self.spaces = spaces
        self.protected: RunStorage | None = None

    def protect(self, capacity: int) -> RunStorage:
        """The protected storage, with room for this many transitions of each run."""
        earlier = self.protected
        if earlier is None or capacity > earlier.capacity:
            self.protected = self._new_storage(max(1, capacity))
            for run in range(len(self.storage.ids) if earlier is not None else 0):
                for part in earlier.oldest_first(run):  # type: ignore[union-attr]
                    self.protected.append_many(run, part)
        assert self.protected is not None
        return self.protected

    def _new_storage(self, capacity: int) -> RunStorage:
        rows = self.storage.rows
        return _storage_class(self.spaces)(
            len(rows), capacity, self.spaces, rows.dtype, rows.device
        )

    def holds(self, count: int) -> Tensor:
        """Which runs can draw from at least this many transitions."""
        if self.protected is None:
            return self.storage.written >= count
        return self.storage.written + self.protected.written * (self.sampler.share > 0) >= count

    def __getitem__(self, index: Any) -> Any:
        # TorchRL indexes a pair within `self[:]`, which ends where the emptiest run does.
        return self[:][index] if _is_key(index) else self.storage.get(index)

    def __setitem__(self, index: Any, value: Any) -> None:
        if _is_key(index):
            self.set_(index, value)
        else:
            self.storage.set(index, value)

    # TorchRL's own three write into `self[:]`, which here is a copy.

    def set_(self, *arguments: Any, **options: Any) -> Self:
        return self._write_back(self[:].set_(*arguments, **options))

    def set_at_(self, *arguments: Any, **options: Any) -> Self:
        return self._write_back(self[:].set_at_(*arguments, **options))

    def update_(self, *arguments: Any, **options: Any) -> Self:
        return self._write_back(self[:].update_(*arguments, **options))

    def _write_back(self, changed: TensorDictBase) -> Self:
        self.storage.set(slice(None), changed)
        return self

    def _set_index_in_td(self, tensordict: TensorDictBase, index: Tensor) -> None:
        # TorchRL's own fails when each run gets one transition.
        tensordict.set("index", index.view(*tensordict.batch_size, 2))

    def sample(self, batch_size: int | None = None, *arguments: Any, **options: Any) -> Any:
        if self.protected is None:
            return super().sample(batch_size, *arguments, **options)
        if arguments or options:
            raise UserError("With protected transitions, `sample` takes only a batch size.")
        packed = self.peek(batch_size or self.batch_size)
        self.sampler.advance(torch.ones_like(self.storage.ids))
        return self.storage.unpack(*packed).to_tensordict()

    def draw(self, learns: Tensor) -> tuple[Tensor, ...]:
        packed = self.peek(self.batch_size)
        self.sampler.advance(learns)
        return packed

    def peek(self, count: int) -> tuple[Tensor, ...]:
        """The next batch, packed, without using up its draws."""
        own, *protected = (
            storage.gather(storage.ids.unsqueeze(1), self.sampler.slots(storage.sizes, count))
            for storage in self.storages
        )
        if self.protected is None:
            return own
        chosen = self.sampler.are_protected(self.storage.sizes, self.protected.sizes, count)
        return tuple(
            torch.where(chosen[(..., *[None] * (usual.ndim - 2))], kept, usual)
            for usual, kept in zip(own, *protected, strict=True)
        )

    @property
    def storages(self) -> list[RunStorage]:
        return [self.storage] if self.protected is None else [self.storage, self.protected]

    def run_state(self) -> list[Tensor]:
        of_storages = [tensor for storage in self.storages for tensor in storage.run_state()]
        return [*of_storages, self.sampler.keys, *self.sampler.state_dict().values()]

    def state_dict(self) -> dict[str, Any]:
        state = {"storage": self.storage.state_dict(), "sampler": self.sampler.state_dict()}
        if self.protected is not None:
            state["protected"] = {
                **self.protected.state_dict(),
                "capacity": self.protected.capacity,
            }
        return state

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.storage.load_state_dict(state_dict["storage"])
        self.sampler.load_state_dict(state_dict["sampler"])
        self.protected = None
        if "protected" in state_dict:
            self.protect(state_dict["protected"]["capacity"]).load_state_dict(
                state_dict["protected"]
            )
