"""The kinds of stored file, and the version of each that we write."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from lit_ertransfer.errors import UserError
from lit_ertransfer.versions import check_format

VERSIONS = {
    "agents": 1,
    "batch": 1,
    "checkpoint": 1,
    "dataset": 1,
    "experiment": 1,
    "source": 1,
    "study": 1,
    "weights": 1,
}
_REMEDIES = {
    "agents": "run its fit again",
    "batch": "delete it: the batch goes on from its checkpoint",
    "checkpoint": "train from the start: drop --ckpt_path if that names it, and else delete it",
    "dataset": "delete it and its dataset's other files: a cached source collects them again",
    "experiment": "choose another --out",
    "source": "delete it: a cached source is trained again",
    "study": "choose another --out",
    "weights": "delete it: a cached source is trained again",
}


def stamp(kind: str) -> dict[str, Any]:
    return {"format": f"lit_ertransfer/{kind}", "version": VERSIONS[kind]}


def damaged(path: Path, kind: str, cause: object) -> UserError:
    return UserError(
        f"{path} is damaged or not one of our files ({cause}). "
        f"Restore it from a copy, or {_REMEDIES[kind]}."
    )


def check_stamp(header: Mapping[str, Any], kind: str, path: Path) -> None:
    found = header.get("format")
    for other in VERSIONS.keys() - {kind}:
        if found == stamp(other)["format"]:
            raise UserError(f"{path} has the format {other}, not {kind}. Check the path.")
    if found != stamp(kind)["format"]:
        raise damaged(path, kind, f"expected the format {stamp(kind)['format']}")
    version = str(header.get("version"))
    if not re.fullmatch(r"[1-9][0-9]{0,8}", version):
        raise damaged(path, kind, "it has no format version")
    check_format(path, int(version), VERSIONS[kind])
