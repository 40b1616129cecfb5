"""The coverage plot: where the transitions lie, which actions they take, and their returns."""

import textwrap
from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator, PercentFormatter

from lit_ertransfer.exchange.survey import Survey
from lit_ertransfer.report.figures import styled

_MOST_PAIRS, _BINS = 4, 48
_AS_PERCENT = FuncFormatter(lambda share, _: f"{100 * share:g}%")


def draw_coverage(surveys: Mapping[str, Survey]) -> Figure:
    """A row for each survey. Those with the same spaces share their axes."""
    columns = 2 + max(len(_pairs(survey)) for survey in surveys.values())
    with styled():
        figure = Figure(figsize=(2.9 * columns, 2.6 * len(surveys)), layout="constrained")
        strips = figure.subfigures(len(surveys), 1, squeeze=False)[:, 0]
        for strip, (name, survey) in zip(strips, surveys.items(), strict=True):
            title = textwrap.shorten(name, 30 * columns, placeholder=" ...")
            strip.suptitle(f"{title} ({survey.size:,} transitions)", fontweight="bold")
            alike = [each for each in surveys.values() if each.spaces == survey.spaces]
            *states, actions, returns = strip.subplots(1, 2 + len(_pairs(survey)))
            for axes, pair in zip(states, _pairs(survey), strict=True):
                if survey.spaces.is_image:
                    _draw_pixels(axes, survey)
                else:
                    _draw_features(axes, survey, alike, pair)
            _draw_actions(actions, survey)
            _draw_returns(returns, survey, alike)
    return figure


def _pairs(survey: Survey) -> list[list[int]]:
    features = range(1 if survey.spaces.is_image else survey.sample.shape[1])
    return [list(features[at : at + 2]) for at in features[: 2 * _MOST_PAIRS : 2]]


def _edges(values: Sequence[np.ndarray], bins: int) -> np.ndarray:
    pooled = np.concatenate(values).astype(float)
    return np.histogram_bin_edges(pooled[np.isfinite(pooled)], bins)


def _draw_features(axes: Axes, survey: Survey, alike: Sequence[Survey], pair: list[int]) -> None:
    edges = [_edges([each.sample[:, at] for each in alike], _BINS) for at in pair]
    shares = np.histogramdd(survey.sample[:, pair], edges)[0] / len(survey.sample)
    if len(pair) == 1:
        axes.stairs(shares, edges[0], fill=True)
        axes.set(xlabel=f"Feature {pair[0]}", ylabel="Share")
        return
    norm = LogNorm(1e-5, 1)
    mesh = axes.pcolormesh(*edges, np.ma.masked_equal(shares.T, 0), norm=norm, cmap="viridis_r")
    axes.set(xlabel=f"Feature {pair[0]}", ylabel=f"Feature {pair[1]}")
    if pair == [each for each in _pairs(survey) if len(each) == 2][-1]:
        axes.figure.colorbar(mesh, ax=axes, label="Share", format=_AS_PERCENT)


def _draw_pixels(axes: Axes, survey: Survey) -> None:
    spread = np.ma.masked_equal(survey.sample.std(0).mean(0), 0)
    picture = axes.imshow(spread, cmap="viridis_r", vmin=0)
    axes.set(xticks=[], yticks=[], xlabel="White pixels never change")
    axes.figure.colorbar(picture, ax=axes, label="SD of a pixel")


def _draw_actions(axes: Axes, survey: Survey) -> None:
    spaces = survey.spaces
    numbers = spaces.first_action + np.arange(spaces.actions)
    axes.bar(numbers, survey.actions / survey.size)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    if spaces.action_names:
        axes.set_xticks(numbers, spaces.action_names, rotation=90, fontsize=7)
    axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    axes.set(xlabel="Action", ylim=(0, 1))


def _draw_returns(axes: Axes, survey: Survey, alike: Sequence[Survey]) -> None:
    if not survey.returns:
        axes.text(0.5, 0.5, "No whole episode", ha="center")
        axes.set_axis_off()
        return
    axes.hist(survey.returns, _edges([np.array(each.returns) for each in alike], 20).tolist())
    axes.yaxis.set_major_locator(MaxNLocator(integer=True))
    axes.set(xlabel="Return", ylabel="Whole episodes")
