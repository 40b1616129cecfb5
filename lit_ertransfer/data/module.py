"""The DataModule: which runs there are, and the experience that they gather."""

import json
import logging
from collections.abc import Mapping, Sequence
from math import prod
from typing import Any, Literal, cast

import torch
from lightning import LightningDataModule, Trainer
from torch import Tensor

from lit_ertransfer.agents.base import PER_RUN_SETTINGS, Agent
from lit_ertransfer.checks import require_count
from lit_ertransfer.data.collector import RunCollector
from lit_ertransfer.data.loader import Stretch, StretchLoader
from lit_ertransfer.data.stream import Stream
from lit_ertransfer.data.trainer_options import COMPUTE_DTYPES, DTYPES, refuse_unsupported
from lit_ertransfer.envs.tasks import Task, find_task, make_env, task_of, tidy_options
from lit_ertransfer.errors import UserError
from lit_ertransfer.hashing import digest
from lit_ertransfer.replay.buffer import RunReplayBuffer
from lit_ertransfer.replay.transitions import Transitions
from lit_ertransfer.runs.compiled import compiler_present
from lit_ertransfer.runs.duration import Duration
from lit_ertransfer.runs.run import SCRATCH, Run, seed_list, variant_list
from lit_ertransfer.versions import check_format, check_learning, learning_stamp

log = logging.getLogger(__name__)

# The format of a checkpoint from a plain Trainer, which has no header of ours.
STATE_VERSION = 1
# Around here, eager steps lose as much time as a cold compile takes.
STEPS_THAT_REPAY_COMPILING = 15_000
_LARGE_IMAGE, _STEPS_PER_LARGE_STEP = 84 * 84, 4
_NO_SCALE = {"floor": None, "threshold": None}


def check_replay(buffer_size: int, batch_size: int, block: str = "data") -> None:
    require_count(f"{block}.buffer_size", buffer_size, at_most=2**31)
    require_count(f"{block}.batch_size", batch_size)
    if batch_size > buffer_size:
        raise UserError(
            f"{block}.batch_size ({batch_size:,}) is larger than {block}.buffer_size "
            f"({buffer_size:,}). Lower the first or raise the second."
        )


