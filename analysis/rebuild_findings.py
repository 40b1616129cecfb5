"""Make the tables and figures of docs/findings.md anew, from the curves stored beside it."""

from pathlib import Path

from findings.studies import STUDIES

from lit_ertransfer.report import figures
from lit_ertransfer.report.build import write_files
from lit_ertransfer.report.curves import read_curves
from lit_ertransfer.report.replication import with_parts

DOCS = Path(__file__).parents[1] / "docs"


def rebuilt() -> tuple[str, dict[str, figures.Figure]]:
    """The page, and the figures by their paths under `docs`."""
    tables, drawn = {}, {}
    for study in STUDIES:
        name = study.__name__
        with figures.styled():
            finding = study(read_curves([DOCS / "findings" / f"{name}.csv.xz"]))
        tables[name], drawn[f"findings/{name}.png"] = finding
    return with_parts((DOCS / "findings.md").read_text(encoding="utf-8"), tables), drawn


if __name__ == "__main__":
    page, drawn = rebuilt()
    pictures = {path: figures.render(figure, "png") for path, figure in drawn.items()}
    write_files({"findings.md": page, **pictures}, DOCS)
