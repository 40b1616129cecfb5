"""DQN (Mnih et al., 2013); Equation 3.2 of the thesis."""

from collections.abc import Sequence

from torch import Tensor

from lit_ertransfer.agents.base import Agent
from lit_ertransfer.replay.transitions import Transitions


class DQN(Agent):
    """Q learns towards the best action value of its own target network."""

    def build_networks(self) -> None:
        super().build_networks()
        self.q_target = self.target_of(self.q)

    def next_value(self, next_observation: Tensor) -> Tensor:
        return self.q_target(next_observation).amax(-1, keepdim=True)

    def td_errors(self, batch: Transitions) -> Sequence[Tensor]:
        target = self.td_target(batch, self.next_value(batch.next_observation))
        return [target - self.chosen(self.q(batch.observation), batch.action)]
