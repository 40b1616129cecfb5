"""Logging while a batch trains."""

import time
from typing import Any

import pandas as pd
import torch
from lightning import Callback, LightningModule, Trainer

from lit_ertransfer.data.module import TransitionDataModule, data_of
from lit_ertransfer.replay.transitions import OWN
from lit_ertransfer.training.evaluation import Evaluate
from lit_ertransfer.training.tracking.run import TrackedRun

# Waiting this many times as long as a report took keeps reports well under 1% of the time.
_WAIT_PER_REPORT = 300
_OBSERVATIONS = 64


class LogLive(Callback):
    """Reports between stretches, by the clock. It only reads, and draws no random number."""

    def __init__(self, run: TrackedRun) -> None:
        self.run = run

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._due, self._evaluated = 0.0, 0
        self._last = time.perf_counter(), _env_steps(data_of(trainer))

    def on_train_batch_end(self, trainer: Trainer, pl_module: LightningModule, *_: Any) -> None:
        if time.perf_counter() >= self._due:
            self._report(trainer)

    def on_train_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._report(trainer)

    def _report(self, trainer: Trainer) -> None:
        data, logger = data_of(trainer), self.run.logger
        now = began, steps = time.perf_counter(), _env_steps(data)
        if steps == self._last[1]:
            return
        with logger.tolerating_faults():
            speed = (steps - self._last[1]) / (began - self._last[0])
            metrics = {"steps_per_second": speed, **_learning(data)}
            if "loss" in trainer.callback_metrics:
                metrics["loss"] = float(trainer.callback_metrics["loss"])
            logger.log_metrics(metrics, trainer.global_step)
            self._log_scores(trainer)
            self.run.save()
        self._last, self._due = now, began + _WAIT_PER_REPORT * (time.perf_counter() - began)

    def _log_scores(self, trainer: Trainer) -> None:
        callbacks = trainer.callbacks  # type: ignore[attr-defined]
        scores = next(each for each in callbacks if isinstance(each, Evaluate)).curves()
        if len(scores) > self._evaluated:
            self._evaluated = len(scores)
            runs = pd.DataFrame(
                [(run.variant, run.seed) for run in data_of(trainer).runs],
                columns=["variant", "seed"],
            )
            self.run.log_scores(scores.join(runs, on="run"))


def _env_steps(data: TransitionDataModule) -> int:
    return int(data.stream.agent.clock.steps.sum())


@torch.no_grad()
def _learning(data: TransitionDataModule) -> dict[str, float]:
    """Epsilon, and each variant's greedy Q value over its buffers and source share of a batch."""
    agent, storage = data.stream.agent, data.buffer.storage
    spread = torch.arange(_OBSERVATIONS, device=data.device)
    slots = spread * storage.sizes.unsqueeze(1) // _OBSERVATIONS
    values = agent(storage.at(slots).observation).amax(-1).mean(-1).cpu()
    next_batch = storage.unpack(*data.buffer.peek(data.batch_size))
    shares = (next_batch.origin != OWN).float().mean(1).cpu()
    metrics = {"epsilon": float(agent.exploration.epsilon(agent.clock.episodes).mean())}
    for variant in dict.fromkeys(run.variant for run in data.runs):
        own = torch.tensor([run.variant == variant for run in data.runs])
        metrics[f"q/{variant}"] = float(values[own].nanmean())
        metrics[f"source_share/{variant}"] = float(shares[own].mean())
    return metrics
