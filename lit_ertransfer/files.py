"""Writes that either happen whole or not at all."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

DRAFT_PREFIX = ".draft-"


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a path to write to, which replaces `path` only if the block succeeds."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        # A folder, because safetensors makes a temporary file of its own, with a private mode.
        with TemporaryDirectory(prefix=DRAFT_PREFIX, dir=path.parent) as folder:
            draft = Path(folder, path.name)
            draft.touch()
            usual_mode = draft.stat().st_mode
            yield draft
            draft.chmod(usual_mode)
            with draft.open("r+b") as written:
                os.fsync(written.fileno())
            draft.replace(path)
    except OSError as error:
        if error.errno is None:
            raise OSError(f"{error}: {path}") from error
        raise OSError(error.errno, error.strerror, str(path)) from error


def write_text(path: Path, text: str) -> None:
    with atomic(path) as draft:
        draft.write_text(text, encoding="utf-8", newline="\n")


def safe_name(text: str) -> str:
    """Part of a file's name, from an env's id such as `my_module:Maze/Big-v0`."""
    return re.sub(r"[^A-Za-z0-9_-]+", "_", text)[-80:]
