"""Resetting the last layer after a model transfer."""

from torch import Tensor

from lit_ertransfer.agents.base import Agent
from lit_ertransfer.data.module import TransitionDataModule
from lit_ertransfer.transfer.weights import AfterWeights


class ResetHead(AfterWeights):
    """Gives each network the head that the same seed starts with from scratch."""

    def apply(self, agent: Agent, data: TransitionDataModule, rows: Tensor) -> str:
        networks = agent.online_networks()
        for network in networks.values():
            network.head.reset(rows)
        return f"reset the last layer of {' and '.join(name.upper() for name in networks)}"
