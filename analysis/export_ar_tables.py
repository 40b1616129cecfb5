"""Export the area-ratio tables of result folders as CSV, Markdown and LaTeX."""

import argparse
import sys
from pathlib import Path

from lit_ertransfer.errors import UserError
from lit_ertransfer.report.arms import SCRATCH
from lit_ertransfer.report.build import write_tables
from lit_ertransfer.report.curves import curve_files, read_curves
from lit_ertransfer.report.summary import summarise


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paths", nargs="+", type=Path, metavar="DIR", help="or a curves file")
    parser.add_argument("--out", type=Path, help="where to write (default: the first DIR)")
    parser.add_argument("--floor", type=float, help="the lowest return of tasks that lack one")
    parser.add_argument("--baseline", default=SCRATCH, help="the variant to compare with")
    args = parser.parse_args()
    out = args.out or curve_files(args.paths)[0].parent
    comparisons = write_tables(args.paths, out, args.floor, args.baseline)
    print(summarise(read_curves(args.paths, args.floor), comparisons))
    print(f"Wrote area_ratios.csv, tables.md, tables.tex and tables/ in {out}")


if __name__ == "__main__":
    try:
        main()
    except UserError as error:
        sys.exit(f"Error: {error}")
