"""Taking an `out` folder for one process and one experiment."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from lit_ertransfer.errors import UserError
from lit_ertransfer.storage.records import read_record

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
    record = out / f"{kind}.json"
    if record.exists():
        return read_record(record, kind)
    if taken := [name for name in _RESULTS if (out / name).exists()]:
        raise UserError(
            f"{out} holds {taken[0]}, which is not from this {kind}. Choose another --out."
        )
    return None


@contextmanager
def exclusive(out: Path, *, wait: bool = False) -> Iterator[None]:
    out.mkdir(parents=True, exist_ok=True)
    lock = FileLock(out / ".lock")
    try:
        lock.acquire(blocking=wait)
    except Timeout:
        raise UserError(
            f"Another process is working in {out}. Wait for it, or choose another --out."
        ) from None
    try:
        # A writer that was killed leaves its draft behind.
        for draft in out.glob(".draft-*"):
            draft.unlink()
        yield
    finally:
        lock.release()
