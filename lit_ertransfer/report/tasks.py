"""What a score means on each built-in task."""

from dataclasses import dataclass


@dataclass(frozen=True)
class ScoreScale:
    floor: float
    """The lowest possible return, from which areas are measured."""
    threshold: float
    """The return at which the task counts as solved."""


_CARTPOLE = ScoreScale(floor=0.0, threshold=195.0)
_ACROBOT = ScoreScale(floor=-500.0, threshold=-100.0)
_MOUNTAIN_CAR = ScoreScale(floor=-200.0, threshold=-110.0)
_CATCH = ScoreScale(floor=-1.0, threshold=0.9)

SCORE_SCALES: dict[str, ScoreScale] = {
    "CartPole-v0": _CARTPOLE,
    "CartPole-mod": _CARTPOLE,
    "CartPole-mod-literal": _CARTPOLE,
    "CartPole-v1": ScoreScale(floor=0.0, threshold=475.0),
    "Acrobot-v1": _ACROBOT,
    "Acrobot-mod": _ACROBOT,
    "Acrobot-mod-literal": _ACROBOT,
    "MountainCar-v0": _MOUNTAIN_CAR,
    "MountainCar-mod": _MOUNTAIN_CAR,
    "Catch-v0": _CATCH,
    "Catch-wind": _CATCH,
    "Catch-narrow": _CATCH,
}
