"""Tables as CSV, Markdown and LaTeX."""

import math
from itertools import groupby

import pandas as pd

from lit_ertransfer.report.arms import ARROW, joined, labelled
from lit_ertransfer.report.csv_files import csv_text
from lit_ertransfer.report.escaping import latex, markdown
from lit_ertransfer.report.tables import Entry, Table

_MOST_LINES_IN_A_FLOAT = 36
_LATEX_PREAMBLE = r"""\documentclass{article}
\usepackage[T1]{fontenc}
\usepackage{lmodern}
\usepackage[a4paper,landscape,margin=2cm]{geometry}
\usepackage{booktabs,longtable}
\begin{document}
"""


def column_groups(table: Table) -> list[tuple[str, int]]:
    """Each group with the number of columns under it; empty if the table has no groups."""
    groups = [group for group, _ in table.columns]
    return [(name, len(list(span))) for name, span in groupby(groups)] if any(groups) else []


def as_csv(table: Table) -> str:
    """Bare numbers, so that a spreadsheet can work with them."""
    columns = {}
    for index in range(len(table.columns)):
        entries = [row[index] for row in table.rows]
        if index < table.name_columns:
            columns[index] = pd.Series([labelled(e.text, joined(*e.details)) for e in entries])
        else:
            columns[index] = pd.Series([math.nan if e.value is None else e.value for e in entries])
    header = [" ".join(column).strip() for column in table.columns]
    return csv_text(pd.DataFrame(columns).set_axis(header, axis=1)).replace(ARROW, "to")


def as_markdown(table: Table) -> str:
    def cell(entry: Entry) -> str:
        text = f"**{markdown(entry.text)}**" if entry.verdict else markdown(entry.text)
        return "<br>".join([text, *map(markdown, entry.details)])

    lines = [
        ["<br>".join(markdown(part) for part in column if part) for column in table.columns],
        [":--" if i < table.name_columns else ":-:" for i in range(len(table.columns))],
        *([cell(entry) for entry in row] for row in table.rows),
    ]
    grid = "".join(f"| {' | '.join(line)} |\n" for line in lines)
    return f"### {markdown(table.title)}\n\n{markdown(table.caption)}\n\n{grid}"


def markdown_document(tables: list[Table], notes: list[str]) -> str:
    parts = [as_markdown(table) for table in tables]
    if notes:
        parts.append("### Notes\n\n" + "".join(f"- {markdown(note)}\n" for note in notes))
    return "\n".join(parts)


def as_latex(table: Table) -> str:
    """A float to include in a paper, or a longtable if it would not fit on a page."""
    alignment = "l" * table.name_columns + "c" * (len(table.columns) - table.name_columns)
    caption = rf"\caption{{{latex(table.title)}. {latex(table.caption)}}}"
    header = [r"\toprule", *_latex_groups(table)]
    header += [_latex_row([latex(name) for _, name in table.columns]), r"\midrule"]
    body = [line for row in table.rows for line in _latex_lines(row)]
    if len(body) > _MOST_LINES_IN_A_FLOAT:
        lines = [r"\begingroup\small", rf"\begin{{longtable}}{{{alignment}}}", caption + r"\\"]
        lines += [*header, r"\endfirsthead", *header, r"\endhead", *body]
        lines += [r"\bottomrule", r"\end{longtable}", r"\endgroup"]
    else:
        lines = [r"\begin{table}[!htbp]", r"\centering\small\setlength{\tabcolsep}{5pt}", caption]
        lines += [r"\smallskip", rf"\begin{{tabular}}{{{alignment}}}", *header, *body]
        lines += [r"\bottomrule", r"\end{tabular}", r"\end{table}"]
    return "\n".join([r"% Needs \usepackage{booktabs,longtable}", *lines, ""])


def _latex_row(cells: list[str]) -> str:
    # Braces keep a name that starts with "(" from becoming an argument of the rule before it.
    return "{}" * cells[0].startswith("(") + " & ".join(cells) + r" \\"


def _latex_groups(table: Table) -> list[str]:
    cells, rules, column = [], "", 1
    for name, span in column_groups(table):
        cells.append(rf"\multicolumn{{{span}}}{{c}}{{{latex(name)}}}")
        if name:
            rules += rf"\cmidrule(lr){{{column}-{column + span - 1}}}"
        column += span
    return [_latex_row(cells), rules] if cells else []


def _latex_lines(row: list[Entry]) -> list[str]:
    lines = [[rf"\textbf{{{latex(e.text)}}}" if e.verdict else latex(e.text) for e in row]]
    for index in range(max(len(entry.details) for entry in row)):
        details = ["".join(entry.details[index : index + 1]) for entry in row]
        lines.append([text and rf"{{\scriptsize {latex(text)}}}" for text in details])
    rows = [_latex_row(cells) for cells in lines]
    return [f"{line}[-2pt]" for line in rows[:-1]] + [rows[-1] + "[2pt]" * (len(rows) > 1)]


def latex_document(tables: list[Table], notes: list[str]) -> str:
    # LaTeX can hold back only a few floats, so the page is cleared after every second table.
    parts = [as_latex(table) + "\\clearpage\n" * (i % 2) for i, table in enumerate(tables)]
    if notes:
        parts += ["\\clearpage\\section*{Notes}\n", *(f"\\noindent {latex(n)}\n" for n in notes)]
    return _LATEX_PREAMBLE + "\n".join(parts) + "\\end{document}\n"
