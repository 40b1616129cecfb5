"""What a result was computed with."""

import platform
import shutil
import subprocess
from importlib.metadata import version
from pathlib import Path
from typing import Any

from lit_ertransfer.config.experiment import Execution
from lit_ertransfer.data.module import TransitionDataModule

_PACKAGES = ("lit-ertransfer", "torch", "torchrl", "tensordict", "lightning", "gymnasium", "numpy")


def provenance(data: TransitionDataModule, execution: Execution) -> dict[str, Any]:
    return {
        "packages": {name: version(name) for name in _PACKAGES},
        "python": platform.python_version(),
        "platform": platform.platform(),
        "git_commit": _git_commit(),
        "device": str(data.device),
        "threads": execution.threads,
        "compiled": data.compiles,
    }


def _git_commit() -> str | None:
    """The commit of this package's checkout, marked if it has changes. A wheel has none."""
    checkout = Path(__file__).parents[2]
    if not (checkout / ".git").exists() or not shutil.which("git"):
        return None
    command = ["git", "describe", "--always", "--dirty", "--abbrev=40", "--exclude=*"]
    return subprocess.run(command, cwd=checkout, capture_output=True, text=True).stdout.strip()
