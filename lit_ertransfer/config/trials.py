"""Plain descriptions of what to train. Equal descriptions give equal results, so they are keys."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from functools import cache
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from lightning import Callback

from lit_ertransfer.agents.base import PER_RUN_SETTINGS, Agent
from lit_ertransfer.config.classes import parameters
from lit_ertransfer.config.text import tidied
from lit_ertransfer.envs.tasks import OPTIONS, Task, find_task, forget_tried_tasks
from lit_ertransfer.files import safe_name
from lit_ertransfer.hashing import digest
from lit_ertransfer.networks.architecture import usual_hidden_sizes
from lit_ertransfer.runs.duration import Duration
from lit_ertransfer.runs.run import SCRATCH, Run
from lit_ertransfer.storage.sources import Source
from lit_ertransfer.transfer.base import Transfer
from lit_ertransfer.usercode import code_digest
from lit_ertransfer.versions import learning_stamp


@dataclass(frozen=True)
class Learner:
    """An agent with its task and replay buffer."""

    class_path: str
    init_args: dict[str, Any]
    env: str
    physics: dict[str, float]
    # The task's other settings, such as `env_kwargs`, where they are set.
    options: dict[str, Any]
    buffer_size: int
    batch_size: int
    precision: str

    @property
    def task(self) -> Task:
        return find_task(self.env, self.options)

    @property
    def agent_name(self) -> str:
        return self.class_path.rpartition(".")[2]

    def agent(self) -> Agent:
        return resolve_name(self.class_path)(**self.init_args)

    def hidden_sizes(self) -> list[int]:
        given = self.agent().settings["hidden_sizes"]
        return usual_hidden_sizes(self.task.spaces) if given is None else given

    def one_run(self, widest: int | None = None) -> Agent:
        """An agent that has its networks, for a look at their shapes."""
        agent = self.agent()
        if widest is not None:
            agent.settings["hidden_sizes"] = [min(width, widest) for width in self.hidden_sizes()]
        agent.bind([Run(self.env)], self.task.spaces)
        return agent

    def run(self, seed: int, variant: str, role: str) -> Run:
        own = {name: self.init_args[name] for name in _per_run_settings(self)}
        return Run(self.env, seed, variant, self.physics, own, role, self.options)

    def identity(self) -> dict[str, Any]:
        """Without the floor and the threshold, which say how scores are read."""
        task = self.task
        usual = {} if task.user_code else task.complete_physics({})
        physics = task.complete_physics(self.physics)
        return _those_set(
            {
                **learning_stamp(),
                "model": self.agent_name,
                "model_code": _user_code(self.class_path),
                **{f"model.{name}": value for name, value in tidied(self.init_args).items()},
                "env": self.env,
                "env_code": task.user_code,
                "physics": {
                    name: value for name, value in physics.items() if value != usual.get(name)
                },
                **{**self.options, "floor": None, "threshold": None},
                "buffer_size": self.buffer_size,
                "batch_size": self.batch_size,
                "precision": self.precision,
            }
        )

    def batch_key(self) -> str:
        """Learners with one key can share a batch."""
        per_run = {
            "env",
            "physics",
            *OPTIONS,
            *(f"model.{name}" for name in _per_run_settings(self)),
        }
        static = {name: value for name, value in self.identity().items() if name not in per_run}
        return digest([static, type(self.task).__name__, self.task.kind, asdict(self.task.spaces)])


def _those_set(settings: dict[str, Any]) -> dict[str, Any]:
    """So a later release can add a setting whose default is null, and rename no stored run."""
    return {name: value for name, value in settings.items() if value is not None}


def _per_run_settings(learner: Learner) -> list[str]:
    """A user's class may read a setting as one number, so there each value gets its own batch."""
    if _user_code(learner.class_path):
        return []
    return [name for name in PER_RUN_SETTINGS if name in learner.init_args]


@cache
def _user_code(class_path: str, base: type = Agent) -> str | None:
    """A hash of the files that define a user's class, so that editing them trains anew."""
    return code_digest(each for each in resolve_name(class_path).__mro__ if issubclass(each, base))


def forget_users_code() -> None:
    """Within one Python session, their files may have been edited since they were hashed."""
    _user_code.cache_clear()
    forget_tried_tasks()


@dataclass(frozen=True)
class SourceRecipe:
    """How to train a source for any seed, and where those are cached."""

    learner: Learner
    budget: Duration
    screen_every: Duration
    cache: Path
    # Whether it stores its training buffer, for which it must stop right at its accepted snapshot.
    keeps_replay: bool = False
    # False for a source that only plays at random.
    trains: bool = True

    @property
    def env(self) -> str:
        return self.learner.env

    @property
    def path(self) -> Path:
        player = self.learner.agent_name if self.trains else "random"
        name = f"{safe_name(self.env)}-{player}-{digest(self.identity())}"
        return self.cache / name

    def identity(self) -> dict[str, Any]:
        learner = self.learner.identity()
        if not self.trains:
            of_agent = ("model", "buffer_size", "batch_size")
            return {name: learner[name] for name in learner if not name.startswith(of_agent)}
        durations = {"budget": str(self.budget), "screen_every": str(self.screen_every)}
        ending = {
            "threshold": self.learner.task.threshold,
            "keeps_replay": self.keeps_replay or None,
        }
        return _those_set({**learner, **durations, **tidied(ending)})

    def batch_key(self) -> str:
        schedule = [str(self.budget), str(self.screen_every), self.keeps_replay, self.trains]
        return digest([self.learner.batch_key(), schedule])


