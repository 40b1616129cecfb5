"""Logging a study's experiments to Weights & Biases."""

from pathlib import Path

import pandas as pd

from lit_ertransfer.study.description import Study


def log_study(study: Study, curves: pd.DataFrame, out: Path) -> None:
    pass
