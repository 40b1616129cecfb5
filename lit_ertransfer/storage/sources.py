"""A source on disk: one folder for each seed, with a manifest, weights and datasets."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from torch import Tensor

from lit_ertransfer.errors import UserError
from lit_ertransfer.replay.transitions import Transitions
from lit_ertransfer.runs.spaces import Spaces
from lit_ertransfer.storage.archive import read_archive, write_archive
from lit_ertransfer.storage.formats import damaged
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
        spaces = self.manifest["spaces"]
        self.spaces = Spaces(tuple(spaces["observation_shape"]), spaces["actions"])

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

    def write_dataset(self, transitions: Transitions) -> None:
        content = {**transitions._asdict(), "weights_checksum": self.manifest["weights_checksum"]}
        write_archive(dataset_path(self.folder, len(transitions.action)), "dataset", content)

    def dataset_for(self, count: int | None) -> Path:
        """The smallest dataset with `count` transitions, or with no count, the largest."""
        sizes = self.dataset_sizes()
        enough = sizes[-1:] if count is None else [size for size in sizes if size >= count]
        if not enough:
            raise UserError(
                f"{self.folder} holds {max(sizes, default=0):,} transitions, which is too few. "
                "Lower source.transitions, or give source.env so that more can be collected."
            )
        return dataset_path(self.folder, enough[0])

    def transitions(self, count: int | None = None) -> Transitions:
        """Datasets are stored shuffled, so any part of one is a fair sample."""
        path = self.dataset_for(count)
        content = read_archive(path, "dataset")
        if content["weights_checksum"] != self.manifest["weights_checksum"]:
            raise damaged(path, "dataset", "another agent collected it")
        return Transitions(*(content[field][:count] for field in Transitions._fields))
