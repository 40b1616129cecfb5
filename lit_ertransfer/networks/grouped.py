"""Convolving images with one group of filters for each run.

These are custom operators, because tracing would otherwise fix the number of groups.
"""

from typing import Any

import torch
from torch import Tensor
from torch.nn.grad import conv2d_weight


@torch.library.custom_op("lit_ertransfer::convolve", mutates_args=())
def convolve(images: Tensor, weight: Tensor, stride: int) -> tuple[Tensor, Tensor]:
    """`weight` is `[runs, outputs, size, size, channels]`.

    Returns `[runs, batch, rows, columns, outputs]`, and the pixels that the gradient needs.
    """
    runs = len(images)
    planes = images.transpose(0, 1).flatten(1, 2).unbind(1)
    pixels = torch.stack(planes, -1).to(weight.dtype)  # several times faster than a permuted copy
    filters = weight.flatten(0, 1).movedim(3, 1)
    outputs = torch.conv2d(pixels.movedim(3, 1), filters, stride=stride, groups=runs)
    return outputs.unflatten(1, (runs, -1)).permute(1, 0, 3, 4, 2).contiguous(), pixels


@convolve.register_fake
def _(images: Tensor, weight: Tensor, stride: int) -> tuple[Tensor, Tensor]:
    runs, batch, channels, *sides = images.shape
    places = [(side - weight.shape[2]) // stride + 1 for side in sides]
    outputs = weight.new_empty(runs, batch, *places, weight.shape[1])
    return outputs, weight.new_empty(batch, *sides, runs * channels)


@torch.library.custom_op("lit_ertransfer::convolve_gradient", mutates_args=())
def _weight_gradient(gradient: Tensor, pixels: Tensor, weight: Tensor, stride: int) -> Tensor:
    gradient, pixels = gradient.movedim(0, 3).flatten(3).movedim(3, 1), pixels.movedim(3, 1)
    shape = weight.flatten(0, 1).movedim(3, 1).shape
    result = conv2d_weight(pixels, shape, gradient, stride, groups=len(weight))
    return result.movedim(1, 3).contiguous().view_as(weight)


_weight_gradient.register_fake(lambda gradient, pixels, weight, stride: torch.empty_like(weight))


def _save(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, Tensor]) -> None:
    _, weight, ctx.stride = inputs
    ctx.save_for_backward(output[1], weight)
    ctx.set_materialize_grads(False)


def _backward(ctx: Any, gradient: Tensor, _: None) -> tuple[None, Tensor, None]:
    pixels, weight = ctx.saved_tensors
    return None, _weight_gradient(gradient.contiguous(), pixels, weight, ctx.stride), None


convolve.register_autograd(_backward, setup_context=_save)
