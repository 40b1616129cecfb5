"""What is measured on the curves of an arm: one number per seed."""

import math

import numpy as np

from lit_ertransfer.errors import UserError
from lit_ertransfer.report.arms import Arm


def areas(arm: Arm) -> np.ndarray:
    """The mean height of each curve above the floor."""
    if arm.first.floor is None:
        raise UserError(
            f"The lowest possible return of {arm.first.env!r} is unknown, and areas are measured "
            "from it. Give it with `report --floor`, or in the `floor` column of the curves."
        )
    return (arm.scores - arm.first.floor).mean(axis=1)


def initial_scores(arm: Arm) -> np.ndarray:
    return arm.scores[:, 0]


def final_scores(arm: Arm) -> np.ndarray:
    """The mean of the last tenth of the evaluations: single points are too jagged."""
    return arm.scores[:, -max(1, arm.scores.shape[1] // 10) :].mean(axis=1)


def times_to_threshold(arm: Arm, threshold: float) -> tuple[np.ndarray, int]:
    """When each run first scores the threshold, and how many do. The others count as the budget."""
    above = arm.scores >= threshold
    reached = above.any(axis=1)
    points = np.array(arm.first.points, dtype=float)
    return np.where(reached, points[above.argmax(axis=1)], points[-1]), int(reached.sum())


def mean_and_spread(values: np.ndarray) -> tuple[float, float]:
    """Leaves out NaN, which only a diverged run on a task without a floor has."""
    known = values[np.isfinite(values)]
    return (
        known.mean() if len(known) else math.nan,
        known.std(ddof=1) if len(known) > 1 else math.nan,
    )
