"""One row of metrics, intervals and a verdict for each arm against its baseline."""

import math
from typing import Any

import numpy as np
import pandas as pd

from lit_ertransfer.report import intervals, metrics
from lit_ertransfer.report.arms import Pair

HELPS, HURTS, UNRESOLVED = "helps", "hurts", "not resolved"
NO_AREA = "no ratio, because the baseline has no area above the floor"
ONE_SEED = "no interval, because one seed shows no spread"
UNBOUNDED = "unbounded interval, because the baseline's area cannot be told from zero"

COMPARISON_COLUMNS = [
    *["env", "source", "agent", "variant", "seeds", "area_ratio", "low", "high"],
    *["verdict", "p_value", "p_holm", "seeds_needed"],
    *["jumpstart", "jumpstart_low", "jumpstart_high"],
    *["time_saved", "time_saved_low", "time_saved_high", "reached", "baseline_reached"],
    *["asymptotic_gain", "asymptotic_gain_low", "asymptotic_gain_high"],
    *["area", "baseline_area", "diverged", "baseline_diverged", "source_steps", "unsolved_sources"],
    *["extra_updates", "baseline_extra_updates"],
    *["baseline", "budget", "clock", "floor", "threshold", "status"],
    *["setup", "transfer_setup", "label", "note"],
]


def compare(pairs: list[Pair]) -> pd.DataFrame:
    """A row per pair, in their order. Varied settings are the last columns."""
    rows = [_identity(pair) | _area_ratio(pair) | _criteria(pair) for pair in pairs]
    p_values = np.array([row["p_value"] for row in rows], dtype=float)
    tests = max(1, int(np.count_nonzero(~np.isnan(p_values))))
    for row, pair, p_holm in zip(rows, pairs, intervals.holm(p_values), strict=True):
        row["p_holm"] = p_holm
        if p_holm < intervals.ALPHA and not row["note"]:
            row["verdict"] = HELPS if row["area_ratio"] > 0 else HURTS
        else:
            row["verdict"] = UNRESOLVED
            if row["note"] != NO_AREA:
                row["seeds_needed"] = _seeds_needed(pair, tests)
    settings = sorted({name for row in rows for name in row if "." in name})
    return pd.DataFrame(rows, columns=[*COMPARISON_COLUMNS, *settings])


def _identity(pair: Pair) -> dict[str, Any]:
    run, runs = pair.arm.first, pair.arm.runs
    costs = [run.source_steps for run in runs if run.source_steps is not None]
    return {
        **dict(run.target_settings + run.transfer_settings),
        **{
            name: getattr(run, name)
            for name in ("env", "agent", "variant", "clock", "floor", "setup", "transfer_setup")
        },
        "source": pair.source,
        "seeds": len(runs),
        "baseline": pair.baseline.first.variant,
        "budget": run.points[-1],
        "status": "stopped" if run.stopped else "complete",
        "label": pair.label,
        "diverged": sum(run.status == "diverged" for run in runs),
        "baseline_diverged": sum(run.status == "diverged" for run in pair.baseline.runs),
        "source_steps": np.mean(costs) if costs else math.nan,
        "extra_updates": np.mean([run.extra_updates for run in runs]),
        "baseline_extra_updates": np.mean([run.extra_updates for run in pair.baseline.runs]),
        "unsolved_sources": sum(run.source_solved is False for run in runs),
    }


def _area_ratio(pair: Pair) -> dict[str, Any]:
    transfer, baseline = metrics.areas(pair.arm), metrics.areas(pair.baseline)
    ratio, low, high = map(float, intervals.area_ratio(transfer, baseline))
    note = ""
    if math.isnan(ratio):
        note = NO_AREA
    elif len(transfer) == 1:
        note = ONE_SEED
    elif math.isinf(low):
        note, low, high = UNBOUNDED, math.nan, math.nan
    return {
        "area_ratio": ratio,
        "low": low,
        "high": high,
        "p_value": math.nan if note == NO_AREA else intervals.p_value(transfer - baseline),
        "area": transfer.mean(),
        "baseline_area": baseline.mean(),
        "note": note,
    }


def _criteria(pair: Pair) -> dict[str, Any]:
    """Lazaric's three criteria, each signed so that positive means better than the baseline."""
    arm, baseline = pair.arm, pair.baseline
    gains = {
        "jumpstart": metrics.initial_scores(arm) - metrics.initial_scores(baseline),
        "asymptotic_gain": metrics.final_scores(arm) - metrics.final_scores(baseline),
    }
    row: dict[str, Any] = {}
    if (threshold := arm.first.threshold) is not None:
        times, reached = metrics.times_to_threshold(arm, threshold)
        baseline_times, baseline_reached = metrics.times_to_threshold(baseline, threshold)
        row = {"threshold": threshold, "reached": reached, "baseline_reached": baseline_reached}
        if reached or baseline_reached:
            gains["time_saved"] = baseline_times - times
    for name, differences in gains.items():
        value, low, high = map(float, intervals.mean_interval(differences))
        row |= {name: value, f"{name}_low": low, f"{name}_high": high}
    return row


def _seeds_needed(pair: Pair, tests: int) -> float:
    transfer, baseline = metrics.areas(pair.arm), metrics.areas(pair.baseline)
    for_the_sign = intervals.seeds_needed(intervals.effect_size(transfer - baseline), tests)
    for_bounds = intervals.seeds_needed(intervals.effect_size(baseline), tests=1)
    return float(np.max([for_the_sign, for_bounds, len(transfer) + 1]))
