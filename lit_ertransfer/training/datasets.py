"""Having sources play the transitions that they pass on."""

from collections.abc import Iterator, Mapping, Sequence
from math import prod
from pathlib import Path

import torch
from tensordict.nn import TensorDictModule
from torch import Tensor

from lit_ertransfer.config.trials import Learner
from lit_ertransfer.data.collector import RunCollector
from lit_ertransfer.data.trainer_options import COMPUTE_DTYPES, DTYPES
from lit_ertransfer.envs.tasks import make_env, task_of
from lit_ertransfer.replay.transitions import Transitions
from lit_ertransfer.runs.random import copy_keys, integers, uniform
from lit_ertransfer.runs.run import Run
from lit_ertransfer.storage.sources import Dataset, Source

# Each env plays at least this long, and two time limits, so that whole episodes make up most of it.
_LEAST_STEPS_PER_ENV = 1000
# The observations played in one go have at most this many numbers. More are played in parts.
NUMBERS_AT_ONCE = 2**23
_STEPS_PER_PART = 256


@torch.no_grad()
def fill(
    learner: Learner, sources: Mapping[Path, Run], dataset: Dataset, device: torch.device
) -> None:
    """Have each source that lacks it play this dataset."""
    size = dataset.size
    at_once = NUMBERS_AT_ONCE // (size * prod(learner.task.spaces.observation_shape))
    by_copies: dict[int, list[Path]] = {}
    for folder, run in sources.items():
        copies = size // max(_LEAST_STEPS_PER_ENV, 2 * task_of(run).time_limit)
        by_copies.setdefault(max(1, copies) if at_once else 1, []).append(folder)
    for copies, alike in by_copies.items():
        steps = -(-size // copies) if at_once else min(size, _STEPS_PER_PART)
        # Groups do not depend on what is stored already, since rounding may depend on them.
        for first in range(0, len(alike), at_once or 1):
            folders = alike[first : first + (at_once or 1)]
            if all(dataset.path(folder).exists() for folder in folders):
                continue
            runs, stored = [sources[folder] for folder in folders], list(map(Source, folders))
            policy = _Policy(learner, runs, stored, copies, dataset.epsilon, device)
            env = make_env(runs, "dataset", copies, DTYPES[learner.precision], device)
            collector = RunCollector(
                env, TensorDictModule(policy, ["observation"], ["action"]), steps
            )
            first_part = collector.next()
            for source, played in zip(stored, first_part, strict=True):
                if not dataset.path(source.folder).exists():
                    start = Transitions.from_tensordict(played.flatten())
                    source.write_dataset(dataset, _going_on(start, collector))
            collector.shutdown()


def _going_on(start: Transitions, collector: RunCollector) -> Iterator[Transitions]:
    """Only a source that plays alone, in one env, is asked for more than its start."""
    yield start
    while True:
        yield Transitions.from_tensordict(collector.next().flatten())


class _Policy:
    """Epsilon-greedy in several envs of each run. At an epsilon of 1, it needs no weights."""

    def __init__(
        self,
        learner: Learner,
        runs: Sequence[Run],
        sources: Sequence[Source],
        copies: int,
        epsilon: float,
        device: torch.device,
    ) -> None:
        self.epsilon, spaces = epsilon, learner.task.spaces
        self.coins, self.choices = (
            copy_keys(runs, f"dataset/{purpose}", copies).to(device)
            for purpose in ("coin", "choice")
        )
        self.steps = torch.zeros_like(self.coins)
        self.actions = torch.full_like(self.coins, spaces.actions)
        if epsilon < 1:
            agent = learner.agent()
            precision = learner.precision
            agent.bind(runs, spaces, DTYPES[precision], COMPUTE_DTYPES.get(precision))
            weights = [source.weights() for source in sources]
            for name, tensor in agent.q.state_dict().items():
                tensor.copy_(torch.stack([of_run[f"q.{name}"] for of_run in weights]))
            self.q = agent.q.to(device)

    def __call__(self, observation: Tensor) -> Tensor:
        if self.epsilon == 0:
            return self.q(observation).argmax(-1)
        self.steps += 1
        at_random = integers(self.choices, self.steps, 1, self.actions)[..., 0]
        if self.epsilon == 1:
            return at_random
        explores = uniform(self.coins, self.steps, 1, torch.float32)[..., 0] < self.epsilon
        return torch.where(explores, at_random, self.q(observation).argmax(-1))
