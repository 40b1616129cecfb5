"""The error that users are meant to see."""

import reprlib
from collections.abc import Iterable
from difflib import get_close_matches

_BRIEF = reprlib.Repr()
_BRIEF.maxstring, _BRIEF.maxlevel = 80, 2


class UserError(ValueError):
    """Bad input. The message names the cause and the remedy, and is shown without a traceback."""


def shown(value: object) -> str:
    """A value as a message quotes it, however long it is."""
    return _BRIEF.repr(value)


def nearest_name(name: str, known: Iterable[str]) -> str | None:
    """The known name that `name` misspells or abbreviates."""
    by_folded, folded = {each.casefold(): each for each in known}, name.casefold()
    completions = [each for each in by_folded if len(folded) > 1 and each.startswith(folded)]
    nearest = get_close_matches(folded, completions or by_folded, 1, 0 if completions else 0.6)
    return by_folded[nearest[0]] if nearest else None


def unknown_name(kind: str, name: str, known: Iterable[str]) -> UserError:
    """An error that suggests the nearest known name and lists them all, if they are few."""
    names = list(known)
    nearest = nearest_name(name, names)
    hint = f" Did you mean {nearest!r}?" if nearest else ""
    choices = "" if nearest and len(names) > 20 else f" Choose from: {', '.join(names)}."
    return UserError(f"Unknown {kind} {shown(name)}.{hint}{choices}")


class Interrupted(BaseException):
    """A signal ended the work, after what could be saved was saved."""

    def __init__(self, signal_number: int) -> None:
        super().__init__(signal_number)
        self.exit_status = 128 + signal_number
