"""Print our area ratios beside the thesis's and an independent implementation's, as Markdown."""

import argparse
import sys
from pathlib import Path

from lit_ertransfer.errors import UserError
from lit_ertransfer.report.build import write_files
from lit_ertransfer.report.curves import curve_files, read_curves
from lit_ertransfer.report.thesis import compare_with_thesis


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paths", nargs="+", type=Path, metavar="DIR", help="or a curves file")
    parser.add_argument("--out", type=Path, metavar="FILE", help="also write the Markdown here")
    args = parser.parse_args()
    text = compare_with_thesis(read_curves(args.paths))
    if args.out:
        write_files({args.out.name: text}, args.out.parent, curve_files(args.paths))
    sys.stdout.buffer.write(text.encode())


if __name__ == "__main__":
    try:
        main()
    except UserError as error:
        sys.exit(f"Error: {error}")
