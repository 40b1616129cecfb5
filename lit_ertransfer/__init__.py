"""Does experience from one task help on another?

The names below load on first use, so that `report` and `--help` never import torch.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from lit_ertransfer.agents.base import Agent as Agent
    from lit_ertransfer.agents.double_dqn import DoubleDQN as DoubleDQN
    from lit_ertransfer.agents.dqn import DQN as DQN
    from lit_ertransfer.agents.dqv import DQV as DQV
    from lit_ertransfer.agents.dqv2 import DQV2 as DQV2
    from lit_ertransfer.data.module import TransitionDataModule as TransitionDataModule
    from lit_ertransfer.envs.tasks import make_env as make_env
    from lit_ertransfer.envs.tensor.env import TensorEnv as TensorEnv
    from lit_ertransfer.report.arrays import score_arrays as score_arrays
    from lit_ertransfer.runs.run import Run as Run
    from lit_ertransfer.runs.spaces import Spaces as Spaces
    from lit_ertransfer.storage.agents import load_policy as load_policy
    from lit_ertransfer.study.launch import run_study as run_study
    from lit_ertransfer.training.evaluation import Evaluate as Evaluate
    from lit_ertransfer.transfer.adaptive import AdaptiveReplay as AdaptiveReplay
    from lit_ertransfer.transfer.base import Transfer as Transfer
    from lit_ertransfer.transfer.buffer import LoadBuffer as LoadBuffer
    from lit_ertransfer.transfer.head import ResetHead as ResetHead
    from lit_ertransfer.transfer.plasticity import FreezeTorso as FreezeTorso
    from lit_ertransfer.transfer.plasticity import ShrinkAndPerturb as ShrinkAndPerturb
    from lit_ertransfer.transfer.updates import EarlyUpdates as EarlyUpdates
    from lit_ertransfer.transfer.weights import LoadWeights as LoadWeights

_HOMES = {
    "AdaptiveReplay": "transfer.adaptive",
    "Agent": "agents.base",
    "DQN": "agents.dqn",
    "DQV": "agents.dqv",
    "DQV2": "agents.dqv2",
    "DoubleDQN": "agents.double_dqn",
    "EarlyUpdates": "transfer.updates",
    "Evaluate": "training.evaluation",
    "FreezeTorso": "transfer.plasticity",
    "LoadBuffer": "transfer.buffer",
    "LoadWeights": "transfer.weights",
    "ResetHead": "transfer.head",
    "Run": "runs.run",
    "ShrinkAndPerturb": "transfer.plasticity",
    "Spaces": "runs.spaces",
    "TensorEnv": "envs.tensor.env",
    "Transfer": "transfer.base",
    "TransitionDataModule": "data.module",
    "load_policy": "storage.agents",
    "make_env": "envs.tasks",
    "run_study": "study.launch",
    "score_arrays": "report.arrays",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
