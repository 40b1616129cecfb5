"""Networks that map `[runs, batch, features]` through each run's own weights."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn

from lit_ertransfer.runs.random import stream_keys, uniform
from lit_ertransfer.runs.run import Run

# Batched products are several times slower when their last axis is below a vector's width.
_NARROW = 8


class RunLinear(nn.Module):
    """`nn.Linear` for each run, with `weight` as `[runs, inputs, outputs]`.

    Args:
        name: Picks the random stream that initialises the layer.
        compute_dtype: The type of the products, if not that of the weights and the result.
    """

    def __init__(
        self,
        runs: Sequence[Run],
        name: str,
        inputs: int,
        outputs: int,
        compute_dtype: torch.dtype | None = None,
    ) -> None:
        super().__init__()
        self.inputs, self.outputs, self.compute_dtype = inputs, outputs, compute_dtype
        self._keys = stream_keys(runs, f"init/{name}")
        self.weight = nn.Parameter(torch.empty(len(runs), inputs, outputs))
        self.bias = nn.Parameter(torch.empty(len(runs), outputs))
        self.reset(torch.arange(len(runs)))

    @torch.no_grad()
    def reset(self, rows: Tensor) -> None:
        """Give these runs their initial weights, distributed as `nn.Linear`'s are."""
        keys = self._keys[rows.cpu()]
        count = (self.inputs + 1) * self.outputs
        noise = uniform(keys, torch.zeros_like(keys), count, torch.float32)
        values = ((2 * noise - 1) * self.inputs**-0.5).to(self.weight)
        values = values.view(len(keys), self.inputs + 1, self.outputs)
        self.weight[rows], self.bias[rows] = values[:, :-1], values[:, -1]

    def forward(self, features: Tensor) -> Tensor:
        weight: Tensor = self.weight
        if self.compute_dtype:
            features, weight = features.to(self.compute_dtype), weight.to(self.compute_dtype)
        if self.outputs < _NARROW:
            product = _NarrowProduct.apply(features, weight.mT)
        else:
            product = torch.bmm(features, weight)
        return product + self.bias.unsqueeze(1)


class _NarrowProduct(torch.autograd.Function):
    """`features @ weight.mT` and its gradients, each computed with the wide axis last."""

    @staticmethod
    def forward(ctx: Any, features: Tensor, weight: Tensor) -> Tensor:
        ctx.save_for_backward(features, weight)
        return torch.bmm(weight, features.mT).mT

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor]:  # type: ignore[override]
        features, weight = ctx.saved_tensors
        return torch.bmm(gradient, weight), torch.bmm(gradient.mT, features)


class Network(nn.Module):
    """A torso, which model transfer copies, and a head, which it resets."""

    def __init__(self, torso: nn.Module, head: RunLinear) -> None:
        super().__init__()
        self.torso, self.head = torso, head

    def forward(self, observation: Tensor) -> Tensor:
        return self.head(self.torso(observation))


def perceptron(runs: Sequence[Run], name: str, sizes: Sequence[int]) -> Network:
    """A ReLU network with layers of the given sizes, from the input to the output."""
    torso = nn.Sequential()
    for depth, (inputs, outputs) in enumerate(pairwise(sizes[:-1])):
        torso.extend([RunLinear(runs, f"{name}/{depth}", inputs, outputs), nn.ReLU()])
    return Network(torso, RunLinear(runs, f"{name}/head", *sizes[-2:]))
