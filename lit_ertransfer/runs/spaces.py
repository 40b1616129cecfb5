"""What an agent sees and can do."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Spaces:
    observation_shape: tuple[int, ...]
    actions: int

    def __str__(self) -> str:
        return f"observations of shape {self.observation_shape} and {self.actions} actions"
