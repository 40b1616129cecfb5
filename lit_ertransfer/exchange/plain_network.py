"""One run's Q-network in plain `torch.nn` layers."""

from pathlib import Path

import torch
from safetensors.torch import save
from torch import Tensor, nn

from lit_ertransfer.errors import UserError
from lit_ertransfer.files import atomic
from lit_ertransfer.networks.convolution import PixelConvolution, RunConvolution
from lit_ertransfer.networks.layers import Network, RunLinear

SUFFIXES = (".pt", ".pth", ".safetensors")


def plain_network(q: Network) -> nn.Sequential:
    """It takes `[batch, features]`, or `[batch, channels, height, width]` scaled from 0 to 1."""
    if type(q) is not Network or type(q.torso) is not nn.Sequential:
        raise _unknown(q)
    plain, channels = nn.Sequential(), None
    for layer in (*q.torso, q.head):
        if isinstance(layer, RunConvolution) and type(layer) in (RunConvolution, PixelConvolution):
            plain.append(_convolution(layer))
            channels = layer.outputs
        elif type(layer) is RunLinear:
            weight = layer.weight[0].T
            if channels:  # our convolutions leave their channels last
                weight, channels = weight.unflatten(1, (-1, channels)).mT.flatten(1), None
            plain.append(_filled(nn.Linear(layer.inputs, layer.outputs), weight, layer.bias[0]))
        elif type(layer) in (nn.ReLU, nn.Flatten):
            plain.append(nn.ReLU() if type(layer) is nn.ReLU else nn.Flatten())
        else:
            raise _unknown(layer)
    return plain


def _convolution(layer: RunConvolution) -> nn.Module:
    (outputs, size, stride), weight = layer.filters, layer.weight[0].T
    if isinstance(layer, PixelConvolution):
        weight = layer.centred_weight()[0].T.unflatten(1, (-1, size, size))
    else:
        weight = weight.unflatten(1, (size, size, -1)).movedim(-1, 1)
    return _filled(nn.Conv2d(weight.shape[1], outputs, size, stride), weight, layer.bias[0])


def _filled(layer: nn.Module, weight: Tensor, bias: Tensor) -> nn.Module:
    layer.to(weight).load_state_dict({"weight": weight, "bias": bias})
    return layer


def _unknown(layer: nn.Module) -> UserError:
    return UserError(
        f"This agent's {type(layer).__name__} cannot be written as plain layers. "
        "Take its network with lit_ertransfer.load_policy."
    )


def as_code(network: nn.Sequential) -> str:
    return "\n".join(["nn.Sequential(", *(f"    nn.{layer}," for layer in network), ")"])


def write_network(path: Path, network: nn.Sequential) -> None:
    with atomic(path) as draft, draft.open("wb") as file:
        if path.suffix.lower() == ".safetensors":
            file.write(save(network.state_dict()))
        else:
            torch.save(network.state_dict(), file)
