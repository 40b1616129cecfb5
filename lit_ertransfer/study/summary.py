"""The lines that end a study: one row for each agent and pair of tasks, as in the thesis."""

from typing import Any

import pandas as pd

from lit_ertransfer.report import wording
from lit_ertransfer.report.arms import ARROW, VARIANT_ORDER, find_arms, find_pairs, labelled, rank
from lit_ertransfer.report.comparisons import HELPS, HURTS, UNRESOLVED
from lit_ertransfer.report.notes import find_notes
from lit_ertransfer.report.runs import grouped
from lit_ertransfer.report.summary import MOST_LINES, MOST_NOTES, summarise

# Up to here, a line for each comparison is short enough, and says more.
MOST_LISTED = 6


def summarise_study(curves: pd.DataFrame, comparisons: pd.DataFrame) -> str:
    if len(comparisons) <= MOST_LISTED:
        return summarise(curves, comparisons)
    rows = comparisons.to_dict("records")
    seeds = " to ".join(map(str, sorted({*comparisons["seeds"].agg(["min", "max"])})))
    verdicts = ", ".join(
        f"{verdict} {(comparisons['verdict'] == verdict).sum():,}"
        for verdict in (HELPS, HURTS, UNRESOLVED)
    )
    arms = find_arms(curves)
    notes = find_notes(arms, find_pairs(arms), "scratch", comparisons.attrs["missing"])
    lines = [
        f"Area ratio against scratch [95% interval], seeds: {seeds}",
        *_shortened(_table(rows), MOST_LINES),
        f"Verdicts, allowing for {len(rows):,} comparisons: {verdicts}.",
        "The report adds final scores, other criteria, and the seeds that would settle each case.",
        *_shortened(notes, MOST_NOTES),
    ]
    lines = [line.replace(ARROW, "->") for line in lines]
    return "\n".join("".join(c if c.isprintable() else "?" for c in line) for line in lines)


def _table(rows: list[dict[str, Any]]) -> list[str]:
    variants = sorted({row["variant"] for row in rows}, key=lambda name: rank(name, VARIANT_ORDER))
    table = [["", *(f" {variant}" for variant in variants)]]
    for tasks, of_tasks in grouped(rows, lambda row: f"{row['source']} -> {row['env']}").items():
        table.append([tasks])
        for name, own in grouped(
            of_tasks, lambda row: labelled(row["agent"], row["label"])
        ).items():
            cells = {row["variant"]: _cell(row) for row in own}
            table.append([f"  {name}", *(cells.get(variant, "") for variant in variants)])
    columns = zip(*(line for line in table[:MOST_LINES] if len(line) > 1), strict=True)
    widths = [max(map(len, column)) for column in columns]
    return ["  ".join(map(str.ljust, line, widths)).rstrip() for line in table]


def _cell(row: dict[str, Any]) -> str:
    ratio = wording.number(row["area_ratio"], 2, signed=True).rjust(5)
    verdict = "" if row["verdict"] == UNRESOLVED else row["verdict"]
    return " ".join(filter(None, [ratio, wording.interval(row["low"], row["high"], 2), verdict]))


def _shortened(lines: list[str], most: int) -> list[str]:
    return lines if len(lines) <= most else [*lines[:most], "... and more, which the report shows."]