def expected_steps(task: Task, budget: Duration) -> int:
    """A rough count of one run's env steps, with episodes that last half the time limit."""
    return budget.count * (max(1, task.time_limit // 2) if budget.unit == "episodes" else 1)


def steps_of_work(
    task: Task, budget: Duration, updates_per_env_step: float = 1, extra_updates: int = 0
) -> float:
    """For `will_compile`. An eager step on large images loses as much time as several others."""
    is_large = task.spaces.is_image and prod(task.spaces.observation_shape) >= _LARGE_IMAGE
    steps = expected_steps(task, budget) * max(1, updates_per_env_step) + extra_updates
    return steps * (_STEPS_PER_LARGE_STEP if is_large else 1)


def will_compile(choice: bool | str, steps: float, device_type: str = "cpu") -> bool:
    """`auto` follows from the settings alone, so that the same command rounds the same way."""
    if choice == "auto":
        return steps >= STEPS_THAT_REPAY_COMPILING and compiler_present(device_type)
    if choice and not compiler_present(device_type):
        needed = "C++ compiler" if device_type == "cpu" else "working Triton for this GPU"
        raise UserError(f"compile is true, but there is no {needed}. Install one or use auto.")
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
        threads: PyTorch's CPU threads during the fit. On steps this small, several threads gain
            little, and on a busy machine they wait for each other many times over.
        options: The task's other settings, as the `data` block has them: `env_kwargs`,
            `wrappers`, `actions`, `time_limit`, `floor` and `threshold`.
    """

    def __init__(
        self,
        env: str | Sequence[Run],
        seeds: int | Sequence[int] = 1,
        variants: str | Sequence[str] = (SCRATCH,),
        physics: Mapping[str, float] | None = None,
        budget: str | None = None,
        buffer_size: int = 10_000,
        batch_size: int = 32,
        compile: bool | Literal["auto"] = "auto",
        threads: int = 1,
        **options: Any,
    ) -> None:
        super().__init__()
        check_replay(buffer_size, batch_size)
        if isinstance(env, str):
            options = tidy_options(options)
            name, seeds = find_task(env, options).name, seed_list(seeds)
            env = [
                Run(name, seed, label, physics or {}, options=options)
                for label in variant_list(variants)
                for seed in seeds
            ]
        elif (seeds, variants, physics, options) != (1, (SCRATCH,), None, {}):
            raise UserError(
                "A list of runs has its own seeds, variants, physics and options. Omit those."
            )
        self.runs = list(env)
        require_count("The number of runs", len(self.runs))
        self.task = task_of(self.runs[0])
        self.spaces = self.task.spaces
        self.budget = Duration.parse(self.task.budget if budget is None else budget, "budget")
        require_count("threads", threads)
        self.buffer_size, self.batch_size, self.threads = buffer_size, batch_size, threads
        self._threads_before = torch.get_num_threads()
        if compile != "auto" and not isinstance(compile, bool):
            raise UserError(f"compile is {compile!r}. Give True, False or 'auto'.")
        self._compile = compile

    @property
    def trainer(self) -> Trainer | None:
        return self._trainer

    @trainer.setter
    def trainer(self, trainer: Trainer | None) -> None:
        """By `setup`, Lightning has started its processes and put in a limit of 1,000 epochs."""
        self._trainer = trainer
        if trainer is not None:
            refuse_unsupported(trainer)
            if trainer.max_epochs is None:
                trainer.fit_loop.max_epochs = -1

    def setup(self, stage: str) -> None:
        trainer = cast(Trainer, self.trainer)
        self._threads_before = torch.get_num_threads()
        torch.set_num_threads(self.threads)
        self.dtype, self.device = DTYPES[trainer.precision], trainer.strategy.root_device

        agent = cast(Agent, trainer.lightning_module)
        updates = agent.settings["updates_per_step"] / agent.settings["steps_per_update"]
        extra = max((getattr(each, "extra_updates", 0) for each in trainer.callbacks), default=0)  # type: ignore[attr-defined]
        work = steps_of_work(self.task, self.budget, updates, extra)
        self.compiles = will_compile(self._compile, work, self.device.type)
        self.precision = trainer.precision
        agent.bind(self.runs, self.spaces, self.dtype, COMPUTE_DTYPES.get(self.precision))
        agent.clock.clear_alarms()
        # Before the first step we begin anew, so that a fit tried again gets its transfer once.
        if hasattr(self, "stream") and self.stream.agent is agent and self.stream.has_begun:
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

    def teardown(self, stage: str) -> None:
        torch.set_num_threads(self._threads_before)

    def on_exception(self, exception: BaseException) -> None:
        self.teardown("fit")

    def _notice_long_warm_up(self, learning_starts: int) -> None:
        if learning_starts > self.buffer_size:
            log.warning("learning_starts exceeds the buffer: learning starts once that is full.")
        longest_episode = self.task.time_limit if self.budget.unit == "episodes" else 1
        warm_up = min(max(learning_starts, self.batch_size), self.buffer_size)
        if warm_up > self.budget.count * longest_episode:
            log.warning("The warm-up exceeds the budget: runs that start empty will not learn.")

    def minibatch(self, *packed: Tensor) -> Transitions:
        """What the stream yields, as an agent learns from it."""
        batch = self.buffer.storage.unpack(*packed)
        return (
            batch._replace(reward=batch.reward.clamp(-1, 1)) if self.task.clips_rewards else batch
        )

    def train_dataloader(self) -> StretchLoader:
        return StretchLoader(Stretch(self.stream, cast(Trainer, self.trainer), self.compiles))

    def state_dict(self) -> dict[str, Any]:
        versions = {"version": STATE_VERSION, **learning_stamp()}
        return {**versions, **self.stream.state_dict(), "settings": self._setting_digests()}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        check_format("The checkpoint", state_dict["version"], STATE_VERSION)
        check_learning(state_dict, "The checkpoint", "carry only its weights over with LoadWeights")
        saved, now = state_dict["settings"], self._setting_digests()
        if changed := [name for name in saved if saved[name] != now.get(name)]:
            raise UserError(
                f"The checkpoint has other values for {', '.join(changed)}. Use the settings that "
                "it was saved with, or carry only its weights over with LoadWeights."
            )
        self.stream.load_state_dict(state_dict)

    def _setting_digests(self) -> dict[str, str]:
        """What a resumed fit must keep, since its restored state would override a change."""
        agent = self.stream.agent
        tasks = [(task_of(run), run.physics) for run in self.runs]
        settings = {
            **agent.settings,
            **{name: agent.per_run(name) for name in PER_RUN_SETTINGS},
            "agent": type(agent).__name__,
            "env": [task.name for task, _ in tasks],
            "physics": [_unusual_physics(task, changes) for task, changes in tasks],
            "options": [
                json.dumps(tidy_options({**run.options, **_NO_SCALE}), sort_keys=True, default=repr)
                for run in self.runs
            ],
            "seeds": [f"{run.role}/{run.seed}" for run in self.runs],
            "variants": [run.variant for run in self.runs],
            "buffer_size": self.buffer_size,
            "batch_size": self.batch_size,
            "precision": self.precision,
        }
        return {name: digest(value) for name, value in settings.items()}


def _unusual_physics(task: Task, changes: Mapping[str, float]) -> dict[str, float]:
    usual = task.complete_physics({})
    return dict(sorted(task.complete_physics(changes).items() - usual.items()))


def data_of(trainer: Trainer) -> TransitionDataModule:
    return trainer.datamodule  # type: ignore[attr-defined]
