"""Print how often the area ratio's 95% interval holds the truth, by resampling stored seeds."""

import argparse
import sys
from pathlib import Path

from lit_ertransfer.errors import UserError
from lit_ertransfer.report.coverage import coverage_table, interval_coverage
from lit_ertransfer.report.curves import read_curves
from lit_ertransfer.report.table_formats import as_markdown


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paths", nargs="+", type=Path, metavar="DIR", help="or a curves file")
    parser.add_argument("--seeds", type=int, nargs="+", default=[5, 30], help="sizes of study")
    parser.add_argument("--resamples", type=int, default=10_000, help="studies drawn per size")
    parser.add_argument("--floor", type=float, help="the lowest return of tasks that lack one")
    args = parser.parse_args()
    coverage = interval_coverage(read_curves(args.paths, args.floor), args.seeds, args.resamples)
    sys.stdout.buffer.write(as_markdown(coverage_table(coverage)).encode())


if __name__ == "__main__":
    try:
        main()
    except UserError as error:
        sys.exit(f"Error: {error}")
