"""The units of work that an executor hands to a process: a batch of sources or of trials."""

import time
import traceback
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lightning import Callback, LightningModule, Trainer

from lit_ertransfer.config.experiment import Execution
from lit_ertransfer.config.trials import Learner, Trial
from lit_ertransfer.errors import UserError
from lit_ertransfer.files import write_text
from lit_ertransfer.quiet import quiet_libraries
from lit_ertransfer.runs.duration import Duration
from lit_ertransfer.training.folders import exclusive
from lit_ertransfer.training.progress import share_done
from lit_ertransfer.training.sources import SourceOrder, make_sources
from lit_ertransfer.training.targets import train_trials

_SECONDS_BETWEEN_NOTES = 2


@dataclass(frozen=True)
class Job:
    """Jobs are pickled to their process, and leave their results in files."""

    folder: Path
    learner: Learner
    budget: Duration
    runs: int
    execution: Execution
    # The names of the jobs that must end first.
    needs: frozenset[str]

    @property
    def name(self) -> str:
        return self.folder.name

    def work(self, watchers: Sequence[Callback]) -> None:
        raise NotImplementedError

    def __call__(self) -> str | None:
        """Do the work. Returns the cause if it failed."""
        quiet_libraries()
        try:
            with exclusive(self.folder, wait=True):
                self.work([_NoteProgress(self.folder / "progress")])
        except (UserError, OSError) as error:
            return str(error)
        except Exception as error:
            write_text(self.folder / "traceback.txt", traceback.format_exc())
            return f"{type(error).__name__}: {error} (see {self.folder / 'traceback.txt'})"
        return None

    def share_done(self) -> float:
        note = self.folder / "progress"
        return float(note.read_text()) if note.exists() else 0.0


@dataclass(frozen=True)
class SourceJob(Job):
    orders: list[SourceOrder]

    def work(self, watchers: Sequence[Callback]) -> None:
        make_sources(self.orders, self.execution, watchers)


@dataclass(frozen=True)
class TrialJob(Job):
    trials: list[Trial]

    def work(self, watchers: Sequence[Callback]) -> None:
        identity = {"trials": [trial.key() for trial in self.trials]}
        train_trials(self.trials, self.execution, self.folder, identity, watchers=watchers)


# An executor runs the jobs, calls back with the names of those that have ended whenever it has
# waited a moment, and returns the cause of each failure by the job's name.
Executor = Callable[[Sequence[Job], Callable[[set[str]], None]], dict[str, str]]


class _NoteProgress(Callback):
    """A file is the one channel that reaches the study's process from anywhere."""

    def __init__(self, path: Path) -> None:
        self._path, self._due = path, 0.0

    def on_train_batch_end(self, trainer: Trainer, pl_module: LightningModule, *_: Any) -> None:
        if time.monotonic() >= self._due:
            write_text(self._path, str(share_done(trainer)))
            self._due = time.monotonic() + _SECONDS_BETWEEN_NOTES
