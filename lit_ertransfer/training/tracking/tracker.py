"""A fit's use of W&B, from before its sources to after its report."""

import os
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import pandas as pd
from lightning import Callback

from lit_ertransfer.config.experiment import Experiment
from lit_ertransfer.report.escaping import file_stem
from lit_ertransfer.training.tracking.connection import connect, wanted_mode
from lit_ertransfer.training.tracking.live import LogLive
from lit_ertransfer.training.tracking.run import TrackedRun


def sweep_suffix() -> str:
    """What sets the default `out` of a sweep's run apart from that of its other runs."""
    run_id = os.environ.get("WANDB_RUN_ID")
    return f"-{file_stem(run_id)}" if run_id and os.environ.get("WANDB_SWEEP_ID") else ""


class Tracker:
    """One W&B run. Inside the `with` block, `logger` and `callbacks` are for the Trainer."""

    def __init__(self, experiment: Experiment, out: Path, run_id: str) -> None:
        self.experiment, self.out, self.run_id = experiment, out, run_id
        self.logger: Any = False
        self.callbacks: list[Callback] = []
        self._run: TrackedRun | None = None

    def __enter__(self) -> "Tracker":
        with ExitStack() as stack:
            if connection := stack.enter_context(connect(self.out, wanted_mode(self.experiment))):
                run_id = connection.defaults.run_id or self.run_id
                run = TrackedRun(connection, self.experiment, run_id, self.out.resolve().name)
                if not run.is_up_to_date and stack.enter_context(run.opened()):
                    self._run, self.logger, self.callbacks = run, run.logger, [LogLive(run)]
                connection.announce(run.url)
            self._stack = stack.pop_all()
        return self

    def log_results(self, curves: pd.DataFrame, comparisons: pd.DataFrame) -> None:
        if self._run:
            self._run.log_results(curves, comparisons, self.out)

    def __exit__(self, kind: Any, error: Any, traceback: Any) -> None:
        self._stack.__exit__(kind, error, traceback)
