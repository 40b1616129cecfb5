"""The lines that end a fit, a study or a report in the terminal."""

from typing import Any

import pandas as pd

from lit_ertransfer.report import metrics, wording
from lit_ertransfer.report.arms import (
    ARROW,
    SCRATCH,
    Arm,
    direction,
    find_arms,
    find_pairs,
    labelled,
)
from lit_ertransfer.report.notes import find_notes
from lit_ertransfer.report.runs import grouped

MOST_LINES = 40
MOST_NOTES = 12


def summarise(curves: pd.DataFrame, comparisons: pd.DataFrame) -> str:
    """`comparisons` is what `write_report` or `write_fit_report` returned for these curves."""
    arms = find_arms(curves)
    baseline = comparisons.attrs.get("baseline", SCRATCH)
    missing = comparisons.attrs.get("missing", [])
    lines = []
    if len(comparisons):
        several = len(comparisons) > 1
        correction = f"; verdicts allow for {len(comparisons)} comparisons" if several else ""
        lines.append(f"Area ratio against {baseline} [95% interval]{correction}:")
        lines += _section(_aligned([_comparison(row) for row in comparisons.to_dict("records")]))
    if arms:
        lines.append("Final score (last tenth of the curve, mean ± SD over seeds):")
        lines += _section(_aligned(_final_scores(arms)))
    notes = find_notes(arms, find_pairs(arms, baseline), baseline, missing)
    lines += _shortened(notes, MOST_NOTES)
    # Not every terminal can encode an arrow, and no name may send it control codes.
    text = "\n".join(lines).replace(ARROW, "->").replace("±", "+/-")
    return "".join(char if char.isprintable() or char == "\n" else "?" for char in text)


def _comparison(row: dict[str, Any]) -> list[str]:
    ratio = wording.number(row["area_ratio"], 2, signed=True).rjust(5)
    settle = wording.seeds_to_settle(row)
    remarks = [
        wording.count(row["seeds"], "seed"),
        row["note"],
        settle and f"needs {settle}",
        wording.extra_updates(row),
    ]
    return [
        labelled(f"{row['agent']}, {_direction(row['source'], row['env'])}", row["label"]),
        row["variant"],
        f"{ratio} {wording.interval(row['low'], row['high'], 2)}".rstrip(),
        f"{row['verdict']} ({'; '.join(filter(None, remarks))})",
    ]


def _direction(source: str, env: str) -> str:
    # Replaced before the columns are padded.
    return direction(source, env).replace(ARROW, "->")


def _final_scores(arms: list[Arm]) -> list[list[str]]:
    sources = grouped(arms, lambda arm: arm.first.cell)
    rows = []
    for cell in sources.values():
        several = len({arm.first.source for arm in cell} - {""}) > 1
        scores = []
        for arm in cell:
            name = arm.first.variant
            if several and arm.first.source:
                name += f" from {arm.first.source}"
            score = wording.with_spread(*metrics.mean_and_spread(metrics.final_scores(arm)))
            scores.append(f"{labelled(name, arm.transfer_label)} {score}")
        run = cell[0].first
        rows.append([labelled(f"{run.agent}, {run.env}", cell[0].target_label), ", ".join(scores)])
    return rows


def _aligned(rows: list[list[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows[:MOST_LINES], strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]


def _section(lines: list[str]) -> list[str]:
    return [f"  {line}" for line in _shortened(lines, MOST_LINES)]


def _shortened(lines: list[str], most: int) -> list[str]:
    if len(lines) <= most:
        return lines
    return [*lines[:most], f"... and {len(lines) - most:,} more, which the full report shows."]
