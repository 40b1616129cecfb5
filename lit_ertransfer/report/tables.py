"""The report's tables, free of any output format."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import pandas as pd

from lit_ertransfer.report import metrics, wording
from lit_ertransfer.report.arms import (
    AGENT_ORDER,
    VARIANT_ORDER,
    Arm,
    direction,
    family,
    label_order,
    labelled,
    rank,
    task_order,
)
from lit_ertransfer.report.comparisons import UNBOUNDED, UNRESOLVED
from lit_ertransfer.report.runs import grouped

MOST_COLUMNS = 8
Comparison = dict[str, Any]


class Entry(NamedTuple):
    text: str = ""
    details: tuple[str, ...] = ()
    """Smaller lines under the text."""
    value: float | None = None
    """What CSV holds in place of the text."""
    verdict: str = ""
    """Set only where the comparison is resolved."""


@dataclass(frozen=True)
class Table:
    kind: str
    title: str
    caption: str
    columns: list[tuple[str, str]]
    """The group above each column, which may be '', and its name."""
    rows: list[list[Entry]]
    name_columns: int = 1
    """How many of the first columns hold names, not results."""


def make_tables(arms: list[Arm], comparisons: pd.DataFrame) -> list[Table]:
    rows = comparisons.to_dict("records")
    tables = [
        table
        for kind in _MEASURES
        for task, of_task in grouped(rows, lambda row: family(row["env"])).items()
        for table in _thesis_layout(kind, task, of_task)
    ]
    return [table for table in [*tables, _scores(arms), _sources(arms)] if table.rows]


def _estimate(value: float, low: float, high: float, decimals: int, *details: str) -> Entry:
    bounds = wording.true_minus(wording.interval(low, high, decimals))
    text = wording.true_minus(wording.number(value, decimals, signed=True))
    return Entry(text, tuple(filter(None, [bounds, *details])), value)


def _area_ratio(row: Comparison) -> Entry:
    if math.isnan(row["area_ratio"]):
        return Entry("n/a", ("no baseline area",), math.nan)
    settle = wording.seeds_to_settle(row)
    entry = _estimate(
        *(row["area_ratio"], row["low"], row["high"], 2),
        "unbounded" if row["note"] == UNBOUNDED else "",
        f"{row['verdict']}, n = {row['seeds']}",
        settle and f"needs {settle}",
        wording.extra_updates(row),
    )
    return entry._replace(verdict="" if row["verdict"] == UNRESOLVED else row["verdict"])


def _score_gain(name: str) -> Callable[[Comparison], Entry]:
    def entry(row: Comparison) -> Entry:
        decimals = wording.score_decimals([row["area"], row["baseline_area"]])
        return _estimate(row[name], row[f"{name}_low"], row[f"{name}_high"], decimals)

    return entry


def _time_saved(row: Comparison) -> Entry:
    if math.isnan(row["threshold"]):
        return Entry("n/a", ("no threshold",), math.nan)
    reached = "{reached:.0f}/{seeds} vs {baseline_reached:.0f}/{seeds}".format_map(row)
    entry = _estimate(row["time_saved"], row["time_saved_low"], row["time_saved_high"], 0, reached)
    unit = "" if math.isnan(row["time_saved"]) else f" {row['clock']}"
    return entry._replace(text=entry.text + unit)


_MEASURES: dict[str, tuple[str, str, Callable[[Comparison], Entry]]] = {
    "area-ratio": (
        "Area ratio",
        "Relative gain in area over {baseline}, with its paired 95% interval, from n seeds. "
        "Verdicts allow for the number of comparisons; an unresolved one says how many seeds "
        "it needs.",
        _area_ratio,
    ),
    "jumpstart": (
        "Jumpstart",
        "Gain in score over {baseline} at the first evaluation, with its paired 95% interval.",
        _score_gain("jumpstart"),
    ),
    "time-saved": (
        "Time saved to threshold",
        "How much sooner than {baseline} a run first scores the threshold, with its paired 95% "
        "interval, and how many runs get there (transfer vs {baseline}). A run that never does "
        "counts as the whole budget.",
        _time_saved,
    ),
    "asymptotic-gain": (
        "Asymptotic gain",
        "Gain in score over {baseline} in the last tenth of the evaluations, with its paired "
        "95% interval.",
        _score_gain("asymptotic_gain"),
    ),
}


def _thesis_layout(kind: str, task: str, comparisons: list[Comparison]) -> list[Table]:
    """A row per variant and a column per agent and direction, split where it gets too wide."""
    title, caption, entry = _MEASURES[kind]
    by_column = grouped(comparisons, lambda row: (row["agent"], row["source"], row["env"]))
    columns = sorted(by_column, key=lambda key: (rank(key[0], AGENT_ORDER), task_order(*key[1:])))
    tables = []
    for start in range(0, len(columns), MOST_COLUMNS):
        shown = columns[start : start + MOST_COLUMNS]
        entries = {
            (row["label"], row["variant"], column): entry(row)
            for column in shown
            for row in by_column[column]
        }
        names = {(label, variant) for label, variant, _ in entries}
        rows = [
            [
                Entry(variant, tuple(label.split(", ")) if label else ()),
                *(entries.get((label, variant, column), Entry()) for column in shown),
            ]
            for label, variant in sorted(
                names, key=lambda n: (label_order(n[0]), rank(n[1], VARIANT_ORDER))
            )
        ]
        header = [
            (agent, direction(source.removeprefix(f"{task}-"), env.removeprefix(f"{task}-")))
            for agent, source, env in shown
        ]
        part = f", part {start // MOST_COLUMNS + 1}" if len(columns) > MOST_COLUMNS else ""
        text = caption.format(baseline=comparisons[0]["baseline"])
        tables.append(
            Table(kind, f"{title}: {task}{part}", text, [("", "Transfer"), *header], rows)
        )
    return tables


def _whole(value: float) -> Entry:
    return Entry(f"{value:,.0f}", value=value)


def _with_spread(mean: float, spread: float) -> Entry:
    return Entry(wording.true_minus(wording.with_spread(mean, spread)), value=mean)


def _scores(arms: list[Arm]) -> Table:
    rows = [
        [
            Entry(direction(arm.first.source, arm.first.env)),
            Entry(arm.first.agent),
            Entry(arm.first.variant, tuple(arm.label.split(", ")) if arm.label else ()),
            _whole(len(arm.runs)),
            _whole(sum(run.status == "diverged" for run in arm.runs)),
            _with_spread(*metrics.mean_and_spread(arm.scores.mean(axis=1))),
            _with_spread(*metrics.mean_and_spread(metrics.final_scores(arm))),
        ]
        for arm in arms
    ]
    names = ["Task", "Agent", "Variant", "Runs", "Diverged", "Mean score", "Final score"]
    caption = (
        "Scores over the whole curve and over its last tenth: mean ± standard deviation "
        "between seeds, unpaired ones included."
    )
    return Table("scores", "Scores", caption, [("", name) for name in names], rows, name_columns=3)


def _sources(arms: list[Arm]) -> Table:
    rows = []
    groups = grouped(
        arms, lambda arm: (direction(arm.first.source, arm.first.env), arm.first.agent, arm.label)
    )
    for (task, agent, label), group in groups.items():
        # The variants of one seed share their source.
        sources = {
            (run.seed, run.source_steps, run.source_solved)
            for arm in group
            for run in arm.runs
            if run.source_steps is not None
        }
        if sources:
            steps = sorted(steps for _, steps, _ in sources)
            unsolved = sum(solved is False for *_, solved in sources)
            numbers = [len(steps), unsolved, sum(steps) / len(steps), steps[0], steps[-1]]
            rows.append([Entry(task), Entry(labelled(agent, label)), *map(_whole, numbers)])
    names = ["Task", "Agent", "Sources", "Unsolved", "Mean steps", "Fewest", "Most"]
    caption = (
        "Environment steps spent on each source, which no other table charges to the transfer. "
        "An unsolved source missed its task's criterion, and its best snapshot was used."
    )
    return Table("sources", "Sources", caption, [("", n) for n in names], rows, name_columns=2)
