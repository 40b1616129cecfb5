"""Convolutions in which each run has its own filters.

A convolution is a linear layer applied to each patch of an image. Written so, it is one batched
product for any number of runs.
"""

from collections.abc import Sequence
from itertools import product
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad

from lit_ertransfer.networks.grouped import convolve
from lit_ertransfer.networks.layers import RunLinear
from lit_ertransfer.runs.run import Run

# The share of its own mean that is taken off each first-layer filter.
CENTRING = 0.9


class Filters(NamedTuple):
    """Square filters, without padding. `size` is a multiple of `stride`."""

    outputs: int
    size: int
    stride: int

    def places(self, side: int) -> int:
        """How many times a filter fits along an image's side."""
        return (side - self.size) // self.stride + 1


class RunConvolution(RunLinear):
    """`nn.Conv2d` for each run, on `[runs, batch, height, width, channels]`.

    The inputs of `weight` are ordered by row, column and channel.
    """

    def __init__(
        self,
        runs: Sequence[Run],
        name: str,
        channels: int,
        filters: Filters,
        compute_dtype: torch.dtype | None = None,
    ) -> None:
        inputs = channels * filters.size**2
        super().__init__(runs, name, inputs, filters.outputs, compute_dtype, he_init=True)
        self.filters = filters

    def forward(self, features: Tensor) -> Tensor:
        patches = _Patches.apply(features.to(self.compute_dtype or features.dtype), self.filters)
        outputs = super().forward(patches.flatten(4).flatten(1, 3))
        return outputs.unflatten(1, patches.shape[1:4])

    def extra_repr(self) -> str:
        return str(self.filters)


class PixelConvolution(RunConvolution):
    """Takes `[runs, batch, channels, height, width]` from 0 to 255, and scales them to 1.

    Its patches would be many times larger than these bytes, so it is a grouped convolution.
    The inputs of `weight` are ordered by channel, row and column.
    """

    def centred_weight(self) -> Tensor:
        """The filters that are applied. They are nearly blind to an even background.

        On Pong its gradient drowns that of the ball, and can switch off a whole layer for good.
        """
        return self.weight - CENTRING * self.weight.mean(1, keepdim=True)

    def forward(self, features: Tensor) -> Tensor:
        _, size, stride = self.filters
        weight = (self.centred_weight() / 255).unflatten(1, (-1, size, size)).permute(0, 4, 2, 3, 1)
        weight = weight.to(self.compute_dtype or weight.dtype).contiguous()
        outputs, _ = convolve(features, weight, stride)
        return outputs + self.bias[:, None, None, None]


class _Patches(torch.autograd.Function):
    """`unfold` along height and width. Its own gradient scatters, which is far slower."""

    @staticmethod
    def forward(ctx: Any, images: Tensor, filters: Filters) -> Tensor:
        ctx.sides, ctx.filters = images.shape[2:4], filters
        _, size, stride = filters
        return images.unfold(2, size, stride).unfold(3, size, stride).movedim(4, -1).contiguous()

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:  # type: ignore[override]
        _, size, stride = ctx.filters
        # Cut into squares one stride wide, the patches tile the image once for each square.
        corners = range(0, size, stride)
        layers = []
        for top, left in product(corners, corners):
            squares = gradient[..., top : top + stride, left : left + stride, :]
            after = [(size - corner) // stride - 1 for corner in (top, left)]
            margins = (0, 0, 0, 0, left // stride, after[1], 0, 0, top // stride, after[0])
            layers.append(pad(squares.transpose(3, 4), margins))
        covered = sum(layers[1:], layers[0]).flatten(4, 5).flatten(2, 3)
        below, right = (
            side - seen for side, seen in zip(ctx.sides, covered.shape[2:4], strict=True)
        )
        return pad(covered, (0, 0, 0, right, 0, below)), None
