"""The distinct runs of a study. Experiments may share some, as all sources share a baseline."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

from lit_ertransfer.config.experiment import Execution
from lit_ertransfer.config.trainer import PLACEMENT, REPORTING
from lit_ertransfer.config.trials import Trial
from lit_ertransfer.errors import UserError
from lit_ertransfer.hashing import digest
from lit_ertransfer.runs.duration import Duration
from lit_ertransfer.study.description import Study


@dataclass(eq=False)
class Arm:
    """Runs that differ only in their seed. Hashing is slow, so it is done once for them all."""

    # Its run with seed 0.
    example: Trial
    execution: Execution
    varied: dict[str, str]
    seeds: set[int] = field(default_factory=set)

    @cached_property
    def key(self) -> str:
        """Names the arm, whatever its budget."""
        return self.example.key()

    @cached_property
    def columns(self) -> dict[str, Any]:
        return self.example.label() | self.varied

    @cached_property
    def scale(self) -> dict[str, float | None]:
        """These only say how scores are read, so they may have changed since a batch trained."""
        task = self.example.target.learner.task
        return {"floor": task.floor, "threshold": task.threshold}

    @property
    def budget(self) -> Duration:
        return self.example.target.budget


class Entry(NamedTuple):
    """One run."""

    arm: Arm
    seed: int

    @property
    def key(self) -> str:
        return f"{self.arm.key}/{self.seed}"

    @property
    def trial(self) -> Trial:
        return replace(self.arm.example, seed=self.seed)


def arms_of(study: Study) -> tuple[list[Arm], int]:
    """The arms, and how many experiments add no run to those before them."""
    arms: dict[tuple[str, Duration], Arm] = {}
    repeats = 0
    for point in study.points:
        experiment, adds_runs = point.experiment, False
        for trial in replace(experiment, seeds=[0]).trials():
            varied = {
                name: value
                for name, value in point.varied.items()
                if trial.transfer or not name.startswith(("source.", "transfer."))
            }
            new = Arm(trial, experiment.execution, varied)
            arm = arms.setdefault((new.key, new.budget), new)
            if arm.execution != new.execution:
                raise UserError(
                    "The grid varies compile, threads, checkpoint_seconds or a trainer option, "
                    "which change only how the same runs are computed. Move that to `base`."
                )
            if arm.scale != new.scale:
                raise UserError(
                    "The grid gives the same runs several values of data.floor or data.threshold, "
                    "which say only how their scores are read. Give each task one."
                )
            # Where two values give the same run, the setting has no effect on it.
            arm.varied = dict(arm.varied.items() & varied.items())
            adds_runs |= not arm.seeds.issuperset(experiment.seeds)
            arm.seeds.update(experiment.seeds)
        repeats += not adds_runs
    return list(arms.values()), repeats


def kinds_of(arms: Iterable[Arm]) -> list[dict[str, Any]]:
    """What the study is, whatever its seeds, budgets, devices, logging and checkpoints."""
    kinds = {digest(kind): kind for kind in map(_kind, arms)}
    return [kinds[key] for key in sorted(kinds)]


def _kind(arm: Arm) -> dict[str, Any]:
    trial, target = arm.example, arm.example.target.identity()
    # The target has its precision, in one spelling.
    options = _options(arm.execution, *PLACEMENT, *REPORTING, "precision")
    return {
        "transfer.method": trial.variant,
        **target,
        **(trial.transfer.identity() if trial.transfer else {}),
        **arm.execution.identity(),
        **{f"trainer.{name}": value for name, value in options.items()},
        "trainer.callbacks.code": [each["code"] for each in target["trainer.callbacks"]],
    }


def execution_key(execution: Execution) -> str:
    """Runs with one key can share a Trainer."""
    return digest([execution.identity(), _options(execution, "enable_progress_bar")])


def _options(execution: Execution, *ignored: str) -> dict[str, Any]:
    return {name: value for name, value in execution.trainer.items() if name not in ignored}
