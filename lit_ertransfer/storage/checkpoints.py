"""Lightning's checkpoints as archives, in place of pickles."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from lightning.pytorch.plugins.io import CheckpointIO

from lit_ertransfer.storage.archive import read_archive, write_archive


class ArchiveCheckpointIO(CheckpointIO):
    """
    Args:
        check: Sees each checkpoint that is loaded, before any of it is restored.
    """

    def __init__(self, check: Callable[[Path, dict[str, Any]], None] | None = None) -> None:
        self._check = check

    def save_checkpoint(
        self, checkpoint: dict[str, Any], path: str | Path, storage_options: Any = None
    ) -> None:
        write_archive(Path(path), "checkpoint", checkpoint)

    def load_checkpoint(
        self, path: str | Path, map_location: Any = None, weights_only: bool | None = None
    ) -> dict[str, Any]:
        checkpoint = read_archive(Path(path), "checkpoint")
        if self._check is not None:
            self._check(Path(path), checkpoint)
        return checkpoint

    def remove_checkpoint(self, path: str | Path) -> None:
        Path(path).unlink(missing_ok=True)
