"""A source on disk: one folder for each seed, with a manifest, weights and datasets."""

import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from torch import Tensor

from lit_ertransfer.errors import UserError
from lit_ertransfer.replay.transitions import Transitions
from lit_ertransfer.runs.spaces import Spaces
from lit_ertransfer.storage.archive import read_archive, write_archive
from lit_ertransfer.storage.datasets import read_parts, write_dataset
from lit_ertransfer.storage.encoding import decode
from lit_ertransfer.storage.records import read_record, write_record

MANIFEST = "manifest.json"
WEIGHTS = "weights.safetensors"
GREEDY, REPLAY, IMPORTED = "greedy", "replay", "imported"
# What the manifest says of training, where there was none: for random play and for imports.
UNTRAINED = {
    **dict.fromkeys(("agent", "solved", "score", "threshold", "budget")),
    "cost": {"steps": 0, "episodes": 0},
    "diverged": False,
}
_TO_COLLECT = "source.env and remove source.path, so that they can be collected"
_DATASET = re.compile(r"([a-z]+[0-9.]*)-([1-9][0-9]*)\.safetensors")


def seed_folder(family: Path, seed: int) -> Path:
    return family / f"seed-{seed}"


class Dataset(NamedTuple):
    """Transitions in the order played, named by how they were collected and how many they are."""

    kind: str
    size: int

    @staticmethod
    def kind_for(epsilon: float) -> str:
        return f"epsilon{np.format_float_positional(epsilon, trim='-')}" if epsilon else GREEDY

    @property
    def epsilon(self) -> float:
        return 0 if self.kind == GREEDY else float(self.kind.removeprefix("epsilon"))

    def settings(self) -> str:
        """Those that choose its kind."""
        if self.kind.startswith("epsilon"):
            return f"transfer.collection to epsilon and transfer.epsilon to {self.epsilon}"
        return f"transfer.collection to {self.kind}"

    def path(self, folder: Path) -> Path:
        return folder / f"{self.kind}-{self.size}.safetensors"


class Source:
    """A trained agent of the source task, and the experience that it gathered."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.manifest = read_record(folder / MANIFEST, "source")
        self.spaces = Spaces.from_record(self.manifest["spaces"])

    @classmethod
    def find(cls, path: Path | str, seed: int) -> "Source":
        """`path` is one source, which serves every seed, or a folder with one for each seed."""
        path = Path(path).expanduser()
        for folder in (path, seed_folder(path, seed)):
            if (folder / MANIFEST).is_file():
                return cls(folder)
        raise UserError(
            f"{path} holds no source for seed {seed}. Give a folder that has a {MANIFEST}, "
            f"or one with a seed-{seed} folder in it."
        )

    @classmethod
    def write(
        cls,
        folder: Path,
        manifest: Mapping[str, Any],
        weights: Mapping[str, Tensor] | None = None,
    ) -> None:
        """The manifest comes last, so a source that has one is whole."""
        for stale in [folder / MANIFEST, *folder.glob("*-*.safetensors")]:
            stale.unlink(missing_ok=True)
        checksum = None if weights is None else write_archive(folder / WEIGHTS, "weights", weights)
        write_record(folder / MANIFEST, "source", {**manifest, "weights_checksum": checksum})

    @property
    def has_weights(self) -> bool:
        return self.manifest["weights_checksum"] is not None

    def weights(self) -> dict[str, Tensor]:
        """The networks that learned, by their names in the agent, without a run axis."""
        if not self.has_weights:
            raise UserError(f"{self.folder} holds transitions and no agent. Transfer its buffer.")
        return read_archive(self.folder / WEIGHTS, "weights", self.manifest["weights_checksum"])

    def datasets(self) -> list[Dataset]:
        names = (_DATASET.fullmatch(path.name) for path in self.folder.iterdir())
        return sorted(Dataset(name[1], int(name[2])) for name in names if name)

    def usual_kind(self) -> str:
        kinds = {dataset.kind for dataset in self.datasets()}
        return kinds.pop() if len(kinds) == 1 else GREEDY

    def dataset_for(self, kind: str | None = None, size: int | None = None) -> Dataset:
        """The smallest of this kind with `size` transitions, or with no size, the largest.

        Nobody knows how an imported dataset was collected, so it stands for any kind.
        """
        usual, held = self.usual_kind(), self.datasets()
        kind = usual if kind is None or usual == IMPORTED else kind
        alike = [dataset for dataset in held if dataset.kind == kind]
        enough = alike[-1:] if size is None else [each for each in alike if each.size >= size]
        if not alike:
            kinds = ", ".join(dict.fromkeys(dataset.kind for dataset in held)) or "none"
            remedy = f"Set {held[0].settings()}, or give" if held else "Give"
            raise UserError(
                f"{self.folder} holds no {kind} transitions (it has {kinds}). "
                f"{remedy} {_TO_COLLECT}."
            )
        if not enough:
            raise UserError(
                f"{self.folder} holds {alike[-1].size:,} transitions, which is too few. "
                f"Set source.transitions to {alike[-1].size}, or give {_TO_COLLECT}."
            )
        return enough[0]

    def check_holds(self, kind: str, size: int | None) -> None:
        """A larger dataset may not stand in: one nearer in size could be added, and replace it.

        An imported source never gains another.
        """
        found = self.dataset_for(kind, size)
        if size not in (None, found.size) and found.kind != IMPORTED:
            sizes = " or ".join(str(each.size) for each in self.datasets() if each.kind == kind)
            raise UserError(
                f"{self.folder} holds no {kind} dataset of {size:,} transitions. "
                f"Set source.transitions to {sizes}; transfer.amount takes a part of them."
            )

    def write_dataset(self, dataset: Dataset, parts: Iterable[Transitions]) -> None:
        """Store the first transitions of `parts`, which are each `[time]`, as they come."""
        path, checksum = dataset.path(self.folder), self.manifest["weights_checksum"]
        write_dataset(path, parts, dataset.size, self.spaces, checksum)

    def read(self, dataset: Dataset) -> Iterator[Transitions]:
        """In pieces of bounded size."""
        return (piece for part in self._parts(dataset) for piece in decode(part, self.spaces))

    def check_dataset(self, dataset: Dataset) -> None:
        for _ in self._parts(dataset):
            pass

    def _parts(self, dataset: Dataset) -> Iterator[dict[str, Any]]:
        path = dataset.path(self.folder)
        return read_parts(path, dataset.size, self.manifest["weights_checksum"])
