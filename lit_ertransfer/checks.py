"""Checks of numbers and paths whose messages name the setting."""

import sys
from pathlib import Path

from lit_ertransfer.errors import UserError, shown


def require(
    name: str,
    value: float,
    *,
    above: float | None = None,
    at_least: float | None = None,
    at_most: float | None = None,
) -> None:
    """Refuse a value that is not a finite number within the given bounds."""
    is_number = isinstance(value, int | float) and not isinstance(value, bool)
    if (
        is_number
        and abs(value) <= sys.float_info.max
        and (above is None or value > above)
        and (at_least is None or value >= at_least)
        and (at_most is None or value <= at_most)
    ):
        return
    bounds = {"above": above, "at least": at_least, "at most": at_most}
    wanted = " and ".join(
        f"{word} {bound:,}" for word, bound in bounds.items() if bound is not None
    )
    raise UserError(f"{name} is {shown(value)}. Give a finite number {wanted}".rstrip() + ".")


def require_count(name: str, value: int, at_least: int = 1, at_most: int | None = None) -> None:
    require(name, value, at_least=at_least, at_most=at_most)
    if not isinstance(value, int):
        raise UserError(f"{name} is {value!r}. Give a whole number, without a decimal point.")


def given_path(name: str, text: str | Path) -> Path:
    try:
        return Path(text).expanduser()
    except RuntimeError:
        raise UserError(f"{name} is {text}, but there is no such user. Write ./{text}.") from None


def given_folder(name: str, text: str | Path) -> Path:
    """A folder that exists or can be made."""
    folder = given_path(name, text)
    for place in (folder, *folder.parents):
        if place.exists() and not place.is_dir():
            raise UserError(f"{place} is a file. Give a folder as {name}.")
    return folder
