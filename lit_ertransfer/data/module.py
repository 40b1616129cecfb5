"""The DataModule: which runs there are, and the experience that they gather."""

import logging
from collections.abc import Mapping, Sequence
from typing import Any, Literal, cast

import torch
from lightning import LightningDataModule, Trainer

from lit_ertransfer.agents.base import Agent
from lit_ertransfer.checks import require
from lit_ertransfer.data.collector import RunCollector
from lit_ertransfer.data.loader import Stretch, StretchLoader
from lit_ertransfer.data.stream import Stream
from lit_ertransfer.envs.tasks import Task, find_task, make_env
from lit_ertransfer.errors import UserError
from lit_ertransfer.replay.buffer import RunReplayBuffer
from lit_ertransfer.runs.compiled import compiler_present
from lit_ertransfer.runs.duration import Duration
from lit_ertransfer.runs.run import SCRATCH, Run, seed_list

log = logging.getLogger(__name__)

DTYPES = {"32-true": torch.float32, "64-true": torch.float64}
# Around here, eager steps lose as much time as a cold compile takes.
STEPS_THAT_REPAY_COMPILING = 15_000


def check_replay(buffer_size: int, batch_size: int, block: str = "data") -> None:
    require(f"{block}.buffer_size", buffer_size, at_least=1, at_most=2**31)
    require(f"{block}.batch_size", batch_size, at_least=1)
    if batch_size > buffer_size:
        raise UserError(
            f"{block}.batch_size ({batch_size:,}) is larger than {block}.buffer_size "
            f"({buffer_size:,}). Lower the first or raise the second."
        )


def expected_steps(task: Task, budget: Duration) -> int:
    """A rough count of one run's env steps, with episodes that last half the time limit."""
    return budget.count * (task.time_limit // 2 if budget.unit == "episodes" else 1)


def will_compile(choice: bool | str, steps: int) -> bool:
    """`auto` follows from the settings alone, so that the same command rounds the same way."""
    if choice == "auto":
        return steps >= STEPS_THAT_REPAY_COMPILING and compiler_present()
    if choice and not compiler_present():
        raise UserError("compile is true, but there is no C++ compiler. Install one or use auto.")
    return bool(choice)


class TransitionDataModule(LightningDataModule):
    """Streams transitions from a collector, through a replay buffer, for every run.

    Args:
        env: The task, or a list of `Run`s that spell out everything below up to `physics`.
        seeds: A count or a list.
        variants: Each seed gets one run for each of these labels.
        physics: Changes to the task's physics.
        budget: How long each run trains. The default is the task's.
        buffer_size: How many transitions each run keeps.
        batch_size: How many transitions one update learns from.
        compile: Whether to compile the step; `auto` does when the job is long enough.
    """

    def __init__(
        self,
        env: str | Sequence[Run],
        seeds: int | Sequence[int] = 1,
        variants: Sequence[str] = (SCRATCH,),
        physics: Mapping[str, float] | None = None,
        budget: str | None = None,
        buffer_size: int = 10_000,
        batch_size: int = 32,
        compile: bool | Literal["auto"] = "auto",
    ) -> None:
        super().__init__()
        check_replay(buffer_size, batch_size)
        if isinstance(env, str):
            name, seeds = find_task(env).name, seed_list(seeds)
            env = [Run(name, seed, label, physics or {}) for label in variants for seed in seeds]
        elif (seeds, variants, physics) != (1, (SCRATCH,), None):
            raise UserError("A list of runs has its own seeds, variants and physics. Omit those.")
        self.runs = list(env)
        self.task = find_task(self.runs[0].env)
        self.spaces = self.task.env_class.spaces
        self.budget = Duration.parse(budget or self.task.budget, "budget")
        self.buffer_size, self.batch_size = buffer_size, batch_size
        self.compiles = will_compile(compile, expected_steps(self.task, self.budget))

    def setup(self, stage: str) -> None:
        trainer = cast(Trainer, self.trainer)
        if trainer.precision not in DTYPES:
            raise UserError(
                f"trainer.precision {trainer.precision} is not supported. Use 32 or 64."
            )
        if trainer.world_size > 1:
            raise UserError("One fit uses one device. Set trainer.devices to 1.")
        if trainer.max_epochs is None:
            trainer.fit_loop.max_epochs = -1  # the budget ends training, not Lightning's default
        self.dtype, self.device = DTYPES[trainer.precision], trainer.strategy.root_device

        agent = cast(Agent, trainer.lightning_module)
        agent.bind(self.runs, self.spaces, self.dtype)
        agent.clock.clear_alarms()
        if hasattr(self, "stream") and self.stream.agent is agent:
            return
        if agent.clock.steps.any():
            raise UserError(
                "This agent has trained with another DataModule. Make a new agent, and carry "
                "weights over with LoadWeights(agent.state_dict())."
            )
        env = make_env(self.runs, dtype=self.dtype, device=self.device)
        self.collector = RunCollector(env, agent.policy())
        self.buffer = RunReplayBuffer(
            self.runs, self.spaces, self.buffer_size, self.batch_size, self.dtype, self.device
        )
        self.stream: Stream = Stream(agent, self.collector, self.buffer, self.budget)
        self._notice_long_warm_up(agent.settings["learning_starts"])

    def _notice_long_warm_up(self, learning_starts: int) -> None:
        if learning_starts > self.buffer_size:
            log.warning("learning_starts exceeds the buffer: learning starts once that is full.")
        longest_episode = self.task.time_limit if self.budget.unit == "episodes" else 1
        warm_up = min(max(learning_starts, self.batch_size), self.buffer_size)
        if warm_up > self.budget.count * longest_episode:
            log.warning("The warm-up exceeds the budget: runs that start empty will not learn.")

    def train_dataloader(self) -> StretchLoader:
        return StretchLoader(Stretch(self.stream, cast(Trainer, self.trainer), self.compiles))

    def state_dict(self) -> dict[str, Any]:
        return self.stream.state_dict()

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.stream.load_state_dict(state_dict)


def data_of(trainer: Trainer) -> TransitionDataModule:
    return trainer.datamodule  # type: ignore[attr-defined]
