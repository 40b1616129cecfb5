"""Writes a report's files."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

from lit_ertransfer.checks import given_folder
from lit_ertransfer.errors import UserError, unknown_name
from lit_ertransfer.files import atomic
from lit_ertransfer.report import figures, table_formats
from lit_ertransfer.report.arms import SCRATCH, Arm, find_arms, find_pairs
from lit_ertransfer.report.comparisons import compare
from lit_ertransfer.report.csv_files import csv_text
from lit_ertransfer.report.curves import curve_files, read_curves, read_missing
from lit_ertransfer.report.escaping import file_stem
from lit_ertransfer.report.notes import find_notes
from lit_ertransfer.report.page import Picture, render_page
from lit_ertransfer.report.panels import panel_rows
from lit_ertransfer.report.tables import Table, make_tables

# Drawing is the slow part, and nobody reads hundreds of figures. The tables have no such limits.
MOST_CURVE_FIGURES = 12
MOST_OVERVIEW_ROWS = 6
MOST_FOREST_ROWS = 120

_LISTING = ".report-files"


@dataclass(frozen=True)
class _Findings:
    arms: list[Arm]
    comparisons: pd.DataFrame
    tables: list[Table]
    notes: list[str]


def report_folder(
    paths: Sequence[Path], out: Path | str | None, baseline: str, usual: Path | None = None
) -> Path:
    """Where the report on `paths` goes: `out`, or else `usual` or the first one's folder."""
    inputs = curve_files(paths) if paths or usual is None else []
    usual = usual or inputs[0].parent
    if baseline != SCRATCH:  # so that the usual report stays
        usual /= f"against-{file_stem(baseline)}"
    folder = given_folder("--out", out or usual)
    is_read = folder.resolve() in {file.parent.resolve() for file in inputs}
    if not is_read and any((folder / name).exists() for name in ("experiment.json", "study.json")):
        raise UserError(f"{folder} holds another experiment's results. Choose another --out.")
    return folder


def write_fit_report(curves: pd.DataFrame, out: Path) -> pd.DataFrame:
    """Write area_ratios.csv and curves.png, and return the comparisons."""
    arms = find_arms(curves)
    comparisons = compare(find_pairs(arms))
    files: dict[str, str | bytes] = {"area_ratios.csv": csv_text(comparisons)}
    if arms:
        colours = figures.variant_colours(arm.first.variant for arm in arms)
        figure = figures.draw_curves(panel_rows(arms)[:MOST_OVERVIEW_ROWS], colours)
        files["curves.png"] = figures.render(figure, "png")
    write_files(files, out)
    return comparisons


def write_tables(
    paths: Iterable[Path | str], out: Path, floor: float | None = None, baseline: str = SCRATCH
) -> pd.DataFrame:
    """Write the tables alone, and return the comparisons."""
    inputs = curve_files(paths)
    findings = _analyse(inputs, floor, baseline)
    write_files(_table_files(findings), out, inputs)
    return findings.comparisons


def write_report(
    paths: Iterable[Path | str], out: Path, floor: float | None = None, baseline: str = SCRATCH
) -> pd.DataFrame:
    """Write the tables, the figures and report.html, and return the comparisons.

    Their `attrs` carry the baseline and the missing runs on to `summarise`.
    """
    inputs = curve_files(paths)
    findings = _analyse(inputs, floor, baseline)
    files: dict[str, str | bytes] = {**_table_files(findings), **_figures_and_page(findings)}
    outdated = _written_before(out) - {out / name for name in files}
    write_files({**files, _LISTING: "\n".join(files)}, out, inputs)
    for path in outdated:
        path.unlink()
    return findings.comparisons


