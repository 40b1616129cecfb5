"""Lengths of time on a run's two clocks."""

import re
from dataclasses import dataclass

from lit_ertransfer.errors import UserError

UNITS = ("steps", "episodes")
LONGEST = 10**12

_DURATION = re.compile(
    r"\s*(\d{1,3}(?:,\d{3})+|\d+(?:_\d+)*(?:\.\d+)?(?:e\+?\d+)?)\s*(step|episode)s?\s*", re.I
)


@dataclass(frozen=True)
class Duration:
    count: int
    unit: str

    @classmethod
    def parse(cls, text: object, setting: str = "The duration") -> "Duration":
        """Read "200 episodes" or "1e5 steps"; `setting` names the culprit in the error."""
        if match := _DURATION.fullmatch(str(text)):
            count = float(match[1].replace(",", ""))
            if 1 <= count <= LONGEST and count.is_integer():
                return cls(int(count), match[2].lower() + "s")
        raise UserError(
            f"{setting} is {text!r}. Give a whole number from 1 to {LONGEST:.0e} and a unit, "
            "such as '200 episodes' or '50000 steps'."
        )

    @property
    def column(self) -> int:
        """Where this unit stands in a clock's `elapsed`."""
        return UNITS.index(self.unit)

    def __str__(self) -> str:
        return f"{self.count} {self.unit}"
