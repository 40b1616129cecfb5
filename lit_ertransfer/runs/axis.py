"""Working on some of the runs of a batch.

Every parameter and buffer of our modules has the runs as its first axis. These helpers change
what such tensors hold while they stay the same objects, so modules, the optimiser and compiled
functions need not know.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from torch import Tensor, nn


def run_state(*modules: nn.Module) -> list[Tensor]:
    """The modules' parameters and buffers, each once."""
    together = nn.ModuleList(modules)
    return [*together.parameters(), *together.buffers()]


def select_runs(state: Sequence[Tensor], index: Tensor) -> None:
    for tensor in state:
        tensor.data = tensor.data.index_select(0, index)


@contextmanager
def only_runs(state: Sequence[Tensor], index: Tensor, *, keep_changes: bool) -> Iterator[None]:
    """Inside the block, `state` holds only the runs in `index`."""
    whole = [tensor.data for tensor in state]
    select_runs(state, index)
    try:
        yield
    finally:
        for tensor, all_runs in zip(state, whole, strict=True):
            if keep_changes:
                all_runs.index_copy_(0, index, tensor.data)
            tensor.data = all_runs


def finite_runs(state: Sequence[Tensor]) -> Tensor:
    """Which runs hold no NaN or infinity."""
    return sum(tensor.detach().flatten(1).sum(1) for tensor in state).isfinite()  # type: ignore[union-attr]
