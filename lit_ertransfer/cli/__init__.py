"""The command line. Each command is a module, imported only when it is called."""

import argparse
import logging
import signal
import sys
from collections.abc import Sequence
from importlib import import_module

from lit_ertransfer.errors import Interrupted, UserError
from lit_ertransfer.quiet import quiet_libraries

COMMANDS = {
    "fit": "run one transfer experiment",
    "study": "run a grid of experiments, then its report",
    "report": "make tables, figures and a page from stored curves",
    "init": "copy the shipped configs into ./conf",
}


def main(arguments: Sequence[str] | None = None) -> int:
    arguments = sys.argv[1:] if arguments is None else list(arguments)
    parser = argparse.ArgumentParser(
        prog="lit-ertransfer",
        description="Does experience from one task help on another?",
        epilog="`lit-ertransfer COMMAND --help` lists a command's settings.",
    )
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, summary in COMMANDS.items():
        commands.add_parser(name, help=summary)
    command = parser.parse_args(arguments[:1]).command

    _show_our_messages()
    signal.signal(signal.SIGINT, _interrupt)
    signal.signal(signal.SIGTERM, _interrupt)
    try:
        quiet_libraries()
        module = import_module(f"{__name__}.{command}")
        quiet_libraries()  # some set their own level as they are imported
        return module.main(arguments[1:])
    except Interrupted as stop:
        print("Stopped. The same command goes on from the last checkpoint.", file=sys.stderr)
        return stop.exit_status
    except UserError as error:
        print(f"Error: {error}", file=sys.stderr)
        return 2
    except OSError as error:
        print(f"Error: could not go on. Fix this and run again: {error}", file=sys.stderr)
        return 1


def _interrupt(number: int, frame: object) -> None:
    raise Interrupted(number)


def _show_our_messages() -> None:
    logger = logging.getLogger("lit_ertransfer")
    logger.handlers, logger.propagate = [logging.StreamHandler(sys.stdout)], False
    logger.setLevel(logging.INFO)
