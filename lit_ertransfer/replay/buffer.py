"""A TorchRL replay buffer in which runs never see each other's transitions."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self

import torch
from tensordict import TensorDictBase
from torch import Tensor
from torchrl.data.replay_buffers import Sampler, TensorDictReplayBuffer, Writer

from lit_ertransfer.replay.frames import FrameStorage
from lit_ertransfer.replay.storage import PackedStorage, RunStorage
from lit_ertransfer.replay.transitions import Transitions
from lit_ertransfer.runs.random import integers, stream_keys
from lit_ertransfer.runs.run import Run
from lit_ertransfer.runs.spaces import Spaces


def _storage_class(spaces: Spaces) -> type[FrameStorage | PackedStorage]:
    return FrameStorage if spaces.is_image else PackedStorage


def bytes_per_transition(spaces: Spaces, dtype: torch.dtype) -> int:
    """In a full buffer. With images, each episode adds its first observation once or twice."""
    return _storage_class(spaces).bytes_per_transition(spaces, dtype)


class _SavedByStateDict:
    """TorchRL's `dumps` and `loads` go through pickle, which can run code."""

    def dumps(self, path: Path) -> None:
        raise NotImplementedError("Save this buffer through its state_dict.")

    def loads(self, path: Path) -> None:
        raise NotImplementedError("Load this buffer through load_state_dict.")


class RunSampler(_SavedByStateDict, Sampler):
    """Uniform with replacement, within each run and from its own random stream."""

    def __init__(self, runs: Sequence[Run], device: torch.device) -> None:
        super().__init__()
        self.keys = stream_keys(runs, "sampling").to(device)
        self.batches_drawn = torch.zeros_like(self.keys)

    def slots(self, sizes: Tensor, batch_size: int, learns: Tensor) -> Tensor:
        """A batch of slots for each run. Only runs that learn from it use up their draws."""
        slots = integers(self.keys, self.batches_drawn, batch_size, below=sizes)
        self.batches_drawn.add_(learns)
        return slots

    def sample(self, storage: RunStorage, batch_size: int) -> tuple[Any, dict[str, Any]]:
        slots = self.slots(storage.sizes, batch_size, torch.ones_like(self.keys))
        return (storage.ids.unsqueeze(1).expand_as(slots), slots), {}

    def _empty(self) -> None:
        self.batches_drawn.zero_()

    def state_dict(self) -> dict[str, Any]:
        return {"batches_drawn": self.batches_drawn}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.batches_drawn.copy_(state_dict["batches_drawn"])


class RunWriter(_SavedByStateDict, Writer):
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


class RunReplayBuffer(_SavedByStateDict, TensorDictReplayBuffer):
    """`extend` takes, and `sample` gives, TensorDicts shaped `[runs, time]`.

    `buffer[run]` is what one run holds, and `len` counts the transitions of all runs. Training
    calls `draw`, which leaves the sample packed for `storage.unpack`, so that the latter compiles.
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

    def draw(self, learns: Tensor) -> tuple[Tensor, ...]:
        slots = self.sampler.slots(self.storage.sizes, self.batch_size, learns)
        return self.storage.gather(self.storage.ids.unsqueeze(1), slots)

    def run_state(self) -> list[Tensor]:
        return [*self.storage.run_state(), self.sampler.keys, self.sampler.batches_drawn]

    def state_dict(self) -> dict[str, Any]:
        return {"storage": self.storage.state_dict(), "sampler": self.sampler.state_dict()}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.storage.load_state_dict(state_dict["storage"])
        self.sampler.load_state_dict(state_dict["sampler"])
