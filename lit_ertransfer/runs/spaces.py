"""What an agent sees and can do."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Spaces:
    """Agents see a vector of floats or an image of bytes, and act by indices from 0.

    Args:
        observation_shape: `[features]`, or for an image `[frames * channels, height, width]`.
        actions: How many there are.
        frames: How many frames an image stacks, the newest last. A vector has none.
        first_action: The env's own number for index 0.
        action_names: What each action means, where the env says so.
    """

    observation_shape: tuple[int, ...]
    actions: int
    frames: int = 0
    first_action: int = 0
    action_names: tuple[str, ...] = ()

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> "Spaces":
        """The inverse of `asdict`, after JSON has turned tuples into lists."""
        tuples = {name: tuple(value) for name, value in record.items() if isinstance(value, list)}
        return cls(**{**record, **tuples})

    @property
    def is_image(self) -> bool:
        return self.frames > 0

    def __str__(self) -> str:
        seen = f"{'images' if self.is_image else 'observations'} of shape {self.observation_shape}"
        done = f"{self.actions} actions"
        if self.action_names:
            done += f" ({', '.join(self.action_names)})"
        elif self.first_action:
            done += f" from {self.first_action}"
        return f"{seen} and {done}"
