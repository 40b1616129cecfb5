"""A source on disk: one folder for each seed, with a manifest, weights and datasets."""

from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from torch import Tensor

from lit_ertransfer.errors import UserError
from lit_ertransfer.replay.transitions import Transitions
from lit_ertransfer.runs.spaces import Spaces
from lit_ertransfer.storage.archive import read_archive, write_archive
from lit_ertransfer.storage.datasets import first_transitions, read_parts, write_dataset
from lit_ertransfer.storage.records import read_record, write_record

MANIFEST = "manifest.json"
WEIGHTS = "weights.safetensors"


def seed_folder(family: Path, seed: int) -> Path:
    return family / f"seed-{seed}"


def dataset_path(folder: Path, transitions: int) -> Path:
    return folder / f"greedy-{transitions}.safetensors"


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
        cls, folder: Path, manifest: Mapping[str, Any], weights: Mapping[str, Tensor]
    ) -> None:
        """The manifest comes last, so a source that has one is whole."""
        for stale in [folder / MANIFEST, *folder.glob("greedy-*.safetensors")]:
            stale.unlink(missing_ok=True)
        checksum = write_archive(folder / WEIGHTS, "weights", weights)
        write_record(folder / MANIFEST, "source", {**manifest, "weights_checksum": checksum})

    def weights(self) -> dict[str, Tensor]:
        """The networks that learned, by their names in the agent, without a run axis."""
        return read_archive(self.folder / WEIGHTS, "weights", self.manifest["weights_checksum"])

    def dataset_sizes(self) -> list[int]:
        counts = (path.stem.removeprefix("greedy-") for path in self.folder.glob("greedy-*"))
        return sorted(int(count) for count in counts if count.isdecimal())

    def write_dataset(self, parts: Iterable[Transitions], count: int) -> None:
        """Store the first `count` transitions of `parts`, which are each `[time]`, as they come."""
        path = dataset_path(self.folder, count)
        write_dataset(path, parts, count, self.spaces, self.manifest["weights_checksum"])

    def dataset_for(self, count: int | None) -> Path:
        """The smallest dataset with `count` transitions, or with no count, the largest."""
        return dataset_path(self.folder, self._size_for(count))

    def dataset(self, count: int | None = None) -> Iterator[Transitions]:
        """The first `count` transitions of `dataset_for(count)`, in pieces of bounded size."""
        size = self._size_for(count)
        return first_transitions(self._parts(size), size if count is None else count, self.spaces)

    def check_dataset(self, count: int | None = None) -> None:
        """Verify every part of `dataset_for(count)`."""
        for _ in self._parts(self._size_for(count)):
            pass

    def _size_for(self, count: int | None) -> int:
        sizes = self.dataset_sizes()
        enough = sizes[-1:] if count is None else [size for size in sizes if size >= count]
        if not enough:
            raise UserError(
                f"{self.folder} holds {max(sizes, default=0):,} transitions, which is too few. "
                "Lower source.transitions, or give source.env so that more can be collected."
            )
        return enough[0]

    def _parts(self, size: int) -> Iterator[dict[str, Any]]:
        return read_parts(dataset_path(self.folder, size), size, self.manifest["weights_checksum"])
