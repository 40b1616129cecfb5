"""Measures how often the area ratio's interval holds the truth, on real curves."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from lit_ertransfer.errors import UserError
from lit_ertransfer.report import intervals, metrics
from lit_ertransfer.report.arms import direction, find_arms, find_pairs, labelled
from lit_ertransfer.report.tables import Entry, Table

POOLED = "all"
MOST_DRAWS = 10_000_000
"""The limit on resamples times seeds, which are held in memory at once."""


def interval_coverage(
    curves: pd.DataFrame, sizes: Sequence[int] = (5, 30), resamples: int = 10_000, seed: int = 0
) -> pd.DataFrame:
    """A row per comparison and size, then one per size with the mean over comparisons.

    Each comparison's seeds stand for the population, and their ratio for the truth. Studies of
    each size are drawn from them with replacement. A study whose interval is unbounded or absent
    claims nothing, so it counts as covered; `unbounded` is the share of those.
    """
    if min(sizes) < 2 or resamples < 1 or max(sizes) * resamples > MOST_DRAWS:
        raise UserError(
            "Ask for at least 2 seeds and 1 resample, "
            f"and for at most {MOST_DRAWS:,} seeds times resamples."
        )
    random = np.random.default_rng(seed)
    rows = []
    for pair in find_pairs(find_arms(curves)):
        transfer, baseline = metrics.areas(pair.arm), metrics.areas(pair.baseline)
        truth = intervals.area_ratio(transfer, baseline).value
        if len(transfer) < 2 or np.isnan(truth):
            continue
        run = pair.arm.first
        for size in sorted(set(sizes)):
            drawn = random.integers(len(transfer), size=(resamples, size))
            _, low, high = intervals.area_ratio(transfer[drawn], baseline[drawn])
            rows.append(
                {
                    "task": labelled(direction(pair.source, run.env), pair.label),
                    "agent": run.agent,
                    "variant": run.variant,
                    "seeds": size,
                    "coverage": 1 - np.mean((truth < low) | (truth > high)),
                    "unbounded": np.mean(~np.isfinite(low)),
                }
            )
    if not rows:
        raise UserError("Nothing to resample. Give scratch and transfer runs with several seeds.")
    cells = pd.DataFrame(rows)
    pooled = cells.groupby("seeds", as_index=False)[["coverage", "unbounded"]].mean()
    pooled = pooled.assign(task=POOLED, agent=POOLED, variant=POOLED)
    return pd.concat([cells, pooled], ignore_index=True)


def coverage_table(coverage: pd.DataFrame) -> Table:
    def entry(covered: float, unbounded: float) -> Entry:
        return Entry(
            f"{covered:.1%}", (f"{unbounded:.1%} unbounded",) if unbounded else (), covered
        )

    rows = [
        [*map(Entry, names), *map(entry, sizes["coverage"], sizes["unbounded"])]
        for names, sizes in coverage.groupby(["task", "agent", "variant"], sort=False)
    ]
    names = ["Task", "Agent", "Variant", *(f"{size} seeds" for size in coverage["seeds"].unique())]
    caption = "Share of resampled studies whose 95% interval holds the area ratio of all the seeds."
    return Table("coverage", "Coverage", caption, [("", n) for n in names], rows, name_columns=3)
