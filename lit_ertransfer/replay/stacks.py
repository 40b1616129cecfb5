"""How the stacked frames of consecutive transitions overlap.

A segment is a stretch of transitions in which each observation is the previous next observation.
Its first observation and each transition's newest frame say all there is to know of its images.
"""

import torch
from torch import Tensor

from lit_ertransfer.errors import UserError
from lit_ertransfer.replay.transitions import Transitions
from lit_ertransfer.runs.spaces import Spaces


def frame_shape(spaces: Spaces) -> tuple[int, ...]:
    stacked, *size = spaces.observation_shape
    return (stacked // spaces.frames, *size)


def check_stacks(transitions: Transitions, spaces: Spaces) -> None:
    """Refuse images that could not be put together again from their frames."""
    before, after = transitions.observation, transitions.next_observation
    for images in (before, after):
        shape = tuple(images.shape[transitions.action.ndim :])
        if images.dtype != torch.uint8 or shape != spaces.observation_shape:
            raise UserError(
                f"The transitions have observations of shape {shape} and type {images.dtype}. "
                f"Give images of shape {spaces.observation_shape} and type torch.uint8."
            )
    channels = frame_shape(spaces)[0]
    if spaces.frames > 1 and not before[..., channels:, :, :].equal(after[..., :-channels, :, :]):
        raise UserError(
            "A next observation is not its observation moved on by one frame. Stack "
            f"{spaces.frames} frames with the newest last, and end an episode with its true final "
            "observation, not with the first of the next episode."
        )


def segment_begins(transitions: Transitions, latest: Tensor) -> Tensor:
    """Which of `[..., time]` transitions begin a segment, if the observation `latest` led them."""
    expected = torch.cat(
        [latest.unsqueeze(-4), transitions.next_observation[..., :-1, :, :, :]], -4
    )
    # Several times faster on bytes than `!=` and `any`.
    return expected.bitwise_xor_(transitions.observation).flatten(-3).amax(-1).bool()


def split_window(window: Tensor) -> tuple[Tensor, Tensor]:
    """From `[..., frames + 1, channels, height, width]`, an observation and the next one."""
    return window[..., :-1, :, :, :].flatten(-4, -3), window[..., 1:, :, :, :].flatten(-4, -3)
