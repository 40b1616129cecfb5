"""Model transfer: the target starts with the source's weights."""

from collections.abc import Collection, Iterator, Mapping
from pathlib import Path

from lightning import LightningModule, Trainer
from torch import Tensor

from lit_ertransfer.agents.base import Agent
from lit_ertransfer.data.module import TransitionDataModule, data_of
from lit_ertransfer.errors import UserError
from lit_ertransfer.storage.sources import Source
from lit_ertransfer.transfer.actions import action_map
from lit_ertransfer.transfer.base import Transfer, one_for_each

_BOTH = ("q.", "v.")


class LoadWeights(Transfer):
    """Copies the Q-network, from an agent of any class. The optimiser starts fresh.

    Args:
        source: The folder of a stored source, or an agent or its `state_dict`, with one run or
            with one for each chosen run.
        variant: The label, or labels, of the runs to change. The default is as in `Transfer`.
        copy_v: Copy the V-network as well.
    """

    other_method = "buffer"

    def __init__(
        self,
        source: Path | str | Mapping[str, Tensor] | Agent,
        variant: str | Collection[str] | None = None,
        copy_v: bool = False,
    ) -> None:
        super().__init__(variant)
        self.source = source.state_dict() if isinstance(source, Agent) else source
        self._spaces = getattr(source, "spaces", None)
        self.copy_v = copy_v

    def apply(self, agent: Agent, data: TransitionDataModule, rows: Tensor) -> str:
        for row, (weights, actions) in zip(rows.tolist(), self._weights(data, rows), strict=True):
            for parameter, columns, values in match_weights(weights, agent, self.copy_v, actions):
                parameter[row : row + 1][..., columns] = values.to(parameter)
        return "copied the source's Q-network" + (" and V-network" if self.copy_v else "")

    def _weights(
        self, data: TransitionDataModule, rows: Tensor
    ) -> Iterator[tuple[Mapping[str, Tensor], list[int]]]:
        if isinstance(self.source, Mapping):
            if "q.head.weight" not in self.source:
                raise UserError("This is not a trained agent's state_dict: it has no Q-network.")
            if data.spaces.action_names and self._spaces is None:
                raise UserError(
                    f"{data.task.name} names its actions, and a state_dict does not say what its "
                    "own mean. Give LoadWeights the agent itself, or a stored source."
                )
            actions = action_map("agent", self._spaces or data.spaces, data.task.name, data.spaces)
            names = [name for name in self.source if name.startswith(_BOTH)]
            for at in one_for_each(len(self.source["q.head.weight"]), rows, "weights"):
                yield {name: self.source[name][at] for name in names}, actions
            return
        for row in rows.tolist():
            run = data.runs[row]
            source = Source.find(self.source, run.seed)
            actions = action_map(source.manifest["env"], source.spaces, run.env, data.spaces)
            yield source.weights(), actions


class AfterWeights(Transfer):
    """A change to copied weights."""

    other_method = "buffer"

    def setup(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        data, callbacks = data_of(trainer), trainer.callbacks  # type: ignore[attr-defined]
        name = type(self).__name__
        for later in callbacks[callbacks.index(self) :]:
            if isinstance(later, LoadWeights) and set(later.rows(data)) & set(self.rows(data)):
                raise UserError(f"LoadWeights would undo {name}. List {name} after it.")


def match_weights(
    weights: Mapping[str, Tensor], agent: Agent, copy_v: bool, actions: list[int]
) -> list[tuple[Tensor, list[int] | slice, Tensor]]:
    """Each parameter, the columns of it that one run's `weights` fill, and those weights.

    The source's outputs go to the target's `actions`. Refuses networks that do not fit.
    """
    prefixes = _BOTH if copy_v else ("q.",)
    offered = {name: values for name, values in weights.items() if name.startswith(prefixes)}
    named = agent.state_dict(keep_vars=True).items()
    wanted = {name: parameter for name, parameter in named if name.startswith(prefixes)}
    for side, names in (("source", offered), ("target", wanted)):
        if copy_v and "v.head.weight" not in names:
            raise UserError(f"copy_v is set, but the {side} agent has no V-network. Unset it.")
    source_shapes = {name: tuple(values.shape) for name, values in offered.items()}
    columns = {name: actions if name.startswith("q.head.") else slice(None) for name in wanted}
    target_shapes = {name: tuple(parameter.shape[1:]) for name, parameter in wanted.items()}
    for name in ("q.head.weight", "q.head.bias"):
        target_shapes[name] = (*target_shapes[name][:-1], len(actions))
    if source_shapes != target_shapes:
        raise UserError(
            f"The source's layers {_layers(source_shapes)} differ from the target's "
            f"{_layers(target_shapes)}. Give both the same spaces and hidden_sizes, or transfer "
            "the buffer."
        )
    first_names: dict[int, str] = {}
    for name, parameter in wanted.items():
        if not offered[first_names.setdefault(id(parameter), name)].equal(offered[name]):
            raise UserError(
                "copy_v is set, but the target's V shares its torso with Q and the source's "
                "does not. Unset it."
            )
    return [(parameter, columns[name], offered[name]) for name, parameter in wanted.items()]


def _layers(shapes: Mapping[str, tuple[int, ...]]) -> list[tuple[int, ...]]:
    return [shape for name, shape in shapes.items() if name.endswith("weight")]
