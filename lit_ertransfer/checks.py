"""Range checks whose messages name the setting."""

import math

from lit_ertransfer.errors import UserError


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
        and math.isfinite(value)
        and (above is None or value > above)
        and (at_least is None or value >= at_least)
        and (at_most is None or value <= at_most)
    ):
        return
    bounds = {"above": above, "at least": at_least, "at most": at_most}
    wanted = " and ".join(
        f"{word} {bound:,}" for word, bound in bounds.items() if bound is not None
    )
    raise UserError(f"{name} is {value!r}. Give a finite number {wanted}".rstrip() + ".")
