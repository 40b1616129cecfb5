"""Gathering a study's batches into one `curves.csv`."""

from collections.abc import Mapping
from pathlib import Path

import pandas as pd

from lit_ertransfer.files import write_text
from lit_ertransfer.report.csv_files import csv_text
from lit_ertransfer.report.curves import (
    MISSING_COLUMNS,
    RUN_COLUMNS,
    read_curves,
    tidy,
    write_curves,
)
from lit_ertransfer.study.plan import Plan
from lit_ertransfer.training.targets import CURVES


def gather(plan: Plan, failures: Mapping[str, str], out: Path) -> pd.DataFrame | None:
    """Write `curves.csv`, and `missing.csv` for failed batches. None if no batch has curves."""
    parts, missing = [], []
    for folder, entries in plan.batches.items():
        runs = pd.DataFrame([entry.trial.label() | entry.varied for entry in entries])
        if folder.name in failures:
            missing.append(runs.assign(cause=failures[folder.name])[MISSING_COLUMNS])
        else:
            parts.append(read_curves([folder / CURVES]).merge(runs, on=RUN_COLUMNS))
    (out / "missing.csv").unlink(missing_ok=True)
    if missing:
        write_text(out / "missing.csv", csv_text(pd.concat(missing)))
    if not parts:
        return None
    # Sorted, so that the file does not show how the runs were packed.
    curves = tidy(pd.concat(parts).sort_values([*RUN_COLUMNS, "step"]))
    write_curves(curves, out / CURVES)
    return curves
