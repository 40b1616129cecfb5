"""The generated parts of the replication page, from the curves that are kept beside it."""

import re
from pathlib import Path

import pandas as pd

from lit_ertransfer.report import figures
from lit_ertransfer.report.arms import find_arms, find_pairs
from lit_ertransfer.report.comparisons import compare
from lit_ertransfer.report.coverage import POOLED, interval_coverage
from lit_ertransfer.report.curves import read_curves
from lit_ertransfer.report.panels import panel_rows
from lit_ertransfer.report.table_formats import as_markdown
from lit_ertransfer.report.tables import Entry, Table
from lit_ertransfer.report.thesis import compare_with_thesis

PHYSICS = ("literal", "consistent")
_GENERATED = re.compile(r"(<!-- begin (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)


def read_studies(docs: Path) -> dict[str, pd.DataFrame]:
    return {name: read_curves([docs / "replication" / name]) for name in PHYSICS}


def refreshed_page(page: str, studies: dict[str, pd.DataFrame]) -> str:
    parts = {name: compare_with_thesis(curves) for name, curves in studies.items()}
    parts["coverage"] = as_markdown(_coverage(studies))
    return with_parts(page, parts)


def with_parts(page: str, parts: dict[str, str]) -> str:
    """The page, with what stands between its `begin` and `end` comments made anew."""
    return _GENERATED.sub(lambda found: f"{found[1]}{parts[found[2]]}\n{found[3]}", page)


def pictures(studies: dict[str, pd.DataFrame]) -> dict[str, bytes]:
    """PNG files by their paths under `docs`."""
    files = {}
    for name, curves in studies.items():
        arms = find_arms(curves)
        colours = figures.variant_colours(arm.first.variant for arm in arms)
        rows = panel_rows(arms)
        drawn = {
            "cartpole": figures.draw_curves(rows[:2], colours),
            "acrobot": figures.draw_curves(rows[2:], colours),
            "forest": figures.draw_forest(compare(find_pairs(arms)), colours),
        }
        for stem, figure in drawn.items():
            files[f"replication/{name}/{stem}.png"] = figures.render(figure, "png")
    return files


def _coverage(studies: dict[str, pd.DataFrame]) -> Table:
    rows = []
    for name, curves in studies.items():
        coverage = interval_coverage(curves)
        for seeds, cells in coverage[coverage["task"] != POOLED].groupby("seeds"):
            shares = cells["coverage"]
            numbers = (shares.mean(), shares.min(), shares.max(), cells["unbounded"].mean())
            within = f"{shares.between(0.92, 0.98).sum()} of {len(shares)}"
            texts = (name, str(seeds), *(f"{share:.1%}" for share in numbers), within)
            rows.append([Entry(text) for text in texts])
    names = ("Physics", "Seeds", "Mean", "Lowest", "Highest", "Unbounded", "Cells at 92-98%")
    caption = "How often the 95% interval holds its cell's ratio, in 10,000 resampled studies."
    return Table("coverage", "Coverage", caption, [("", name) for name in names], rows, 2)