def write_files(files: Mapping[str, str | bytes], out: Path, inputs: Iterable[Path] = ()) -> None:
    """Write each file atomically, or none if one would replace an input."""
    protected = {path.resolve() for path in inputs}
    for name in files:
        if (out / name).resolve() in protected:
            raise UserError(f"{out / name} holds the curves being read. Choose another --out.")
    for name, content in files.items():
        try:
            with atomic(out / name) as draft:
                draft.write_bytes(content.encode() if isinstance(content, str) else content)
        except OSError as error:
            cause = error.strerror or error
            raise UserError(
                f"Cannot write {out / name} ({cause}). Fix this and run again."
            ) from None


def _written_before(out: Path) -> set[Path]:
    """The last report's tables and figures. Other files in those folders are the user's."""
    listing = out / _LISTING
    names = listing.read_bytes().splitlines() if listing.exists() else []
    present = (path for folder in ("tables", "figures") for path in (out / folder).glob("*"))
    return {path for path in present if path.relative_to(out).as_posix().encode() in names}


def _analyse(inputs: list[Path], floor: float | None, baseline: str) -> _Findings:
    arms = find_arms(read_curves(inputs, floor))
    variants = sorted({arm.first.variant for arm in arms})
    if baseline != SCRATCH and baseline not in variants:
        raise unknown_name("baseline variant", baseline, variants)
    pairs, missing = find_pairs(arms, baseline), read_missing(inputs)
    comparisons = compare(pairs)
    tables = make_tables(arms, comparisons)
    comparisons.attrs = {"baseline": baseline, "missing": missing}
    return _Findings(arms, comparisons, tables, find_notes(arms, pairs, baseline, missing))


def _unused_stem(stem: str, used: set[str]) -> str:
    name, number = stem, 1
    while name in used:
        number += 1
        name = f"{stem}-{number}"
    used.add(name)
    return name


def _table_files(findings: _Findings) -> dict[str, str]:
    files = {
        "area_ratios.csv": csv_text(findings.comparisons),
        "tables.md": table_formats.markdown_document(findings.tables, findings.notes),
        "tables.tex": table_formats.latex_document(findings.tables, findings.notes),
    }
    used: set[str] = set()
    for table in findings.tables:
        stem = _unused_stem(f"tables/{file_stem(table.title)}", used)
        files[f"{stem}.csv"] = table_formats.as_csv(table)
        files[f"{stem}.md"] = table_formats.as_markdown(table)
        files[f"{stem}.tex"] = table_formats.as_latex(table)
    return files


def _figures_and_page(findings: _Findings) -> dict[str, bytes]:
    files: dict[str, bytes] = {}
    used: set[str] = set()

    def add(stem: str, title: str, figure: Figure) -> Picture:
        stem = _unused_stem(stem, used)
        for file_format in ("png", "pdf"):
            files[f"{stem}.{file_format}"] = figures.render(figure, file_format)
        return Picture(title, files[f"{stem}.png"], figure.get_figwidth())

    comparisons, notes = findings.comparisons, list(findings.notes)
    colours = figures.variant_colours(arm.first.variant for arm in findings.arms)
    rows = panel_rows(findings.arms)
    add("curves", "Learning curves", figures.draw_curves(rows[:MOST_OVERVIEW_ROWS], colours))
    curves = [
        add(
            f"figures/curves-{file_stem(row.title)}",
            f"Learning curves: {row.title}",
            figures.draw_curves([row], colours),
        )
        for row in rows[:MOST_CURVE_FIGURES]
    ]
    forest = None
    if len(comparisons):
        figure = figures.draw_forest(comparisons.head(MOST_FOREST_ROWS), colours)
        forest = add("figures/forest", "Forest plot of the area ratios", figure)
    for amount, most, what in [
        (len(rows), MOST_CURVE_FIGURES, "figures of curves"),
        (len(comparisons), MOST_FOREST_ROWS, "rows of the forest plot"),
    ]:
        if amount > most:
            notes.append(f"Drawn: the first {most} of {amount:,} {what}. The tables hold all.")
    page = render_page(findings.arms, comparisons, findings.tables, notes, curves, forest)
    return {**files, "report.html": page.encode()}
