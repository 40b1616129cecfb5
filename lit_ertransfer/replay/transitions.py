"""Transitions as plain tensors, and as the TensorDicts that TorchRL passes around."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import torch
from tensordict import TensorDict, TensorDictBase
from torch import Tensor

OWN, TRANSFERRED = 0, 1
# `done` cannot stand in for `terminated`, or time limits would not bootstrap.
NEEDED_KEYS = (
    "observation",
    "action",
    ("next", "observation"),
    ("next", "reward"),
    ("next", "terminated"),
)


class Transitions(NamedTuple):
    """Any leading axes; `reward`, `terminated` and `truncated` end in an axis of length 1."""

    observation: Tensor
    action: Tensor
    reward: Tensor
    next_observation: Tensor
    terminated: Tensor
    truncated: Tensor
    origin: Tensor

    @classmethod
    def from_tensordict(cls, data: TensorDictBase) -> "Transitions":
        after, column = data["next"], (*data.batch_size, 1)
        terminated = after["terminated"].reshape(column).bool()
        done = after.get("done", terminated).reshape(column).bool()
        return cls(
            observation=data["observation"],
            action=data["action"],
            reward=after["reward"].reshape(column),
            next_observation=after["observation"],
            terminated=terminated,
            truncated=after.get("truncated", done & ~terminated).reshape(column).bool(),
            origin=data.get("origin", torch.full_like(data["action"], OWN)),
        )

    @classmethod
    def join(cls, parts: Iterable["Transitions"]) -> "Transitions":
        return cls(*(torch.cat(field) for field in zip(*parts, strict=True)))

    def at(self, index: Any) -> "Transitions":
        """Index every field's leading axes."""
        return Transitions(*(field[index] for field in self))

    def split(self, length: int) -> Iterator["Transitions"]:
        """Views of at most `length` along the first axis."""
        return (self.at(slice(at, at + length)) for at in range(0, len(self.action), length))

    def to_tensordict(self) -> TensorDict:
        after = {
            "observation": self.next_observation,
            "reward": self.reward,
            "terminated": self.terminated,
            "truncated": self.truncated,
            "done": self.terminated | self.truncated,
        }
        before = {"observation": self.observation, "action": self.action, "origin": self.origin}
        return TensorDict({**before, "next": after}, batch_size=self.action.shape)
