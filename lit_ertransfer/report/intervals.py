"""Paired statistics on plain arrays. The last axis is the seed."""

import math
from typing import NamedTuple

import numpy as np
from scipy import special

ALPHA = 0.05
POWER = 0.8


class Estimate(NamedTuple):
    """A value and its 95% interval. NaN is absent; infinite ends mean an unbounded interval."""

    value: np.ndarray
    low: np.ndarray
    high: np.ndarray


def _critical_t(seeds: int) -> float:
    return special.stdtrit(seeds - 1, 1 - ALPHA / 2)


def _covariance_of_means(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    seeds = a.shape[-1]
    products = (a - a.mean(-1, keepdims=True)) * (b - b.mean(-1, keepdims=True))
    return products.sum(-1) / (seeds * (seeds - 1) or math.nan)


def mean_interval(differences: np.ndarray) -> Estimate:
    """Student's t interval."""
    mean = differences.mean(-1)
    error = np.sqrt(_covariance_of_means(differences, differences))
    margin = _critical_t(differences.shape[-1]) * error
    return Estimate(mean, mean - margin, mean + margin)


def area_ratio(transfer: np.ndarray, baseline: np.ndarray) -> Estimate:
    """(mean transfer - mean baseline) / mean baseline, with Fieller's interval.

    The interval holds each r for which a t test accepts that the mean of
    transfer - (1 + r) * baseline is zero. It is unbounded if the baseline's mean may be zero.
    """
    base = baseline.mean(-1)
    base = np.where(base > 0, base, np.nan)
    ratio = (transfer - baseline).mean(-1) / base

    # Solved for the distance from the estimate, the quadratic's discriminant cannot cancel.
    residual = transfer - baseline - ratio[..., None] * baseline
    t_squared = _critical_t(baseline.shape[-1]) ** 2
    curvature = base**2 - t_squared * _covariance_of_means(baseline, baseline)
    unbounded = curvature <= 0
    curvature = np.where(unbounded, np.nan, curvature)
    tilt = t_squared * _covariance_of_means(residual, baseline)
    root = np.sqrt(tilt**2 + curvature * t_squared * _covariance_of_means(residual, residual))
    return Estimate(
        ratio,
        np.where(unbounded, -np.inf, ratio - (root + tilt) / curvature),
        np.where(unbounded, np.inf, ratio + (root - tilt) / curvature),
    )


def effect_size(differences: np.ndarray) -> float:
    """The mean in standard deviations, without its sign."""
    if len(differences) < 2:
        return math.nan
    mean, spread = abs(differences.mean()), differences.std(ddof=1)
    if spread == 0:
        return math.inf if mean else 0.0
    return mean / spread


def p_value(differences: np.ndarray) -> float:
    """Two-sided t test of a zero mean. It is below 0.05 when Fieller's interval leaves out 0."""
    seeds = len(differences)
    return 2 * special.stdtr(seeds - 1, -effect_size(differences) * math.sqrt(seeds))


def holm(p_values: np.ndarray) -> np.ndarray:
    """Holm's adjustment, which holds for dependent tests too. NaN is not counted as a test."""
    tests = np.count_nonzero(~np.isnan(p_values))
    order = np.argsort(p_values, kind="stable")[:tests]
    adjusted = np.full(len(p_values), np.nan)
    adjusted[order] = np.maximum.accumulate(p_values[order] * np.arange(tests, 0, -1))
    return np.minimum(adjusted, 1)


def seeds_needed(effect: float, tests: int) -> float:
    """Seeds that detect an effect of this size with 80% power, as one of `tests` t tests."""
    if not effect > 0:
        return math.nan
    critical = special.ndtri(1 - ALPHA / tests / 2)
    # The last term is Guenther's correction for estimating the spread.
    return float(np.ceil(((critical + special.ndtri(POWER)) / effect) ** 2 + critical**2 / 2))
