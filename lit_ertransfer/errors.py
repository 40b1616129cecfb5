"""The error that users are meant to see."""

from collections.abc import Iterable
from difflib import get_close_matches


class UserError(ValueError):
    """Bad input. The message names the cause and the remedy, and is shown without a traceback."""


def unknown_name(kind: str, name: str, known: Iterable[str]) -> UserError:
    """An error that suggests the nearest known name and lists them all."""
    names = list(known)
    nearest = get_close_matches(name, names, n=1)
    hint = f" Did you mean {nearest[0]!r}?" if nearest else ""
    return UserError(f"Unknown {kind} {name!r}.{hint} Choose from: {', '.join(names)}.")


class Interrupted(BaseException):
    """A signal ended the work, after what could be saved was saved."""

    def __init__(self, signal_number: int) -> None:
        super().__init__(signal_number)
        self.exit_status = 128 + signal_number
