"""The TorchRL env behind every task: one copy, or several, for each run."""

from typing import Any, ClassVar, NamedTuple

import torch
from tensordict import TensorDict, TensorDictBase
from torch import Tensor
from torchrl.data import Bounded, Categorical, Composite, Unbounded
from torchrl.envs import EnvBase

from lit_ertransfer.runs.random import stream_keys
from lit_ertransfer.runs.run import Run
from lit_ertransfer.runs.spaces import Spaces


class Outcome(NamedTuple):
    observation: Tensor
    reward: Tensor
    terminated: Tensor
    truncated: Tensor


class RunEnv(EnvBase):
    """Training calls `observation`, `move` and `restart`. TorchRL's interface is built on them.

    Args:
        keys: The streams that episodes start from: `[runs]`, or `[runs, copies]` for several
            episodes of each run at once.
    """

    # Whether those three are tensor code alone, and so can be compiled.
    is_traceable: ClassVar[bool]
    # How many episodes an evaluation plays side by side.
    episodes_at_once: ClassVar[int]

    keys: Tensor
    episodes_begun: Tensor

    def __init__(
        self, spaces: Spaces, keys: Tensor, dtype: torch.dtype, device: torch.device | str
    ) -> None:
        super().__init__(batch_size=keys.shape, device=torch.device(device))
        self.register_buffer("keys", keys.to(device))
        self.register_buffer("episodes_begun", torch.zeros_like(self.keys))

        shape, flag = self.batch_size, (*self.batch_size, 1)
        seen = (*shape, *spaces.observation_shape)
        observation = (
            Bounded(0, 255, seen, dtype=torch.uint8)
            if spaces.is_image
            else Unbounded(seen, dtype=dtype)
        )
        self.observation_spec = Composite(observation=observation, shape=shape)
        self.action_spec = Categorical(spaces.actions, shape=shape)
        self.reward_spec = Unbounded(flag, dtype=dtype)
        endings = ("done", "terminated", "truncated")
        self.done_spec = Composite(
            {name: Categorical(2, shape=flag, dtype=torch.bool) for name in endings}, shape=shape
        )

    def observation(self) -> Tensor:
        raise NotImplementedError

    def move(self, action: Tensor) -> Outcome:
        """Take one step. An episode that ends is not left until `restart`."""
        raise NotImplementedError

    def restart(self, which: Tensor) -> None:
        """Begin a new episode where `which` is true."""
        raise NotImplementedError

    def begin_episodes(self, numbers: Tensor) -> None:
        """Drop every episode, and begin in each run the one with this number."""
        self.episodes_begun.copy_(numbers.view(-1, *[1] * (self.keys.ndim - 1)))
        self.restart(torch.ones_like(self.keys, dtype=torch.bool))

    def saved(self) -> dict[str, Any]:
        return dict(self.named_buffers())

    def restore(self, saved: dict[str, Any]) -> Tensor:
        """Go back to `saved`. Returns the runs that had to begin a new episode instead."""
        for name, tensor in self.named_buffers():
            tensor.copy_(saved[name])
        return torch.zeros_like(self.keys, dtype=torch.bool)

    def _step(self, tensordict: TensorDictBase) -> TensorDictBase:
        outcome = self.move(tensordict["action"])
        columns = {
            "reward": outcome.reward,
            "terminated": outcome.terminated,
            "truncated": outcome.truncated,
            "done": outcome.terminated | outcome.truncated,
        }
        entries = {name: column.unsqueeze(-1) for name, column in columns.items()}
        return TensorDict({"observation": outcome.observation, **entries}, self.batch_size)

    def _reset(self, tensordict: TensorDictBase | None = None, **_: object) -> TensorDictBase:
        everywhere = torch.ones_like(self.keys, dtype=torch.bool)
        which = everywhere if tensordict is None else tensordict.get("_reset", everywhere)
        self.restart(which.reshape(self.batch_size))
        return self.full_done_spec.zero().set("observation", self.observation())

    def _set_seed(self, seed: int | None) -> None:
        runs = [Run(type(self).__name__, (seed or 0) + at) for at in range(self.keys.numel())]
        self.keys.copy_(stream_keys(runs, "resets").view_as(self.keys))
        self.episodes_begun.zero_()
