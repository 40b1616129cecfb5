"""Export the area-ratio tables of result folders or W&B runs as CSV, Markdown and LaTeX."""

import argparse
import sys
from pathlib import Path

from lit_ertransfer.errors import UserError
from lit_ertransfer.report.arms import SCRATCH
from lit_ertransfer.report.build import report_folder, write_tables
from lit_ertransfer.report.curves import curve_files, read_curves
from lit_ertransfer.report.escaping import file_stem
from lit_ertransfer.report.summary import summarise
from lit_ertransfer.report.wandb_curves import download_curves


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("paths", nargs="*", type=Path, metavar="DIR", help="or a curves file")
    add("--wandb", metavar="ENTITY/PROJECT[/SWEEP]", help="read the curves stored with these runs")
    add("--out", type=Path, help="where to write (default: as `report`, or runs/wandb-<name>)")
    add("--floor", type=float, help="the lowest return of tasks that lack one")
    add("--baseline", default=SCRATCH, help="the variant to compare with")
    args = parser.parse_args()
    paths = curve_files(args.paths) if args.paths or not args.wandb else []
    usual = None if paths else Path("runs", f"wandb-{file_stem(args.wandb)}")
    out = report_folder(paths, args.out, args.baseline, usual)
    if args.wandb:
        download = download_curves(args.wandb, out)
        paths += download.files
        for run in download.runs_without_curves:
            print(f"Left out, as it has no curves: {run}")
    comparisons = write_tables(paths, out, args.floor, args.baseline)
    print(summarise(read_curves(paths, args.floor), comparisons))
    print(f"Wrote area_ratios.csv, tables.md, tables.tex and tables/ in {out}")


if __name__ == "__main__":
    try:
        main()
    except UserError as error:
        sys.exit(f"Error: {error}")
