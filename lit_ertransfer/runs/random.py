"""Random streams that depend on a run's seed and their purpose, and on nothing else.

A stream is SplitMix64 (Steele, Lea and Flood, 2014). Any draw can be computed from the stream's
key and its position, so a counter is all the state there is, and it compiles with the step.
"""

from collections.abc import Sequence
from hashlib import blake2b

import torch
from torch import Tensor

from lit_ertransfer.runs.run import Run

# SplitMix64's constants, as signed integers.
_INCREMENT = 0x9E3779B97F4A7C15 - 2**64
_MIXERS = ((30, 0xBF58476D1CE4E5B9 - 2**64), (27, 0x94D049BB133111EB - 2**64))
_BITS = 31


def stream_keys(runs: Sequence[Run], purpose: str) -> Tensor:
    """One key per run."""
    names = (f"{run.role}/{run.seed}/{purpose}".encode() for run in runs)
    digests = (blake2b(name, digest_size=8).digest() for name in names)
    return torch.tensor([int.from_bytes(digest, "little", signed=True) for digest in digests])


def copy_keys(runs: Sequence[Run], purpose: str, copies: int) -> Tensor:
    """`[runs, copies]`, for several envs of each run."""
    return torch.stack([stream_keys(runs, f"{purpose}/{copy}") for copy in range(copies)], -1)


def _draw(keys: Tensor, position: Tensor, count: int) -> Tensor:
    """The top bits of the `position`-th block of `count` draws: `[*keys.shape, count]`."""
    index = (position * count).unsqueeze(-1) + torch.arange(1, count + 1, device=keys.device)
    state = keys.unsqueeze(-1) + index * _INCREMENT
    for shift, multiplier in _MIXERS:
        # The masks undo the sign extension of `>>`.
        state = (state ^ ((state >> shift) & (2 ** (64 - shift) - 1))) * multiplier
    # SplitMix64's last step changes only bits below those that we keep.
    return (state >> (64 - _BITS)) & (2**_BITS - 1)


def uniform(keys: Tensor, position: Tensor, count: int, dtype: torch.dtype) -> Tensor:
    """Numbers in [0, 1), with 24 bits so that every float type gets the same ones."""
    return (_draw(keys, position, count) >> (_BITS - 24)).to(dtype) * 2.0**-24


def integers(keys: Tensor, position: Tensor, count: int, below: Tensor) -> Tensor:
    """Whole numbers in [0, below), with one bound for each key."""
    return (_draw(keys, position, count) * below.unsqueeze(-1)) >> _BITS


def permutation(key: Tensor, length: int) -> Tensor:
    return _draw(key, torch.zeros_like(key), length).argsort(stable=True)
