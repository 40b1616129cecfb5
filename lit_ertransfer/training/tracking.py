"""Logging a fit to Weights & Biases."""

from pathlib import Path
from typing import Any

import pandas as pd
from lightning import Callback

from lit_ertransfer.config.experiment import Experiment


def sweep_suffix() -> str:
    """What sets the default `out` of a sweep's run apart from that of its other runs."""
    return ""


class Tracker:
    """One W&B run."""

    def __init__(self, experiment: Experiment, out: Path, run_id: str) -> None:
        self.logger: Any = False
        self.callbacks: list[Callback] = []

    def __enter__(self) -> "Tracker":
        return self

    def log_results(self, curves: pd.DataFrame, comparisons: pd.DataFrame) -> None:
        pass

    def __exit__(self, kind: Any, error: Any, traceback: Any) -> None:
        pass
