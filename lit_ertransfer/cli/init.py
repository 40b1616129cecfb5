"""`init`: the shipped configs, for those who have no checkout."""

import shutil
from collections.abc import Sequence
from pathlib import Path

from lit_ertransfer.checks import given_folder
from lit_ertransfer.cli.arguments import CommandParser
from lit_ertransfer.files import atomic

_PACKAGE = Path(__file__).parents[1]


def main(arguments: Sequence[str]) -> int:
    description = "Copy the shipped configs into ./conf. Files that are there stay as they are."
    CommandParser("init", description).read(arguments)
    # A wheel has the folder inside the package, and a checkout beside it.
    shipped = _PACKAGE / "conf" if (_PACKAGE / "conf").is_dir() else _PACKAGE.parent / "conf"
    conf = given_folder("the place for configs", "conf")

    copied = 0
    for original in sorted(shipped.rglob("*.yaml")):
        copy = conf / original.relative_to(shipped)
        if not (copy.exists() or copy.is_symlink()):
            with atomic(copy) as draft:
                shutil.copyfile(original, draft)
            copied += 1
        elif not copy.is_file() or copy.read_bytes() != original.read_bytes():
            print(f"Kept your {copy}, which differs from the shipped one.")
    print(f"Copied {copied} files into {conf}. Try:")
    print("  lit-ertransfer fit --config conf/dqv_acrobot_buffer.yaml")
    return 0
