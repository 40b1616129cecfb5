"""report.html: one page that needs no other file, no script and no network."""

import base64
from dataclasses import dataclass

import jinja2
import pandas as pd

from lit_ertransfer.report import wording
from lit_ertransfer.report.arms import Arm
from lit_ertransfer.report.comparisons import HELPS, HURTS, UNRESOLVED
from lit_ertransfer.report.runs import grouped
from lit_ertransfer.report.table_formats import column_groups
from lit_ertransfer.report.tables import Table


@dataclass(frozen=True)
class Picture:
    title: str
    png: bytes
    inches_wide: float

    @property
    def address(self) -> str:
        return "data:image/png;base64," + base64.b64encode(self.png).decode()


def render_page(
    arms: list[Arm],
    comparisons: pd.DataFrame,
    tables: list[Table],
    notes: list[str],
    curves: list[Picture],
    forest: Picture | None,
) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("lit_ertransfer.report", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    verdicts = list(comparisons["verdict"])
    return environment.get_template("page.html").render(
        runs=wording.count(sum(len(arm.runs) for arm in arms), "run"),
        comparisons=wording.count(len(comparisons), "comparison"),
        baseline=comparisons.attrs["baseline"],
        verdicts={verdict: verdicts.count(verdict) for verdict in (HELPS, HURTS, UNRESOLVED)},
        absences=sorted(set(comparisons["note"]) - {""}),
        tables=grouped(tables, lambda table: table.kind),
        column_groups=column_groups,
        notes=notes,
        curves=curves,
        forest=forest,
    )
