"""The command line. Each command is a module, imported only when it is called."""

import io
import signal
import sys
from collections.abc import Sequence
from importlib.metadata import version

from lit_ertransfer.errors import Interrupted, UserError, unknown_name
from lit_ertransfer.importing import import_quickly
from lit_ertransfer.quiet import quiet_libraries, show_our_messages

COMMANDS = {
    "fit": "run one transfer experiment",
    "study": "run a grid of experiments, then its report",
    "report": "make tables, figures and a page from stored curves",
    "inspect": "describe a source or a result, and plot its coverage",
    "play": "film a stored agent as a GIF",
    "export": "write transitions as NPZ or Minari, or a Q-network as plain torch layers",
    "import": "make a source from transitions in NPZ or Minari",
    "init": "copy the shipped configs into ./conf",
}
_RESUMABLE = ("fit", "study")


def main(arguments: Sequence[str] | None = None) -> int:
    command, *rest = (sys.argv[1:] if arguments is None else arguments) or [""]
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # not every console can show every path
    signal.signal(signal.SIGINT, _interrupt)
    signal.signal(signal.SIGTERM, _interrupt)
    try:
        return _run(command, rest)
    except Interrupted as stop:
        advice = " The same command goes on from the last checkpoint." * (command in _RESUMABLE)
        print(f"Stopped.{advice}", file=sys.stderr)
        return stop.exit_status
    except UserError as error:
        print(f"Error: {error}", file=sys.stderr)
        return 2
    except OSError as error:
        print(f"Error: could not go on. Fix this and run again: {error}", file=sys.stderr)
        return 1


def _run(command: str, arguments: Sequence[str]) -> int:
    if command in ("-h", "--help"):
        print(_help())
        return 0
    if command == "--version":
        print(version("lit-ertransfer"))
        return 0
    if not command or command.startswith("-"):
        raise UserError(f"A command comes first. Choose from: {', '.join(COMMANDS)}.")
    if command not in COMMANDS:
        raise unknown_name("command", command, COMMANDS)
    if command in _RESUMABLE and sys.stderr.isatty():
        print(f"Starting {command}: loading PyTorch takes a few seconds.", file=sys.stderr)
    show_our_messages()
    quiet_libraries()
    module = import_quickly(f"{__name__}.{command}")
    quiet_libraries()  # some set their own level as they are imported
    return module.main(arguments)


def _help() -> str:
    return "\n".join(
        [
            "usage: lit-ertransfer COMMAND ... | --version",
            "\nDoes experience from one task help on another?\n",
            *(f"  {name:<8} {summary}" for name, summary in COMMANDS.items()),
            "\n`lit-ertransfer COMMAND --help` lists a command's settings.",
        ]
    )


def _interrupt(number: int, frame: object) -> None:
    raise Interrupted(number)
