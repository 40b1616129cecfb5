"""Make the tables and figures of docs/replication.md anew, from the curves stored beside it."""

from pathlib import Path

from lit_ertransfer.report.build import write_files
from lit_ertransfer.report.replication import pictures, read_studies, refreshed_page

if __name__ == "__main__":
    docs = Path(__file__).parents[1] / "docs"
    studies = read_studies(docs)
    page = refreshed_page((docs / "replication.md").read_text(encoding="utf-8"), studies)
    write_files({"replication.md": page, **pictures(studies)}, docs)
