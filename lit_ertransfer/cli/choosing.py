"""The options that pick a stored run."""

import argparse
from typing import Any

from lit_ertransfer.checks import given_path
from lit_ertransfer.cli.arguments import CommandParser, count
from lit_ertransfer.errors import UserError, shown
from lit_ertransfer.exchange.trust import Vouched, read_vouched


def add_choice(parser: CommandParser) -> None:
    add = parser.add_argument
    add("path", metavar="PATH", help="a fit, a study, a source or an agents.safetensors")
    add("--variant", help="the run's variant, such as scratch or buffer")
    add("--seed", type=count, help="the run's or the source's seed")
    add(
        "--where",
        action="append",
        default=[],
        metavar="COLUMN=VALUE",
        help="a further column of curves.csv, such as agent=DQV; may be repeated",
    )


def add_config(parser: CommandParser) -> None:
    parser.add_argument(
        "--config", help="the fit's or study's file, which vouches for your own code in the run"
    )


def wanted_columns(given: argparse.Namespace) -> dict[str, Any]:
    named = {"variant": given.variant, "seed": given.seed}
    wanted = {name: value for name, value in named.items() if value is not None}
    for condition in given.where:
        name, equals, value = condition.partition("=")
        if not (name and equals):
            raise UserError(f"--where is {shown(condition)}. Give COLUMN=VALUE, as in agent=DQV.")
        if name in wanted:
            raise UserError(f"{name} is given twice. Keep one.")
        wanted[name] = value
    return wanted


def vouched_by(given: argparse.Namespace) -> Vouched:
    return read_vouched(None if given.config is None else given_path("--config", given.config))
