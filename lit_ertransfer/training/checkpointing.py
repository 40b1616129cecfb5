"""Saving progress by the clock and on a signal."""

import logging
import signal
import threading
from pathlib import Path
from time import monotonic
from typing import Any

from lightning import LightningModule, Trainer
from lightning.pytorch.callbacks import Checkpoint
from lightning.pytorch.callbacks.early_stopping import EarlyStoppingReason

from lit_ertransfer.data.module import data_of
from lit_ertransfer.errors import Interrupted
from lit_ertransfer.training.resuming import Terms

log = logging.getLogger(__name__)

CHECKPOINT = "checkpoint.ckpt"
# Waiting this many times as long as a save took keeps saving under 2% of the time.
_WAIT_PER_SAVE = 60
_SIGNALS = (signal.SIGINT, signal.SIGTERM)


class KeepProgress(Checkpoint):
    """Saves between stretches, where all state is whole: now and then, on a signal, at the end.

    Args:
        path: Where to save, or None to stop on a signal without saving.
        terms: What a later fit is checked against.
        seconds: The least time between two saves.
    """

    def __init__(self, path: Path | None, terms: Terms, seconds: float) -> None:
        self.path, self.terms, self.seconds = path, terms, seconds
        self.signal: int | None = None
        self._handlers: dict[signal.Signals, Any] = {}
        self._has_saved = self._stopped_early = False

    def on_load_checkpoint(
        self, trainer: Trainer, pl_module: LightningModule, checkpoint: dict[str, Any]
    ) -> None:
        stored = checkpoint["experiment"]
        if stored["callbacks"] == self.terms.trainer.get("callbacks"):
            self._stopped_early = stored["stopped_early"]
        else:
            # Its state would bring back the old patience.
            for stopper in trainer.early_stopping_callbacks:
                checkpoint["callbacks"].pop(stopper.state_key, None)

    def on_fit_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        """Lightning forgets that a fit had ended, and would train on."""
        if self._stopped_early:
            log.info("EarlyStopping ended this fit. Change or remove it to go on.")
        if self._stopped_early or not data_of(trainer).stream.going.any():
            trainer.should_stop = True

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._due = monotonic() + self.seconds
        if threading.current_thread() is threading.main_thread():
            self._handlers = {number: signal.signal(number, self._note) for number in _SIGNALS}
        if trainer.received_sigterm:  # Lightning would exit with status 0
            self.signal = signal.SIGTERM

    def on_train_batch_end(self, trainer: Trainer, pl_module: LightningModule, *_: Any) -> None:
        # Resumed from an epoch's last batch, Lightning skips that epoch's end and miscounts.
        # The next batch, or the end of training, is at most a stretch away.
        if trainer.is_last_batch or trainer.should_stop:
            return
        if self.signal or monotonic() >= self._due:
            self._save(trainer)
            self._stop_if_signalled()

    def on_train_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._stopped_early = bool(data_of(trainer).stream.going.any()) and any(
            stopper.stopping_reason != EarlyStoppingReason.NOT_STOPPED
            for stopper in trainer.early_stopping_callbacks
        )
        self._save(trainer)
        self._restore_handlers()
        self._stop_if_signalled()

    def on_fit_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        """A checkpoint from elsewhere that left nothing to train becomes this folder's too."""
        if not self._has_saved and trainer.ckpt_path and Path(trainer.ckpt_path) != self.path:
            self._save(trainer)

    def on_exception(self, trainer: Trainer, pl_module: LightningModule, _: BaseException) -> None:
        self._restore_handlers()

    def on_save_checkpoint(
        self, trainer: Trainer, pl_module: LightningModule, checkpoint: dict[str, Any]
    ) -> None:
        checkpoint["experiment"] = {
            "identity": self.terms.identity,
            "budget": str(self.terms.budget),
            "elapsed": data_of(trainer).stream.agent.clock.elapsed,
            "callbacks": self.terms.trainer.get("callbacks"),
            "stopped_early": self._stopped_early,
        }

    def _save(self, trainer: Trainer) -> None:
        began = monotonic()
        if self.path is not None:
            trainer.save_checkpoint(self.path, weights_only=False)
        self._has_saved, now = True, monotonic()
        self._due = now + max(self.seconds, _WAIT_PER_SAVE * (now - began))

    def _note(self, number: int, frame: object) -> None:
        self.signal = number

    def _stop_if_signalled(self) -> None:
        if self.signal:
            raise Interrupted(self.signal)

    def _restore_handlers(self) -> None:
        while self._handlers:
            signal.signal(*self._handlers.popitem())
