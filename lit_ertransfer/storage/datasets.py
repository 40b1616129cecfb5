"""A dataset on disk, written and read in parts of bounded size.

The dataset's own file holds the last transitions and lists the parts before them. It is written
last, so a dataset whose file exists is whole.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from lit_ertransfer.errors import UserError
from lit_ertransfer.replay.buffer import bytes_per_transition
from lit_ertransfer.replay.transitions import Transitions
from lit_ertransfer.runs.spaces import Spaces
from lit_ertransfer.storage.archive import read_archive, write_archive
from lit_ertransfer.storage.encoding import encode
from lit_ertransfer.storage.formats import damaged

PART_BYTES = 32 * 2**20


def part_path(path: Path, number: int | str) -> Path:
    return path.with_suffix(f".part-{number}{path.suffix}")


def write_dataset(
    path: Path, pieces: Iterable[Transitions], count: int, spaces: Spaces, weights_checksum: str
) -> None:
    """Store the first `count` transitions, and ask for no piece beyond them."""
    for stale in [path, *path.parent.glob(part_path(path, "*").name)]:
        stale.unlink(missing_ok=True)
    part_length = max(1, PART_BYTES // bytes_per_transition(spaces, torch.float32))
    parts: list[dict[str, Any]] = []
    encoded: list[dict[str, Tensor]] = []
    taken, latest = 0, None
    for piece in pieces:
        while len(piece.action):
            room = min(part_length - taken % part_length, count - taken)
            fitting, piece = piece.at(slice(room)), piece.at(slice(room, None))
            encoded.append(encode(fitting, spaces, latest))
            taken, latest = taken + len(fitting.action), fitting.next_observation[-1].clone()
            if taken == count:
                listed = {"parts": parts} if parts else {}
                content = {**_joined(encoded), "weights_checksum": weights_checksum, **listed}
                write_archive(path, "dataset", content)
                return
            if taken % part_length == 0:
                checksum = write_archive(part_path(path, len(parts)), "dataset", _joined(encoded))
                parts.append({"transitions": part_length, "checksum": checksum})
                encoded, latest = [], None
    raise ValueError(f"The pieces hold {taken:,} transitions, and {path} needs {count:,}.")


def _joined(encoded: Sequence[Mapping[str, Tensor]]) -> dict[str, Tensor]:
    return {name: torch.cat([piece[name] for piece in encoded]) for name in encoded[0]}


def read_parts(path: Path, size: int, weights_checksum: str) -> Iterator[dict[str, Any]]:
    """Each part of a dataset of `size` transitions in turn, checked but not decoded."""
    last = read_archive(path, "dataset")
    if last.get("weights_checksum") != weights_checksum:
        raise damaged(path, "dataset", "another agent collected it")
    parts = last.get("parts", [])
    held = len(last["action"]) + sum(part["transitions"] for part in parts)
    if held != size:
        raise damaged(path, "dataset", f"it holds {held:,} transitions")
    for number, part in enumerate(parts):
        file = part_path(path, number)
        if not file.is_file():
            raise UserError(
                f"{file} is missing. Restore it from a copy, or delete {path.name}: "
                "a cached source collects it again."
            )
        yield read_archive(file, "dataset", part["checksum"])
    yield last
