"""Buffer transfer: the target starts with the source's experience in its replay buffer."""

from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

import torch
from tensordict import TensorDictBase
from torch import Tensor
from torchrl.data import ReplayBuffer

from lit_ertransfer.agents.base import Agent
from lit_ertransfer.checks import require_count
from lit_ertransfer.data.module import TransitionDataModule
from lit_ertransfer.errors import UserError
from lit_ertransfer.replay.buffer import RunReplayBuffer
from lit_ertransfer.replay.transitions import NEEDED_KEYS, TRANSFERRED, Transitions
from lit_ertransfer.storage.sources import Source
from lit_ertransfer.transfer.actions import action_map
from lit_ertransfer.transfer.base import Transfer, one_for_each


class LoadBuffer(Transfer):
    """Fills the replay buffer. The source's transitions leave it first, as the oldest.

    Args:
        source: The folder of a stored source, a replay buffer, or transitions with TorchRL's
            standard keys: `[time]` for all chosen runs, or `[runs, time]`.
        variant: The label, or labels, of the runs to change. The default is as in `Transfer`.
        transitions: How many to take. The default is all.
    """

    other_method = "model"

    def __init__(
        self,
        source: Path | str | TensorDictBase | ReplayBuffer,
        variant: str | Collection[str] | None = None,
        transitions: int | None = None,
    ) -> None:
        super().__init__(variant)
        if transitions is not None:
            require_count("transitions", transitions)
        self.source = source[:] if isinstance(source, ReplayBuffer) else source
        self._spaces = source.spaces if isinstance(source, RunReplayBuffer) else None
        self.count = transitions

    def apply(self, agent: Agent, data: TransitionDataModule, rows: Tensor) -> str:
        offered = 0
        for row, parts in zip(rows.tolist(), self._datasets(data, rows), strict=True):
            count = 0
            for part in parts:
                origin = torch.full_like(part.action, TRANSFERRED)
                data.buffer.storage.append_many(row, part._replace(origin=origin))
                count += len(origin)
            offered = max(offered, count)
        done = f"loaded {min(offered, data.buffer_size):,} source transitions into each buffer"
        if offered > data.buffer_size:
            done += f", and left out {offered - data.buffer_size:,} that did not fit"
        return done

    def _datasets(
        self, data: TransitionDataModule, rows: Tensor
    ) -> Iterator[Iterable[Transitions]]:
        """For each run, in parts, so that loading needs little memory."""
        if isinstance(self.source, TensorDictBase):
            given = self.source.unsqueeze(0) if self.source.ndim == 1 else self.source
            if given.ndim != 2 or given.shape[1] < (self.count or 1):
                wanted = f"[time] or [runs, time], with at least {self.count or 1:,} in time"
                raise UserError(f"The transitions have shape {list(given.shape)}. Give {wanted}.")
            spaces = self._spaces or data.spaces
            actions = action_map("buffer", spaces, data.task.name, data.spaces)
            for at in one_for_each(len(given), rows, "transitions"):
                yield _mapped([_checked(given[at, : self.count], data)], actions)
            return
        for row in rows.tolist():
            run = data.runs[row]
            source = Source.find(self.source, run.seed)
            actions = action_map(source.manifest["env"], source.spaces, run.env, data.spaces)
            yield _mapped(source.dataset(self.count), actions)


def _mapped(parts: Iterable[Transitions], actions: list[int]) -> Iterator[Transitions]:
    for part in parts:
        indices = part.action.long()
        yield part._replace(action=indices.new_tensor(actions)[indices])


def _checked(given: TensorDictBase, data: TransitionDataModule) -> Transitions:
    if missing := [key for key in NEEDED_KEYS if given.get(key, None) is None]:
        raise UserError(
            f"The transitions lack the keys {missing}. Add them, as TorchRL names them."
        )
    transitions = Transitions.from_tensordict(given)
    action, shape = transitions.action, tuple(transitions.observation.shape[1:])
    are_indices = (
        action.ndim == 1 and torch.isin(action.cpu(), torch.arange(data.spaces.actions)).all()
    )
    shapes = {shape, transitions.next_observation.shape[1:]}
    if shapes != {data.spaces.observation_shape} or not are_indices:
        raise UserError(
            f"The transitions have observations of shape {shape} and actions of shape "
            f"{tuple(action.shape[1:])} up to {action.max()}, but {data.task.name} has "
            f"{data.spaces}. Give its observations, and actions as indices from 0."
        )
    if not all(field.isfinite().all() for field in transitions):
        raise UserError("The transitions hold a NaN or an infinity. Leave those rows out.")
    return transitions
