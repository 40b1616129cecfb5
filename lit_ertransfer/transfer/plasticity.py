"""Making copied weights harder or easier to change."""

from collections.abc import Collection

from torch import Tensor

from lit_ertransfer.agents.base import Agent
from lit_ertransfer.checks import require
from lit_ertransfer.data.module import TransitionDataModule
from lit_ertransfer.transfer.base import Transfer
from lit_ertransfer.transfer.weights import AfterWeights


class FreezeTorso(Transfer):
    """Only the Q-network's head learns. A V-network of its own learns as before."""

    other_method = "buffer"

    def apply(self, agent: Agent, data: TransitionDataModule, rows: Tensor) -> str:
        agent.torso_is_frozen[rows] = True
        return "froze the hidden layers of Q"


class ShrinkAndPerturb(AfterWeights):
    """shrink * copied weights + perturb * initial weights (Ash and Adams, 2020).

    Args:
        variant: The label, or labels, of the runs to change. The default is as in `Transfer`.
        shrink: The factor on the copied weights.
        perturb: The factor on those that the same seed starts with from scratch.
        copy_v: Whether V was copied, and so is treated like Q.
    """

    def __init__(
        self,
        variant: str | Collection[str] | None = None,
        *,
        shrink: float = 0.5,
        perturb: float = 0.1,
        copy_v: bool = False,
    ) -> None:
        super().__init__(variant)
        require("transfer.shrink", shrink, at_least=0, at_most=1)
        require("transfer.perturb", perturb, at_least=0)
        self.shrink, self.perturb, self.copy_v = shrink, perturb, copy_v

    def apply(self, agent: Agent, data: TransitionDataModule, rows: Tensor) -> str:
        networks = [agent.q, *([agent.get_submodule("v")] if self.copy_v else [])]
        layers = {each: None for network in networks for each in network.modules()}
        for layer in layers:
            if parameters := list(layer.parameters(recurse=False)):
                copied = [parameter[rows] for parameter in parameters]
                layer.reset(rows)  # type: ignore[operator]
                for parameter, before in zip(parameters, copied, strict=True):
                    parameter[rows] = self.shrink * before + self.perturb * parameter[rows]
        return f"shrank the weights by {self.shrink:g} and added {self.perturb:g} of fresh ones"
