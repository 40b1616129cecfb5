"""`report`: tables, figures and a page from stored curves."""

import argparse
from collections.abc import Sequence
from pathlib import Path

from lit_ertransfer.report.build import write_report
from lit_ertransfer.report.curves import read_curves
from lit_ertransfer.report.summary import summarise


def main(arguments: Sequence[str]) -> int:
    parser = argparse.ArgumentParser(
        prog="lit-ertransfer report", description="Make tables, figures and a page from curves."
    )
    add = parser.add_argument
    add("paths", nargs="+", type=Path, metavar="DIR", help="a fit, a study or a curves.csv")
    add("--out", type=Path, help="where to write (default: the first DIR)")
    add("--floor", type=float, help="the lowest possible return, for tasks that we do not know")
    add("--baseline", default="scratch", help="the variant that the others are compared with")
    given = parser.parse_args(arguments)

    first = given.paths[0]
    out = given.out or (first.parent if first.is_file() else first)
    comparisons = write_report(given.paths, out, given.floor, given.baseline)
    print(summarise(read_curves(given.paths, given.floor), comparisons))
    print(f"\nThe report is {out / 'report.html'}")
    return 0
