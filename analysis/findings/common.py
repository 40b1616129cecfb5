"""What the studies' tables and figures share."""

from collections.abc import Iterable, Sequence

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy import stats

from lit_ertransfer.report.arms import Pair, find_arms, find_pairs
from lit_ertransfer.report.intervals import Estimate
from lit_ertransfer.report.thesis import mean_ratio

# A study's Markdown, and its figure.
Finding = tuple[str, Figure]


def pairs_of(curves: pd.DataFrame, baseline: str = "scratch") -> list[Pair]:
    return find_pairs(find_arms(curves), baseline)


def setting(pair: Pair, name: str) -> str | None:
    run = pair.arm.first
    return dict(run.target_settings + run.transfer_settings).get(name)


def pooled(pairs: Sequence[Pair]) -> tuple[Estimate, float]:
    """The mean of the pairs' area ratios with its 95% interval, and its standard error."""
    value, error = mean_ratio(list(pairs))
    margin = stats.t.ppf(0.975, len(pairs[0].arm.seeds) - 1) * error
    return Estimate(value, value - margin, value + margin), error


def text(estimate: Estimate, form: str = "+.2f") -> str:
    value, low, high = (format(float(number), form) for number in estimate)
    return f"{value} [{low}, {high}]"


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "".join(f"| {' | '.join(map(str, line))} |\n" for line in lines)


def panels(count: int, width: float = 3.6) -> tuple[Figure, list[Axes]]:
    figure = Figure(figsize=(width * count, 3), layout="constrained")
    return figure, list(figure.subplots(1, count, squeeze=False)[0])


def draw_estimates(
    axes: Axes, places: Sequence[float], estimates: Sequence[Estimate], **style: object
) -> None:
    values = [estimate.value for estimate in estimates]
    bars = [[e.value - e.low for e in estimates], [e.high - e.value for e in estimates]]
    axes.errorbar(places, values, bars, **{"marker": "o", "markersize": 4, "capsize": 2, **style})
    axes.axhline(0, color="black", linewidth=0.8)
    axes.set_ylabel("Area ratio, with 95% interval")
