"""Taking a folder for one process, and an `out` for one experiment."""

import logging
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from lit_ertransfer.errors import UserError
from lit_ertransfer.files import DRAFT_PREFIX
from lit_ertransfer.storage.records import read_record

log = logging.getLogger(__name__)

_LOCK = ".lock"
_RESULTS = (
    "experiment.json",
    "study.json",
    "config.yaml",
    "curves.csv",
    "curves.png",
    "area_ratios.csv",
    "episodes.csv",
    "provenance.json",
    "agents.safetensors",
    "checkpoint.ckpt",
    "report.html",
)


def earlier_record(out: Path, kind: str) -> dict[str, Any] | None:
    """The record of the experiment or study in `out`. Refuses a folder with others' results."""
    if out.exists() and not out.is_dir():
        raise UserError(f"{out} is a file. Give a folder as --out.")
    # Looked for first, since another process writes its record before any of these.
    taken = [name for name in _RESULTS if (out / name).exists()]
    record = out / f"{kind}.json"
    if record.exists():
        return read_record(record, kind)
    if taken:
        raise UserError(
            f"{out} holds {taken[0]}, which is not from this {kind}. Choose another --out."
        )
    return None


@contextmanager
def exclusive(out: Path, *, wait: bool = False) -> Iterator[None]:
    """The system releases the lock when its process ends, however that happens."""
    out.mkdir(parents=True, exist_ok=True)
    lock = FileLock(out / _LOCK)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        if not wait:
            raise UserError(
                f"Another process is working in {out}. Wait for it, or choose another --out."
            ) from None
        log.info("Waiting for another process that is working in %s.", out)
        lock.acquire()
    try:
        _remove_drafts(out)
        yield
    finally:
        lock.release()


def _remove_drafts(folder: Path) -> None:
    """A writer that was killed leaves its draft. Those under another lock may be in use."""
    for draft in [*folder.glob(f"{DRAFT_PREFIX}*"), *folder.glob(f"*/{DRAFT_PREFIX}*")]:
        if draft.parent == folder or not (draft.parent / _LOCK).exists():
            shutil.rmtree(draft, ignore_errors=True)
