"""The stream as Lightning's batches and epochs."""

from collections.abc import Iterator

from lightning import Trainer
from lightning.pytorch.callbacks import ModelCheckpoint
from torch import Tensor

from lit_ertransfer.data.stream import STRETCH_STEPS, Stream

# Stock callbacks such as EarlyStopping act when an epoch ends, so epochs are short.
EPOCH_STRETCHES = 32


class Stretch:
    """One Lightning batch: env steps that are played only as their minibatches are asked for.

    `global_step` counts env steps. A stretch ends early where Lightning waits for a certain one.
    """

    def __init__(self, stream: Stream, trainer: Trainer, compiles: bool) -> None:
        self._stream, self._trainer, self._compiles = stream, trainer, compiles
        self._started = False

    def __iter__(self) -> Iterator[tuple[Tensor, ...]]:
        stream, trainer = self._stream, self._trainer
        if not self._started:
            stream.start(self._compiles)
            self._started = True
        before = stream.steps_played
        intervals = [
            saver._every_n_train_steps
            for saver in trainer.checkpoint_callbacks
            if isinstance(saver, ModelCheckpoint)
        ]
        awaited = [every for every in (trainer.max_steps, *intervals) if every > 0]
        left = [every - trainer.global_step % every for every in awaited]
        yield from stream.play(min([STRETCH_STEPS, *left]))

        progress = trainer.fit_loop.epoch_loop.manual_optimization.optim_step_progress
        for _ in range(stream.steps_played - before):
            progress.increment_ready()
            progress.increment_completed()
        if not stream.going.any():
            trainer.should_stop = True


class StretchLoader:
    """It has a length so that Lightning does not read ahead, and no state of its own."""

    def __init__(self, stretch: Stretch) -> None:
        self._stretch = stretch

    def __len__(self) -> int:
        return EPOCH_STRETCHES

    def __iter__(self) -> Iterator[Stretch]:
        return iter([self._stretch] * EPOCH_STRETCHES)
