"""What a result was computed with."""

import logging
import platform
import shutil
import subprocess
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import torch
from lightning import Callback, LightningModule, Trainer

from lit_ertransfer.data.module import data_of
from lit_ertransfer.training.devices import device_name

log = logging.getLogger(__name__)

_PACKAGES = ("lit-ertransfer", "torch", "torchrl", "tensordict", "lightning", "gymnasium", "numpy")


class Provenance(Callback):
    """Travels in the checkpoint, so that it names what trained and not what ran last."""

    def __init__(self) -> None:
        self._history: list[dict[str, Any]] = []

    def record(self) -> dict[str, Any]:
        """The latest set-up that trained, with any others under `earlier`."""
        *earlier, latest = self._history
        return {**latest, "earlier": earlier} if earlier else latest

    def on_fit_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._history = self._history or [_set_up(trainer)]

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        before, now = self._history[-1], _set_up(trainer)
        if changed := [name for name in now if now[name] != before.get(name)]:
            described = {"device": f"device (from {before.get('device')} to {now['device']})"}
            log.warning(
                "Changed since the checkpoint: %s. The curves may differ from those of an "
                "undisturbed fit.",
                ", ".join(described.get(name, name) for name in changed),
            )
            self._history.append(now)

    def state_dict(self) -> dict[str, Any]:
        return {"history": self._history}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self._history = state_dict["history"]


def _set_up(trainer: Trainer) -> dict[str, Any]:
    data = data_of(trainer)
    return {
        **_software(),
        "device": device_name(data.device),
        "threads": torch.get_num_threads(),
        "compiled": data.compiles,
    }


@cache
def _software() -> dict[str, Any]:
    return {
        "packages": {name: version(name) for name in _PACKAGES},
        "python": platform.python_version(),
        "platform": platform.platform(),
        "git_commit": _git_commit(),
    }


def _git_commit() -> str | None:
    """The commit of this package's checkout, marked if it has changes. A wheel has none."""
    checkout = Path(__file__).parents[2]
    if not (checkout / ".git").exists() or not shutil.which("git"):
        return None
    command = ["git", "describe", "--always", "--dirty", "--abbrev=40", "--exclude=*"]
    described = subprocess.run(command, cwd=checkout, capture_output=True, text=True)
    return described.stdout.strip() or None
