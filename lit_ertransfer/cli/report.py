"""`report`: tables, figures and a page from stored curves."""

from collections.abc import Sequence

from lit_ertransfer.checks import given_path, require
from lit_ertransfer.cli.arguments import CommandParser
from lit_ertransfer.report.build import report_folder, write_report
from lit_ertransfer.report.curves import read_curves
from lit_ertransfer.report.summary import summarise
from lit_ertransfer.report.variants import SCRATCH


def main(arguments: Sequence[str]) -> int:
    parser = CommandParser("report", "Make tables, figures and a page from curves.")
    add = parser.add_argument
    add("paths", nargs="+", metavar="DIR", help="a fit, a study or a curves.csv")
    add("--out", help="where to write (default: the first DIR, or DIR/against-BASELINE)")
    add("--floor", type=float, help="the lowest possible return, for tasks that we do not know")
    add("--baseline", default=SCRATCH, help="the variant that the others are compared with")
    given = parser.read(arguments)
    if given.floor is not None:
        require("--floor", given.floor)

    paths = [given_path("DIR", path) for path in given.paths]
    out = report_folder(paths, given.out, given.baseline)
    comparisons = write_report(paths, out, given.floor, given.baseline)
    print(summarise(read_curves(paths, given.floor), comparisons))
    print(f"\nThe report is {out / 'report.html'}")
    return 0
