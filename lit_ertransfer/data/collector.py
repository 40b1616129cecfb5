"""A TorchRL collector whose step is a plain function of tensors, so that it can be compiled."""

import torch
from tensordict import TensorDictBase
from tensordict.nn import TensorDictModule
from torch import Tensor
from torchrl.collectors import Collector

from lit_ertransfer.envs.base import RunEnv
from lit_ertransfer.replay.transitions import OWN, Transitions
from lit_ertransfer.runs.compiled import Step


class RunCollector(Collector):
    """Yields what a stock `Collector` would, `steps` steps of each env at a time.

    Args:
        env: A batch of envs.
        policy: A module from `observation` to `action`.
        steps: The length of each rollout.
    """

    def __init__(self, env: RunEnv, policy: TensorDictModule, steps: int = 1) -> None:
        self._policy_function, self._steps = policy.module, steps
        super().__init__(
            env,
            policy,
            frames_per_batch=steps * env.batch_size.numel(),
            use_buffers=False,
            track_traj_ids=False,
            trust_policy=True,
            auto_register_policy_transforms=False,
        )

    def act(self, observation: Tensor) -> tuple[Tensor]:
        return (self._policy_function(observation),)

    def step(self, act: Step | None = None) -> Transitions:
        """Act once in each env, and begin a new episode where one ends.

        `act` is `self.act` compiled, for an env that cannot be compiled along with it.
        """
        observation = self.env.observation()
        (action,) = (act or self.act)(observation)
        outcome = self.env.move(action)
        self.env.restart(outcome.terminated | outcome.truncated)
        return Transitions(
            observation=observation,
            action=action,
            reward=outcome.reward.unsqueeze(-1),
            next_observation=outcome.observation,
            terminated=outcome.terminated.unsqueeze(-1),
            truncated=outcome.truncated.unsqueeze(-1),
            origin=torch.full_like(action, OWN),
        )

    @torch.no_grad()
    def rollout(self) -> TensorDictBase:
        steps = [self.step() for _ in range(self._steps)]
        time_axis = len(self.env.batch_size)
        fields = (torch.stack(field, time_axis) for field in zip(*steps, strict=True))
        return Transitions(*fields).to_tensordict()
