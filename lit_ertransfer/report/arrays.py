"""Curves as the arrays that rliable takes."""

from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from lit_ertransfer.errors import UserError, unknown_name
from lit_ertransfer.report import metrics
from lit_ertransfer.report.arms import Arm, direction, find_arms, labelled

Measure = Literal["area", "final", "curve"]
_MEASURES = {
    "area": lambda arm: arm.scores.mean(axis=1),
    "final": metrics.final_scores,
    "curve": lambda arm: arm.scores,
}


class ScoreArrays(NamedTuple):
    """`scores` maps each agent and variant to `[seeds, tasks]`, or `[seeds, tasks, points]`."""

    scores: dict[str, np.ndarray]
    seeds: list[int]
    tasks: list[str]


def score_arrays(
    curves: pd.DataFrame, measure: Measure = "area", normalise: bool = True
) -> ScoreArrays:
    """A task is a source and a target. Runs without a source stand in each of their target's.

    Args:
        measure: The mean of each curve, the mean of its last tenth, or all of its points.
        normalise: Scale scores so that the task's floor is 0 and its threshold 1.
    """
    if measure not in _MEASURES:
        raise unknown_name("measure", measure, _MEASURES)
    arms = find_arms(curves)
    seeds = sorted({seed for arm in arms for seed in arm.seeds})
    tasks = [(arm.first.source, arm.first.env) for arm in arms if not arm.serves_any_source]
    tasks += [("", arm.first.env) for arm in arms if all(env != arm.first.env for _, env in tasks)]
    tasks = list(dict.fromkeys(tasks))
    values = [_scaled(arm, _MEASURES[measure](arm), normalise) for arm in arms]
    if len({each.shape[1:] for each in values}) > 1:
        raise UserError("These curves differ in their number of points. Pass one task's at a time.")
    scores: dict[str, np.ndarray] = {}
    for arm, of_arm in zip(arms, values, strict=True):
        name = labelled(f"{arm.first.agent} {arm.first.variant}", arm.label)
        table = scores.setdefault(
            name, np.full((len(seeds), len(tasks), *of_arm.shape[1:]), np.nan)
        )
        for at, (source, env) in enumerate(tasks):
            if env == arm.first.env and (arm.serves_any_source or source == arm.first.source):
                table[np.searchsorted(seeds, arm.seeds), at] = of_arm
    return ScoreArrays(scores, seeds, [direction(*task) for task in tasks])


def _scaled(arm: Arm, scores: np.ndarray, normalise: bool) -> np.ndarray:
    floor, threshold = arm.first.floor, arm.first.threshold
    if not normalise:
        return scores
    if floor is None or threshold is None or threshold <= floor:
        raise UserError(
            f"{arm.first.env} needs a floor and a threshold above it to be normalised. "
            "Set both, or pass normalise=False."
        )
    return (scores - floor) / (threshold - floor)
