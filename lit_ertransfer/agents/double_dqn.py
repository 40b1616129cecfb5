"""Double DQN (Van Hasselt, Guez and Silver, 2016); Equation 3.3 of the thesis."""

from torch import Tensor

from lit_ertransfer.agents.dqn import DQN


class DoubleDQN(DQN):
    """The online network picks the next action; the target network values it."""

    def next_value(self, next_observation: Tensor) -> Tensor:
        choice = self.q(next_observation).argmax(-1)
        return self.chosen(self.q_target(next_observation), choice)
