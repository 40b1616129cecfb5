"""What a source, on disk or in memory, offers to one run."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import torch
from tensordict import TensorDictBase

from lit_ertransfer.data.module import TransitionDataModule
from lit_ertransfer.errors import UserError
from lit_ertransfer.replay.transitions import NEEDED_KEYS, Transitions
from lit_ertransfer.runs.random import stream_keys
from lit_ertransfer.runs.run import Run
from lit_ertransfer.runs.spaces import Spaces
from lit_ertransfer.storage.sources import REPLAY, Source
from lit_ertransfer.transfer.actions import action_map
from lit_ertransfer.transfer.selection import Offer


def stored_offer(
    path: Path | str, kind: str | None, size: int | None, run: Run, target: Spaces
) -> Offer:
    source = Source.find(path, run.seed)
    actions = action_map(source.manifest["env"], source.spaces, run.env, target)
    dataset = source.dataset_for(kind, size)
    return Offer(
        read=lambda: _mapped(source.read(dataset), actions),
        size=dataset.size,
        is_image=target.is_image,
        key=shuffling_key(run),
        begins_midway=dataset.kind == REPLAY,
    )


def given_offer(
    given: TensorDictBase, spaces: Spaces | None, run: Run, data: TransitionDataModule
) -> Offer:
    """Without `spaces`, the actions are taken to be the target's."""
    actions = action_map("buffer", spaces or data.spaces, run.env, data.spaces)
    parts = [_checked(given, data)]
    return Offer(
        lambda: _mapped(parts, actions), len(given), data.spaces.is_image, shuffling_key(run)
    )


def shuffling_key(run: Run) -> torch.Tensor:
    return stream_keys([Run(run.env, run.seed, role="source")], "shuffle")[0]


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
