"""Which layers a network has, given what the agent sees."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import nn

from lit_ertransfer.networks.convolution import Filters, PixelConvolution, RunConvolution
from lit_ertransfer.networks.layers import Network, RunLinear
from lit_ertransfer.runs.run import Run
from lit_ertransfer.runs.spaces import Spaces


class _Design(NamedTuple):
    convolutions: tuple[Filters, ...]
    hidden_sizes: tuple[int, ...]


_PERCEPTRON = _Design((), (32, 32))
# Young and Tian, 2019.
_SMALL_CNN = _Design((Filters(16, 3, 1),), (128,))
# Mnih et al., 2015.
_NATURE_CNN = _Design((Filters(32, 8, 4), Filters(64, 4, 2), Filters(64, 3, 1)), (512,))
_SHORTEST_NATURE_SIDE = 36


class LayerShape(NamedTuple):
    """A layer multiplies `fan_in` by `outputs` numbers at each of an observation's `positions`."""

    fan_in: int
    outputs: int
    positions: int


def _design(spaces: Spaces) -> _Design:
    if not spaces.is_image:
        return _PERCEPTRON
    fits = min(spaces.observation_shape[1:]) >= _SHORTEST_NATURE_SIDE
    return _NATURE_CNN if fits else _SMALL_CNN


def usual_hidden_sizes(spaces: Spaces) -> list[int]:
    return list(_design(spaces).hidden_sizes)


def layer_shapes(
    spaces: Spaces, hidden_sizes: Sequence[int] | None, outputs: int
) -> list[LayerShape]:
    """Every layer of `build_network`'s result, the head last, without building it."""
    design, shapes = _design(spaces), []
    channels, height, width = (
        spaces.observation_shape if spaces.is_image else (*spaces.observation_shape, 1, 1)
    )
    for filters in design.convolutions:
        height, width = filters.places(height), filters.places(width)
        shapes.append(LayerShape(channels * filters.size**2, filters.outputs, height * width))
        channels = filters.outputs
    features = channels * height * width
    for size in (*(design.hidden_sizes if hidden_sizes is None else hidden_sizes), outputs):
        shapes.append(LayerShape(features, size, 1))
        features = size
    return shapes


def build_network(
    runs: Sequence[Run],
    name: str,
    spaces: Spaces,
    hidden_sizes: Sequence[int] | None,
    outputs: int,
    compute_dtype: torch.dtype | None = None,
) -> Network:
    """A ReLU network: convolutions if it sees images, then the hidden layers, then the head.

    Args:
        name: Picks the random streams that initialise the layers.
        hidden_sizes: None for the usual ones.
        compute_dtype: The type of the torso's products, if not that of the weights.
    """
    convolutions = _design(spaces).convolutions
    *hidden, head = layer_shapes(spaces, hidden_sizes, outputs)[len(convolutions) :]
    torso, channels = nn.Sequential(), spaces.observation_shape[0]
    for depth, filters in enumerate(convolutions):
        kind = RunConvolution if depth else PixelConvolution
        torso.extend([kind(runs, f"{name}/{depth}", channels, filters, compute_dtype), nn.ReLU()])
        channels = filters.outputs
    if convolutions:
        torso.append(nn.Flatten(2))
    for depth, (inputs, width, _) in enumerate(hidden, len(convolutions)):
        layer = RunLinear(runs, f"{name}/{depth}", inputs, width, compute_dtype, spaces.is_image)
        torso.extend([layer, nn.ReLU()])
    return Network(torso, RunLinear(runs, f"{name}/head", head.fan_in, outputs))
