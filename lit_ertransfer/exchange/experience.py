"""Stored transitions, whether a source's dataset or a run's replay buffer."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import groupby

from lit_ertransfer.data.module import TransitionDataModule
from lit_ertransfer.errors import UserError, unknown_name
from lit_ertransfer.replay.buffer import RunReplayBuffer
from lit_ertransfer.replay.storage import ROW_PIECES
from lit_ertransfer.replay.transitions import Transitions
from lit_ertransfer.runs.run import Run
from lit_ertransfer.runs.spaces import Spaces
from lit_ertransfer.storage.agents import StoredAgent
from lit_ertransfer.storage.archive import read_archive
from lit_ertransfer.storage.sources import GREEDY, Dataset, Source
from lit_ertransfer.training.checkpointing import CHECKPOINT


@dataclass(frozen=True)
class Experience:
    """
    Args:
        read: Gives the transitions in the order played, in pieces. It can be called again.
        begins_at_resets: Whether each stretch of play is known to begin with an episode.
    """

    name: str
    size: int
    spaces: Spaces
    read: Callable[[], Iterator[Transitions]]
    begins_at_resets: bool = False


def of_dataset(source: Source, dataset: Dataset) -> Experience:
    is_from_minari = source.manifest.get("imported", {}).get("format") == "minari"
    begins_at_resets = is_from_minari or dataset.kind.startswith((GREEDY, "epsilon"))
    read = partial(source.read, dataset)
    return Experience(_name(dataset), dataset.size, source.spaces, read, begins_at_resets)


def named_dataset(source: Source, name: str | None) -> Experience:
    """The largest dataset of this kind or full name, or with no name, of all."""
    if not (datasets := source.datasets()):
        raise UserError(
            f"{source.folder} holds no transitions. Use it for a buffer transfer first."
        )
    fitting = [each for each in datasets if name in (None, each.kind, _name(each))]
    if not fitting:
        raise unknown_name("dataset", str(name), map(_name, datasets))
    return of_dataset(source, max(fitting, key=lambda each: each.size))


def _name(dataset: Dataset) -> str:
    return f"{dataset.kind}-{dataset.size}"


def replay_buffers(agents: Sequence[StoredAgent]) -> Iterator[tuple[StoredAgent, Experience]]:
    """Of the runs whose checkpoint is as far as their agent. One batch is in memory at a time."""
    for folder, together in groupby(agents, lambda agent: agent.folder):
        runs = list(together)
        if runs[0].is_renamed or not (folder / CHECKPOINT).is_file():
            continue
        checkpoint = read_archive(folder / CHECKPOINT, "checkpoint")
        # A fit may have gone on without saving, or been interrupted before it wrote its agents.
        elapsed = dict(enumerate(checkpoint["experiment"]["elapsed"].tolist()))
        if any(elapsed.get(agent.row) != agent.elapsed for agent in runs):
            continue
        state, spaces = checkpoint[TransitionDataModule.__name__]["buffer"], runs[0].spaces
        sizes, dtype = state["storage"]["sizes"], state["storage"][ROW_PIECES][0].dtype
        if not sizes.any():
            continue
        buffer = RunReplayBuffer([Run("")] * len(sizes), spaces, int(sizes.max()), 1, dtype)
        buffer.load_state_dict(state)
        for agent in runs:
            size = sum(int(storage.sizes[agent.row]) for storage in buffer.storages)
            read = partial(_held, buffer, agent.row)
            yield agent, Experience("buffer", size, spaces, read)


def why_no_buffer(agent: StoredAgent) -> str:
    """For a run that `replay_buffers` leaves out."""
    if agent.is_renamed:
        return f"{CHECKPOINT}, which is not read for a renamed file of agents"
    if not (agent.folder / CHECKPOINT).is_file():
        return f"{CHECKPOINT}, which is gone from {agent.folder}"
    return f"{agent.folder / CHECKPOINT}, which is from another point in training than the agents"


def _held(buffer: RunReplayBuffer, row: int) -> Iterator[Transitions]:
    """Protected transitions came first."""
    for storage in reversed(buffer.storages):
        yield from (piece for piece in storage.oldest_first(row) if len(piece.action))
