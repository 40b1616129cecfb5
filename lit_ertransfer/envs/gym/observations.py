"""From any Gymnasium observation to what agents see: an image of bytes, or a flat vector."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import gymnasium
import numpy as np
from gymnasium import ActionWrapper, RewardWrapper
from gymnasium.spaces import Box, Space, flatdim, flatten
from gymnasium.wrappers import FrameStackObservation, RecordEpisodeStatistics, TimeLimit

# Below this a grid is a board rather than a picture, and a convolution has little to share.
_SMALLEST_SIDE = 5
# Under these, a stack of frames still moves on by one frame a step.
_LEAVE_STEPS_ALONE = (ActionWrapper, RewardWrapper, RecordEpisodeStatistics, TimeLimit)


class Reader(NamedTuple):
    shape: tuple[int, ...]
    frames: int
    read: Callable[[Any], np.ndarray]


def reader_for(env: gymnasium.Env) -> Reader:
    while isinstance(env, _LEAVE_STEPS_ALONE):
        env = env.env
    space = env.observation_space
    stacks = isinstance(env, FrameStackObservation)
    frame = env.env.observation_space if stacks else space  # type: ignore[attr-defined]
    if not _is_image(frame):
        return Reader((flatdim(space),), 0, partial(flatten, space))  # type: ignore[arg-type]
    assert isinstance(frame, Box)
    frames = env.stack_size if stacks else 1  # type: ignore[attr-defined]
    channels, *sides = _channels_first(np.empty((1, *frame.shape), bool)).shape[1:]
    shape, gain = (frames * channels, *sides), np.uint8(255 // max(1, int(frame.high.max())))

    def read(observation: Any) -> np.ndarray:
        stack = np.asarray(observation, np.uint8).reshape(frames, *frame.shape)
        return _channels_first(stack).reshape(shape) * gain

    return Reader(shape, frames, read)


def _is_image(space: Space) -> bool:
    if not isinstance(space, Box) or space.dtype not in (np.uint8, np.bool_):
        return False
    return len(space.shape) in (2, 3) and sorted(space.shape)[-2] >= _SMALLEST_SIDE


def _channels_first(frames: np.ndarray) -> np.ndarray:
    """`[frames, channels, height, width]`. Channels are the shorter of a frame's outer axes."""
    if frames.ndim == 3:
        return frames[:, None]
    return np.moveaxis(frames, -1, 1) if frames.shape[-1] <= frames.shape[1] else frames
