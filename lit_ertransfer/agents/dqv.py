"""DQV (Sabatelli et al., 2018); Equations 3.5 and 3.6 of the thesis."""

from collections.abc import Sequence
from typing import Any

from torch import Tensor

from lit_ertransfer.agents.base import Agent
from lit_ertransfer.networks.layers import Network
from lit_ertransfer.replay.transitions import Transitions


class DQV(Agent):
    """Q and a separate state-value network V both learn towards V's target network."""

    def __init__(self, *, target_sync: str = "5 episodes", **settings: Any) -> None:
        """
        Args:
            target_sync: How often the target network is copied, as "N episodes" or "N steps".
        """
        super().__init__(target_sync=target_sync, **settings)

    def build_networks(self) -> None:
        super().build_networks()
        self.v = self.value_network()
        self.v_target = self.target_of(self.v)

    def value_network(self) -> Network:
        return self.network("v", 1)

    def values(self, observation: Tensor) -> tuple[Tensor, Tensor]:
        return self.q(observation), self.v(observation)

    def td_errors(self, batch: Transitions) -> Sequence[Tensor]:
        target = self.td_target(batch, self.v_target(batch.next_observation))
        q_values, state_value = self.values(batch.observation)
        return [target - self.chosen(q_values, batch.action), target - state_value]