@dataclass(frozen=True)
class StoredSource:
    """A source that the user points at. It is only read."""

    path: Path
    env: str
    # What its seeds have in common, or for a single source, its checksum.
    fingerprint: str

    @classmethod
    def of(cls, path: Path, source: Source) -> "StoredSource":
        key = "checksum" if source.folder == path else "recipe"
        return cls(path, source.manifest["env"], source.manifest[key])

    def identity(self) -> dict[str, Any]:
        return {"env": self.env, "stored": self.fingerprint}


@dataclass(frozen=True)
class TransferRecipe:
    variant: str
    sources: Sequence[SourceRecipe | StoredSource]
    # The values of the `transfer` settings that the method uses.
    settings: dict[str, Any]
    # A word, or a user's class as {class_path, init_args}.
    method: str | dict[str, Any]
    # The kind and the size of the dataset that is read of each source.
    collection: str | None = None
    transitions: int | None = None

    @property
    def loads_buffer(self) -> bool:
        """A user's method that takes a source gets its dataset, whatever it does with it."""
        return bool(self.sources) and self.method != "model"

    @property
    def loads_weights(self) -> bool:
        return self.method in ("model", "double")

    @property
    def source_name(self) -> str:
        return " + ".join(dict.fromkeys(source.env for source in self.sources))

    @property
    def protected(self) -> int:
        """At most how many transitions a run keeps beside its buffer."""
        if self.settings.get("share") is None:
            return 0
        buffers = (
            each.learner.buffer_size for each in self.sources if isinstance(each, SourceRecipe)
        )
        return self.settings.get("amount") or sum(buffers)

    def identity(self) -> dict[str, Any]:
        """Without the variant, and without the settings that are switched off."""
        first, *others = [source.identity() for source in self.sources] or [{}]
        settings = tidied(self.settings).items()
        named = {
            **{f"source.{name}": value for name, value in first.items()},
            "source.also": others or None,
            "source.transitions": self.transitions,
            "transfer.collection": self.collection,
            **{f"transfer.{name}": value for name, value in settings if value is not False},
        }
        if isinstance(self.method, dict):
            path, arguments = self.method["class_path"], self.method["init_args"].items()
            taken = parameters(resolve_name(path))
            # The defaults are part of the code, whether or not a config spells them out.
            changed = {name: value for name, value in arguments if value != taken[name].default}
            named["transfer.method.init_args"] = tidied(changed)
            named["transfer.method.code"] = _user_code(path, Transfer)
        return _those_set(named)


@dataclass(frozen=True)
class Target:
    """How the target task is learned and scored, whatever is transferred."""

    learner: Learner
    budget: Duration
    evaluate_every: Duration
    evaluation_episodes: int
    # The user's own callbacks, which may change what is learned.
    callbacks: list[dict[str, Any]] = field(default_factory=list)

    def identity(self) -> dict[str, Any]:
        """Without the budget, which can be raised."""
        return {
            **self.learner.identity(),
            "evaluation.every": str(self.evaluate_every),
            "evaluation.episodes": self.evaluation_episodes,
            "trainer.callbacks": [
                {**each, "code": _user_code(each["class_path"], Callback)}
                for each in self.callbacks
            ],
        }


@dataclass(frozen=True)
class Trial:
    """One learning curve."""

    target: Target
    seed: int
    transfer: TransferRecipe | None = None

    @property
    def variant(self) -> str:
        return self.transfer.variant if self.transfer else SCRATCH

    def label(self) -> dict[str, Any]:
        """The columns that name this run in `curves.csv`."""
        target, transfer = self.target, self.transfer
        return {
            "env": target.learner.env,
            "source": transfer.source_name if transfer else "",
            "agent": target.learner.agent_name,
            "variant": self.variant,
            "seed": self.seed,
            # The letters keep a spreadsheet from reading a hash such as 12e345 as a number.
            "setup": "s" + digest([target.identity(), str(target.budget)]),
            "transfer_setup": "t" + digest(self._transfer_identity()) if transfer else "",
        }

    def key(self) -> str:
        """Names the run, whatever its budget."""
        parts = [self.target.identity(), self._transfer_identity(), self.variant, self.seed]
        return digest(parts, 16)

    def _transfer_identity(self) -> dict[str, Any] | None:
        return self.transfer.identity() if self.transfer else None
