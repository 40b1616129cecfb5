"""Having trained sources play the transitions that they pass on."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import torch
from tensordict.nn import TensorDictModule

from lit_ertransfer.config.trials import Learner
from lit_ertransfer.data.collector import RunCollector
from lit_ertransfer.data.trainer_options import COMPUTE_DTYPES, DTYPES
from lit_ertransfer.envs.tasks import make_env, task_of
from lit_ertransfer.replay.transitions import Transitions
from lit_ertransfer.runs.random import permutation, stream_keys
from lit_ertransfer.runs.run import Run
from lit_ertransfer.storage.sources import Source, dataset_path

# Each env plays at least this long, and two time limits, so that whole episodes make up most of it.
_LEAST_STEPS_PER_ENV = 1000
_TRANSITIONS_AT_ONCE = 500_000
# Images are written as they are played: this many steps of so many envs at a time.
IMAGE_STEPS, IMAGE_ENVS = 256, 8


@torch.no_grad()
def fill(learner: Learner, sources: Mapping[Path, Run], size: int, device: torch.device) -> None:
    """Give each source that lacks one a dataset of `size` fresh, greedy transitions."""
    is_image = learner.task.spaces.is_image
    at_once = 1 if is_image else max(1, _TRANSITIONS_AT_ONCE // size)
    by_copies: dict[int, list[Path]] = {}
    for folder, run in sources.items():
        copies = max(1, size // max(_LEAST_STEPS_PER_ENV, 2 * task_of(run).time_limit))
        by_copies.setdefault(min(copies, IMAGE_ENVS) if is_image else copies, []).append(folder)
    for copies, alike in by_copies.items():
        # Groups do not depend on what is stored already, since rounding may depend on them.
        for folders in (alike[at : at + at_once] for at in range(0, len(alike), at_once)):
            if all(dataset_path(folder, size).exists() for folder in folders):
                continue
            runs, stored = [sources[folder] for folder in folders], list(map(Source, folders))
            steps = min(IMAGE_STEPS if is_image else size, -(-size // copies))
            collector = _greedy_collector(learner, runs, stored, copies, steps, device)
            datasets = (
                [_in_order(collector, size)] if is_image else _shuffled(collector, runs, size)
            )
            for source, parts in zip(stored, datasets, strict=True):
                if not dataset_path(source.folder, size).exists():
                    source.write_dataset(parts, size)
            collector.shutdown()


def _greedy_collector(
    learner: Learner,
    runs: Sequence[Run],
    sources: Sequence[Source],
    copies: int,
    steps: int,
    device: torch.device,
) -> RunCollector:
    agent, dtype = learner.agent(), DTYPES[learner.precision]
    agent.bind(runs, learner.task.spaces, dtype, COMPUTE_DTYPES.get(learner.precision))
    weights = [source.weights() for source in sources]
    for name, tensor in agent.q.state_dict().items():
        tensor.copy_(torch.stack([of_run[f"q.{name}"] for of_run in weights]))
    agent.q.to(device)
    greedy = TensorDictModule(
        lambda observation: agent.q(observation).argmax(-1), ["observation"], ["action"]
    )
    return RunCollector(make_env(runs, "dataset", copies, dtype, device), greedy, steps)


def _shuffled(collector: RunCollector, runs: Sequence[Run], size: int) -> list[list[Transitions]]:
    """So that any part of a dataset is a fair sample."""
    played, keys = collector.next().flatten(1, 2), stream_keys(runs, "shuffle")
    return [
        [Transitions.from_tensordict(of_run[permutation(key, len(of_run))[:size]])]
        for of_run, key in zip(played, keys, strict=True)
    ]


def _in_order(collector: RunCollector, size: int) -> Iterator[Transitions]:
    """Neighbouring images share frames, which shuffling would store many times over."""
    while size > 0:
        for of_env in collector.next()[0]:
            if size > 0:
                yield Transitions.from_tensordict(of_env[:size])
            size -= len(of_env)
