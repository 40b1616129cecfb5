"""Convolutions in which each run has its own filters.

A convolution is a linear layer applied to each patch of an image. Written so, it is one batched
product for any number of runs. A grouped convolution would fix that number when it is compiled.
"""

from collections.abc import Sequence
from itertools import product
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad

from lit_ertransfer.networks.layers import RunLinear
from lit_ertransfer.runs.run import Run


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
        super().__init__(runs, name, channels * filters.size**2, filters.outputs, compute_dtype)
        self.filters = filters

    def patches(self, images: Tensor) -> Tensor:
        """`[runs, batch, rows, columns, ...]`, in the order of the weight's inputs."""
        return _Patches.apply(images.to(self.compute_dtype or images.dtype), self.filters)

    def forward(self, features: Tensor) -> Tensor:
        patches = self.patches(features)
        outputs = super().forward(patches.flatten(4).flatten(1, 3))
        return outputs.unflatten(1, patches.shape[1:4])

    def extra_repr(self) -> str:
        return str(self.filters)


class PixelConvolution(RunConvolution):
    """The first layer, which takes `[runs, batch, channels, height, width]` from 0 to 255.

    The inputs of `weight` are ordered by channel, row and column, as the pixels are.
    """

    def patches(self, images: Tensor) -> Tensor:
        _, size, stride = self.filters
        scaled = _cast(images, self.compute_dtype or self.weight.dtype) * (1 / 255)
        return scaled.unfold(3, size, stride).unfold(4, size, stride).movedim(2, 4)


@torch.library.custom_op("lit_ertransfer::cast", mutates_args=())
def _cast(images: Tensor, dtype: torch.dtype) -> Tensor:
    """Hidden from Inductor, whose loops read bytes ten times slower than ATen's."""
    return images.to(dtype, memory_format=torch.contiguous_format, copy=True)


_cast.register_fake(lambda images, dtype: images.new_empty(images.shape, dtype=dtype))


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
