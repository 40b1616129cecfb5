"""Resetting the last layer after a model transfer."""

from lightning import LightningModule, Trainer
from torch import Tensor

from lit_ertransfer.agents.base import Agent
from lit_ertransfer.data.module import TransitionDataModule, data_of
from lit_ertransfer.errors import UserError
from lit_ertransfer.transfer.base import Transfer
from lit_ertransfer.transfer.weights import LoadWeights


class ResetHead(Transfer):
    """Gives each network the head that the same seed starts with from scratch."""

    other_method = "buffer"

    def setup(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        data, callbacks = data_of(trainer), trainer.callbacks  # type: ignore[attr-defined]
        for later in callbacks[callbacks.index(self) :]:
            if isinstance(later, LoadWeights) and set(later.rows(data)) & set(self.rows(data)):
                raise UserError("LoadWeights would undo ResetHead. List ResetHead after it.")

    def apply(self, agent: Agent, data: TransitionDataModule, rows: Tensor) -> str:
        networks = agent.online_networks()
        for network in networks.values():
            network.head.reset(rows)
        return f"reset the last layer of {' and '.join(name.upper() for name in networks)}"
