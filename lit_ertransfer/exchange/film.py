"""Filming a policy as it plays."""

import warnings
from collections.abc import Mapping
from contextlib import closing
from dataclasses import dataclass
from math import ceil
from pathlib import Path

import gymnasium
import numpy as np

from lit_ertransfer.envs.gym.atari import FRAME_SKIP, AtariRecipe
from lit_ertransfer.envs.gym.env import Seat
from lit_ertransfer.envs.gym.task import Recipe
from lit_ertransfer.envs.task import Task
from lit_ertransfer.errors import UserError
from lit_ertransfer.exchange.gif import MOST_FRAMES_PER_SECOND, GifWriter
from lit_ertransfer.exchange.recipes import recipe_of
from lit_ertransfer.files import atomic
from lit_ertransfer.storage.policy import Policy
from lit_ertransfer.usercode import blamed

MOST_BYTES = 25 * 10**6
_ATARI_FRAMES_PER_SECOND, _USUAL_STEPS_PER_SECOND = 60, 30
_PAUSE_SECONDS = 0.5


@dataclass
class Episode:
    score: float = 0.0
    steps: int = 0
    # False if the film ended first.
    is_whole: bool = False


@dataclass(frozen=True)
class Film:
    episodes: list[Episode]
    seconds: float
    size: int


def film(
    policy: Policy,
    task: Task,
    physics: Mapping[str, float],
    out: Path,
    episodes: int,
    seconds: float,
) -> Film:
    """Episode `n` is reset with the seed `n`. The film ends at `seconds` or `MOST_BYTES`."""
    if task.spaces != policy.spaces:
        raise UserError(
            f"The agent has {policy.spaces}, but {task.name} now has {task.spaces}. "
            "Restore the env as it was, or train again."
        )
    recipe = recipe_of(task, physics)
    played: list[Episode] = []
    with closing(_drawing_env(recipe)) as env, atomic(out) as draft, draft.open("wb") as file:
        seat, gif = Seat(env, task.spaces.first_action, task.time_limit), GifWriter(file)
        pace = _steps_per_second(recipe, env)
        stride = ceil(pace / MOST_FRAMES_PER_SECOND)

        def has_room() -> bool:
            return gif.seconds < seconds - 1e-6 and gif.bytes_written < MOST_BYTES

        while len(played) < episodes and (not played or has_room()):
            with blamed(f"The env {task.name} fails"):
                seat.begin(seed=len(played))
            played.append(episode := Episode())
            while not episode.is_whole and has_room():
                if episode.steps % stride == 0:
                    gif.add(_picture(env, task.name), stride / pace)
                action = policy(seat.observation) - task.spaces.first_action
                with blamed(f"The env {task.name} fails"):
                    episode.score += seat.step(action)
                episode.steps += 1
                episode.is_whole = seat.terminated or seat.truncated
            gif.add(_picture(env, task.name), _PAUSE_SECONDS)
        gif.finish()
        return Film(played, gif.seconds, gif.bytes_written)


def _drawing_env(recipe: Recipe) -> gymnasium.Env:
    with closing(recipe.make()) as plain:
        if "rgb_array" not in plain.metadata.get("render_modes", ()):
            raise UserError(
                f"{recipe.name} cannot draw itself. Give it the render_mode rgb_array, "
                'and list that in its metadata["render_modes"].'
            )
    return recipe.make(render_mode="rgb_array")


def _steps_per_second(recipe: Recipe, env: gymnasium.Env) -> float:
    if isinstance(recipe, AtariRecipe):
        return _ATARI_FRAMES_PER_SECOND / FRAME_SKIP
    return max(1, env.metadata.get("render_fps") or _USUAL_STEPS_PER_SECOND)


def _picture(env: gymnasium.Env, name: str) -> np.ndarray:
    with blamed(f"Drawing {name} fails"), warnings.catch_warnings(action="ignore"):
        try:
            pixels = np.asarray(env.render())
        except gymnasium.error.DependencyNotInstalled as error:
            raise UserError(f"{name} needs another package to draw itself: {error}") from error
    if pixels.dtype != np.uint8 or pixels.ndim != 3 or pixels.shape[2] != 3 or not pixels.size:
        raise UserError(
            f"{name} draws {pixels.dtype} of shape {pixels.shape}. "
            "Have its `render` return [height, width, 3] of uint8."
        )
    return pixels
