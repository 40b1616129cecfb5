"""Finding the episodes in transitions that are in the order played."""

from collections.abc import Iterable
from typing import NamedTuple

import torch
from torch import Tensor

from lit_ertransfer.replay.transitions import Transitions


class Episodes(NamedTuple):
    """One entry for each. An episode is whole if its end is there, and is otherwise cut short."""

    lengths: Tensor
    returns: Tensor
    whole: Tensor


def find_episodes(parts: Iterable[Transitions]) -> Episodes:
    """One ends where the env says so, or where the next transition does not go on from it."""
    rewards, dones, breaks, latest = [], [], [], None
    for part in parts:
        before, after = part.observation.flatten(1), part.next_observation.flatten(1)
        expected = torch.cat([before[:1] if latest is None else latest, after[:-1]])
        breaks.append((expected != before).any(1))
        rewards.append(part.reward[:, 0].double())
        dones.append((part.terminated | part.truncated)[:, 0])
        latest = after[-1:].clone()
    done = torch.cat(dones)
    ends = done | torch.cat(breaks).roll(-1)
    ends[-1] = True
    last = ends.nonzero()[:, 0]
    lengths = last.diff(prepend=last.new_tensor([-1]))
    returns = torch.segment_reduce(torch.cat(rewards), "sum", lengths=lengths)
    return Episodes(lengths, returns, done[last])
