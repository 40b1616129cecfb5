"""The kinds of stored file, and the version of each that we write."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from lit_ertransfer.errors import UserError

VERSIONS = {
    "agents": 1,
    "checkpoint": 1,
    "dataset": 1,
    "experiment": 1,
    "source": 1,
    "study": 1,
    "weights": 1,
}


def stamp(kind: str) -> dict[str, Any]:
    return {"format": f"lit_ertransfer/{kind}", "version": VERSIONS[kind]}


def damaged(path: Path, cause: object) -> UserError:
    return UserError(
        f"{path} is damaged or not one of our files ({cause}). "
        "Restore it from a copy, or delete it and it will be made again."
    )


def check_stamp(header: Mapping[str, Any], kind: str, path: Path) -> None:
    if header.get("format") != stamp(kind)["format"]:
        raise damaged(path, f"expected the format {stamp(kind)['format']}")
    if str(header.get("version")) != str(VERSIONS[kind]):
        raise UserError(
            f"{path} has format version {header.get('version')}, and this release reads version "
            f"{VERSIONS[kind]}. Upgrade lit_ertransfer."
        )
