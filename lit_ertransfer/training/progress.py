"""Showing how far a batch has come."""

import sys
from typing import Any

from lightning import Callback, LightningModule, Trainer
from tqdm import tqdm

from lit_ertransfer.data.module import data_of


def progress_bar(phase: str, done: float = 0.0) -> tqdm:
    """A bar from 0 to 1. In a log file it is redrawn only now and then."""
    return tqdm(
        desc=phase,
        total=1.0,
        initial=done,
        bar_format="{desc}: {percentage:3.0f}%|{bar:20}| {elapsed}, {remaining} left{postfix}",
        mininterval=0.5 if sys.stderr.isatty() else 30,
        maxinterval=60,
        miniters=0,
        smoothing=0.1,
    )


def share_done(trainer: Trainer) -> float:
    stream = data_of(trainer).stream
    elapsed = stream.agent.clock.elapsed[:, stream.budget.column].cpu()
    return float((elapsed / stream.budget.count).where(stream.going, 1.0).mean())


class ShowProgress(Callback):
    def __init__(self, phase: str) -> None:
        self.phase = phase
        self._bar: tqdm | None = None

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._bar = progress_bar(self.phase, share_done(trainer))
        if data_of(trainer).compiles:
            self._bar.set_postfix_str("compiling")

    def on_train_batch_end(self, trainer: Trainer, pl_module: LightningModule, *_: Any) -> None:
        assert self._bar is not None
        going, score = data_of(trainer).stream.going, trainer.callback_metrics["score"]
        text = f"{int(going.sum())} of {len(going)} runs left, score {score:.1f}"
        self._bar.set_postfix_str(text, refresh=False)
        self._bar.update(share_done(trainer) - self._bar.n)

    def on_train_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._close()

    def on_exception(self, trainer: Trainer, pl_module: LightningModule, _: BaseException) -> None:
        self._close()

    def _close(self) -> None:
        if self._bar is not None:
            self._bar.close()
