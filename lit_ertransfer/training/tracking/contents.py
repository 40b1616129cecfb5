"""Results in the shapes that W&B shows."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from typing import Any

import pandas as pd

from lit_ertransfer.config.experiment import Experiment
from lit_ertransfer.report import metrics
from lit_ertransfer.report.arms import find_arms
from lit_ertransfer.report.runs import grouped
from lit_ertransfer.storage.sources import MANIFEST, WEIGHTS, Source


def mean_scores(curves: pd.DataFrame, clock: str) -> pd.DataFrame:
    """A column for each variant: its mean over seeds, at the points that all of them have.

    As in the report, a run that diverged scores the floor from then on.
    """
    scores = curves.groupby([clock, "variant", "seed"])["score"].mean().astype(float)
    scores = scores.unstack(["variant", "seed"]).sort_index()
    if "status" in curves:
        diverged = curves[curves["status"] == "diverged"]
        scores = scores.fillna(diverged.groupby(["variant", "seed"])["floor"].first())
    variants = scores.columns.unique("variant")
    return pd.DataFrame({name: scores[name].mean(axis=1, skipna=False) for name in variants})


def summary_of(curves: pd.DataFrame, comparisons: pd.DataFrame) -> dict[str, float]:
    """`area_ratio` is the mean over the methods. What has no value is left out."""
    summary = {"diverged": len(curves[curves["status"] == "diverged"].groupby(["variant", "seed"]))}
    for variant, arms in grouped(find_arms(curves), lambda arm: arm.first.variant).items():
        if len(arms) == 1:
            summary[f"mean_score/{variant}"] = arms[0].scores.mean()
            summary[f"final_score/{variant}"] = metrics.final_scores(arms[0]).mean()
    whole = comparisons[comparisons["seeds"] == curves["seed"].nunique()]
    for row in whole.to_dict("records"):
        summary[f"area_ratio/{row['variant']}"] = row["area_ratio"]
        for bound in ("low", "high"):
            summary[f"area_ratio_{bound}/{row['variant']}"] = row[bound]
    summary["area_ratio"] = whole["area_ratio"].astype(float).mean()
    return {name: float(value) for name, value in summary.items() if math.isfinite(value)}


def source_artifacts(experiment: Experiment) -> Iterator[Any]:
    """The files that the fit read, laid out so that a download serves as `source.path`."""
    import wandb

    files = defaultdict[Path, set[Path]](set)
    for transfer, seed in product(experiment.transfers, experiment.seeds):
        for path in (source.path for source in transfer.sources):
            source = Source.find(path, seed)
            files[path] |= {*source.folder.glob(MANIFEST), *source.folder.glob(WEIGHTS)}
            if transfer.loads_buffer:
                dataset = source.dataset_for(transfer.collection, transfer.transitions)
                files[path] |= {*source.folder.glob(f"{dataset.path(path).stem}.*")}
    for path, of_source in files.items():
        name = re.sub(r"[^\w.-]", "-", path.name, flags=re.ASCII)[:128]
        artifact = wandb.Artifact(name, "source")
        for file in sorted(of_source):
            artifact.add_file(str(file), file.relative_to(path).as_posix())
        yield artifact
