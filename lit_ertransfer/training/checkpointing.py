"""Saving progress by the clock and on a signal, and checking what a checkpoint belongs to."""

import signal
import threading
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from lightning import LightningModule, Trainer
from lightning.pytorch.callbacks import Checkpoint

from lit_ertransfer.data.module import data_of
from lit_ertransfer.errors import Interrupted, UserError
from lit_ertransfer.runs.duration import Duration
from lit_ertransfer.storage.archive import read_archive

CHECKPOINT = "checkpoint.ckpt"
# Waiting this many times as long as a save took keeps saving under 2% of the time.
_WAIT_PER_SAVE = 60
_SIGNALS = (signal.SIGINT, signal.SIGTERM)


class KeepProgress(Checkpoint):
    """Saves between stretches, where all state is whole: now and then, on a signal, at the end.

    Args:
        path: Where to save, or None to stop on a signal without saving.
        identity: What a later fit must match to go on from here.
        seconds: The least time between two saves.
    """

    def __init__(self, path: Path | None, identity: Mapping[str, Any], seconds: float) -> None:
        self.path, self.identity, self.seconds = path, identity, seconds
        self.signal: int | None = None
        self._handlers: dict[signal.Signals, Any] = {}

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._due = time.monotonic() + self.seconds
        if threading.current_thread() is threading.main_thread():
            self._handlers = {number: signal.signal(number, self._note) for number in _SIGNALS}

    def on_train_batch_end(self, trainer: Trainer, pl_module: LightningModule, *_: Any) -> None:
        if self.signal or time.monotonic() >= self._due:
            self._save(trainer)
        self._stop_if_signalled()

    def on_train_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._save(trainer)
        self._restore_handlers()
        self._stop_if_signalled()

    def on_exception(self, trainer: Trainer, pl_module: LightningModule, _: BaseException) -> None:
        self._restore_handlers()

    def on_save_checkpoint(
        self, trainer: Trainer, pl_module: LightningModule, checkpoint: dict[str, Any]
    ) -> None:
        budget = str(data_of(trainer).budget)
        checkpoint["experiment"] = {"identity": self.identity, "budget": budget}

    def _save(self, trainer: Trainer) -> None:
        began = time.monotonic()
        if self.path is not None:
            trainer.save_checkpoint(self.path, weights_only=False)
        now = time.monotonic()
        self._due = now + max(self.seconds, _WAIT_PER_SAVE * (now - began))

    def _note(self, number: int, frame: object) -> None:
        self.signal = number

    def _stop_if_signalled(self) -> None:
        if self.signal:
            raise Interrupted(self.signal)

    def _restore_handlers(self) -> None:
        while self._handlers:
            signal.signal(*self._handlers.popitem())


def differences(stored: Mapping[str, Any], wanted: Mapping[str, Any]) -> str:
    """The settings in which two identities differ, or nothing if they are equal."""
    names = [name for name in {**stored, **wanted} if stored.get(name) != wanted.get(name)]
    shown = [f"{name} was {stored.get(name)} and is now {wanted.get(name)}" for name in names[:3]]
    return "; ".join(shown) + ("; and more" if len(names) > 3 else "")


def check_budget(place: Path, stored: str, budget: Duration) -> None:
    before = Duration.parse(stored)
    if before.unit != budget.unit or before.count > budget.count:
        raise UserError(
            f"{place} has a budget of {before}, which cannot become {budget}. "
            "Keep or raise the budget, or start anew with another --out."
        )


def check_checkpoint(path: Path, identity: Mapping[str, Any], budget: Duration) -> None:
    stored = read_archive(path, "checkpoint").get("experiment", {})
    if conflict := differences(stored.get("identity", {}), identity):
        raise UserError(
            f"{path} is from another experiment: {conflict}. "
            "Use that experiment's settings, or start anew without it."
        )
    check_budget(path, stored["budget"], budget)
