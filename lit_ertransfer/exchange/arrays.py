"""Transitions as other tools name them, and the checks on those that come in."""

from collections.abc import Iterator, Mapping
from typing import Any

import gymnasium
import numpy as np
import torch
from gymnasium import spaces as gym_spaces

from lit_ertransfer.envs.gym.observations import reader_for
from lit_ertransfer.errors import UserError
from lit_ertransfer.replay.transitions import OWN, Transitions
from lit_ertransfer.runs.spaces import Spaces

KEYS = ("observations", "actions", "rewards", "next_observations", "terminations", "truncations")
# Optional. Two Atari setups may have as many actions and mean other things by them.
ACTION_NAMES = "action_names"

# Each of `KEYS` with time first. Observations may be dicts or tuples of arrays.
Arrays = Mapping[str, Any]


def to_arrays(piece: Transitions, spaces: Spaces) -> dict[str, np.ndarray]:
    """Observations as agents see them, and actions as the env numbers them."""
    fields = (
        piece.observation,
        piece.action + spaces.first_action,
        piece.reward[:, 0],
        piece.next_observation,
        piece.terminated[:, 0],
        piece.truncated[:, 0],
    )
    return {key: field.numpy() for key, field in zip(KEYS, fields, strict=True)}


def check_action_names(names: Any, spaces: Spaces) -> None:
    given = tuple(map(str, np.ravel(names)))
    if given and given != spaces.action_names:
        raise UserError(
            f"The actions are {', '.join(given)}, but the env has {spaces}. "
            f"Add --options '{{actions: [{', '.join(given)}]}}'."
        )


class Intake:
    """Turns arrays into transitions of `env`, or refuses them."""

    def __init__(self, env: gymnasium.Env, spaces: Spaces) -> None:
        self.spaces, self._space, self._read = spaces, env.observation_space, reader_for(env).read

    def transitions(self, arrays: Arrays) -> Transitions:
        count, first = len(arrays["rewards"]), self.spaces.first_action
        action = _column(arrays, "actions", count, range(first, first + self.spaces.actions))
        terminated, truncated = (_column(arrays, key, count, range(2)) for key in KEYS[4:])
        fields = (
            self._observations(arrays, "observations", count),
            action.astype(np.int64) - first,
            _floats(_column(arrays, "rewards", count), "rewards")[:, None],
            self._observations(arrays, "next_observations", count),
            terminated.astype(bool)[:, None],
            truncated.astype(bool)[:, None],
            np.full(count, OWN, np.int64),
        )
        return Transitions(*(torch.from_numpy(np.array(field, order="C")) for field in fields))

    def _observations(self, arrays: Arrays, key: str, count: int) -> np.ndarray:
        given, space, spaces = arrays[key], self._space, self.spaces
        is_as_seen = getattr(given, "shape", None) == (count, *spaces.observation_shape)
        if spaces.is_image and isinstance(given, np.ndarray):
            highest = 255 if is_as_seen else int(space.high.max())  # type: ignore[attr-defined]
            if given.dtype.kind not in "iub" or given.min() < 0 or given.max() > highest:
                raise UserError(
                    f"`{key}` has the type {given.dtype}, or values outside 0 to {highest}. "
                    "Give the images as uint8, unscaled."
                )
            # An env whose pixels end below 255 has them stretched, which the shape cannot show.
            is_as_seen &= given.shape[1:] != space.shape or given.max() > space.high.max()  # type: ignore[attr-defined]
        if not is_as_seen:
            try:
                given = np.stack([self._read(row) for row in _rows(space, given, count)])
            except (ValueError, TypeError, LookupError) as error:
                raise UserError(
                    f"`{key}` does not fit the env ({error}). Give one for each reward, as the env "
                    f"does, or of shape {spaces.observation_shape}. Check --env and --options."
                ) from error
        return given.astype(np.uint8, copy=False) if spaces.is_image else _floats(given, key)


def _rows(space: gym_spaces.Space, given: Any, count: int) -> Iterator[Any]:
    """The env's own observations, one by one."""
    if isinstance(space, gym_spaces.Dict):
        columns = [_rows(space[name], given[name], count) for name in space]
        return (dict(zip(space, row, strict=True)) for row in zip(*columns, strict=True))
    if isinstance(space, gym_spaces.Tuple):
        pairs = zip(space, given if isinstance(given, tuple) else given.T, strict=True)
        return zip(*(_rows(part, column, count) for part, column in pairs), strict=True)
    shape, found = (count, *(space.shape or ())), np.shape(given)
    if found != shape and (space.shape or found != (count, 1)):
        raise ValueError(f"{count:,} rows have the shape {found}, not {shape}")
    rows = given.reshape(shape)
    if not isinstance(space, gym_spaces.Box):
        whole = rows.astype(space.dtype)
        if (whole != rows).any() or not all(row in space for row in whole):
            raise ValueError(f"some values are outside {space}")
        return iter(whole)
    if not np.isfinite(rows).all():
        raise ValueError("some values are not finite")
    return iter(rows)


def _column(arrays: Arrays, key: str, count: int, allowed: range | None = None) -> np.ndarray:
    if (shape := np.shape(arrays[key])) not in ((count,), (count, 1)):
        raise UserError(
            f"`{key}` has rows of shape {shape[1:]}, or is not as long as `rewards`. Give one "
            "number for each transition, and join the transitions of several envs end to end."
        )
    column = _numbers(arrays[key], key).reshape(count)
    if allowed is not None and len(outside := column[~np.isin(column, allowed)]):
        raise UserError(
            f"`{key}` holds {outside[0]}. Give whole numbers from {allowed[0]} to {allowed[-1]}."
        )
    return column


def _numbers(array: np.ndarray, key: str) -> np.ndarray:
    if array.dtype.kind not in "biuf":
        raise UserError(f"`{key}` has the type {array.dtype}. Give real numbers.")
    return array


def _floats(array: np.ndarray, key: str) -> np.ndarray:
    with np.errstate(over="ignore"):
        floats = _numbers(array, key).astype(np.float32)
    if not np.isfinite(floats).all():
        raise UserError(
            f"`{key}` holds a NaN, an infinity or a number too large for float32. "
            "Leave those rows out."
        )
    return floats
