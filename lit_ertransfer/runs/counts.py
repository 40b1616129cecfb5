"""Settings that count something."""

from lit_ertransfer.checks import require
from lit_ertransfer.errors import UserError


def require_count(name: str, value: int, at_least: int = 1, at_most: int | None = None) -> None:
    require(name, value, at_least=at_least, at_most=at_most)
    if not isinstance(value, int):
        raise UserError(f"{name} is {value!r}. Give a whole number, without a decimal point.")
