"""`inspect`: what a source or a result holds."""

from collections.abc import Sequence

from lit_ertransfer.checks import given_path
from lit_ertransfer.cli.arguments import CommandParser
from lit_ertransfer.cli.choosing import add_choice, wanted_columns
from lit_ertransfer.exchange.choice import matching_agents, matching_sources
from lit_ertransfer.exchange.coverage import draw_coverage
from lit_ertransfer.exchange.description import describe_result, describe_sources
from lit_ertransfer.exchange.output import picture_path, show
from lit_ertransfer.files import atomic
from lit_ertransfer.report.figures import render


def main(arguments: Sequence[str]) -> int:
    parser = CommandParser("inspect", "Describe a source or a result, and plot its coverage.")
    add_choice(parser)
    parser.add_argument("--out", help="the PNG (default: a new file in the current folder)")
    given = parser.read(arguments)
    path, wanted = given_path("PATH", given.path), wanted_columns(given)
    folder = path.parent if path.is_file() else path
    out = picture_path(given.out, f"{folder.resolve().name}-coverage", ".png")

    if sources := matching_sources(path, wanted):
        description = describe_sources(sources)
    else:
        description = describe_result(folder, matching_agents(path, wanted))
    show(description.text)
    if description.surveys:
        with atomic(out) as draft:
            draft.write_bytes(render(draw_coverage(description.surveys), "png"))
        show(f"\nThe coverage plot is {out}")
    return 0
