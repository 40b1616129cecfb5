"""From parsed settings to a checked experiment. All refusals happen here, before any training."""

from copy import deepcopy
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from lit_ertransfer.agents.base import Agent
from lit_ertransfer.checks import require
from lit_ertransfer.config import trainer
from lit_ertransfer.config.settings import SourceSettings, WandbSettings
from lit_ertransfer.config.trials import (
    Learner,
    SourceRecipe,
    StoredSource,
    Target,
    TransferRecipe,
    Trial,
)
from lit_ertransfer.data.module import check_replay, will_compile
from lit_ertransfer.envs.tasks import find_task
from lit_ertransfer.errors import UserError
from lit_ertransfer.runs.duration import Duration
from lit_ertransfer.runs.run import seed_list
from lit_ertransfer.storage.sources import Source
from lit_ertransfer.transfer.base import check_spaces
from lit_ertransfer.transfer.weights import match_weights

MOST_EVALUATION_EPISODES = 1_000
MOST_POINTS = 100_000


@dataclass(frozen=True)
class Execution:
    """How runs are computed. This can change their rounding, and nothing else about them."""

    compile: Any
    threads: int
    checkpoint_seconds: float
    trainer: dict[str, Any]

    def identity(self) -> dict[str, Any]:
        return {"compile": self.compile, "threads": self.threads}


@dataclass(frozen=True)
class Experiment:
    settings: dict[str, Any]
    target: Target
    transfers: list[TransferRecipe]
    baseline: bool
    seeds: list[int]
    execution: Execution
    wandb: WandbSettings
    # Settings that were given but have no effect here.
    notices: list[str]

    def trials(self) -> list[Trial]:
        variants = [None] * self.baseline + self.transfers
        return [Trial(self.target, seed, variant) for variant in variants for seed in self.seeds]

    def identity(self) -> dict[str, Any]:
        """All that must stay the same for a fit to go on from a checkpoint."""
        return {
            **self.target.identity(),
            **(self.transfers[0].identity() if self.transfers else {}),
            "transfer.method": [transfer.method for transfer in self.transfers],
            "transfer.baseline": self.baseline,
            "seeds": self.seeds,
            **self.execution.identity(),
        }


def resolve(parsed: dict[str, Any]) -> Experiment:
    """Check the settings, and fill in the defaults that depend on other settings."""
    settings = deepcopy(parsed)
    trainer.check_trainer(settings["trainer"])
    require("threads", settings["threads"], at_least=1, at_most=1024)
    require("checkpoint_seconds", settings["checkpoint_seconds"], at_least=0)
    will_compile(settings["compile"], steps=0)
    seeds = sorted(seed_list(settings["seeds"]))
    target = _target(settings)

    given = settings["transfer"]["method"]
    named = [given] if isinstance(given, str) else given
    if not named:
        raise UserError("transfer.method is an empty list. Name a method, or none.")
    methods = [method for method in ("buffer", "model", "double") if method in named]
    notices: list[str] = []
    transfers = _transfers(settings, methods, target, seeds, notices) if methods else []
    if not methods and settings["source"] != asdict(SourceSettings()):
        notices.append("transfer.method is none, so `source` is unused.")
    if not any(transfer.loads_weights for transfer in transfers):
        for name in ("keep_head", "copy_v"):
            if settings["transfer"][name]:
                notices.append(f"transfer.{name} is unused: only model and double copy weights.")

    execution = Execution(
        settings["compile"],
        settings["threads"],
        settings["checkpoint_seconds"],
        settings["trainer"],
    )
    baseline = settings["transfer"]["baseline"] or "none" in named
    wandb = WandbSettings(**settings["wandb"])
    return Experiment(settings, target, transfers, baseline, seeds, execution, wandb, notices)


def _learner(
    model: dict[str, Any], block: dict[str, Any], name: str, options: dict[str, Any]
) -> Learner:
    task = find_task(block["env"])
    block["env"] = task.name
    task.complete_physics(block["physics"])
    check_replay(block["buffer_size"], block["batch_size"], name)
    learner = Learner(
        class_path=model["class_path"],
        init_args={**model.get("init_args", {}), **model.get("dict_kwargs", {})},
        env=task.name,
        physics=block["physics"],
        buffer_size=block["buffer_size"],
        batch_size=block["batch_size"],
        precision=trainer.precision_of(options),
    )
    agent = learner.agent()
    if type(agent).td_errors is Agent.td_errors:
        raise UserError(f"{learner.class_path} has no td_errors. Choose DQN, DQV or a subclass.")
    # Spelt one way, so that "10 Episodes" and "10 episodes" name the same runs.
    durations = {
        name: str(Duration.parse(learner.init_args[name]))
        for name in ("target_sync", "epsilon_decay")
        if isinstance(learner.init_args.get(name), str)
    }
    return replace(learner, init_args={**learner.init_args, **durations})


def _target(settings: dict[str, Any]) -> Target:
    learner = _learner(settings["model"], settings["data"], "data", settings["trainer"])
    evaluation, task = settings["evaluation"], learner.task
    budget = Duration.parse(_given(settings["budget"], task.budget), "budget")
    usual = Duration(task.evaluate_every[budget.unit], budget.unit)
    every = Duration.parse(_given(evaluation["every"], usual), "evaluation.every")
    if every.unit != budget.unit:
        raise UserError(
            f"budget is in {budget.unit} but evaluation.every is in {every.unit}, so runs would "
            f"be scored at different points. Use one unit, as in `--evaluation.every '{usual}'`."
        )
    if budget.count // every.count > MOST_POINTS:
        raise UserError(f"A curve may have {MOST_POINTS:,} points. Raise evaluation.every.")
    episodes = evaluation["episodes"]
    require("evaluation.episodes", episodes, at_least=1, at_most=MOST_EVALUATION_EPISODES)
    settings["budget"], evaluation["every"] = str(budget), str(every)
    return Target(learner, budget, every, episodes, trainer.own_callbacks(settings["trainer"]))


def _transfers(
    settings: dict[str, Any],
    methods: list[str],
    target: Target,
    seeds: list[int],
    notices: list[str],
) -> list[TransferRecipe]:
    block, options = settings["source"], settings["transfer"]
    transitions, learner = block["transitions"], target.learner
    if transitions is not None:
        require("source.transitions", transitions, at_least=1, at_most=2**31)
        if methods == ["model"]:
            notices.append("source.transitions is unused: model transfer copies only weights.")

    source: SourceRecipe | StoredSource
    if block["path"] is not None:
        defaults = asdict(SourceSettings(path=block["path"], transitions=transitions))
        if unused := [f"source.{name}" for name in block if block[name] != defaults[name]]:
            notices.append(f"source.path is set, so these are unused: {', '.join(unused)}.")
        path = Path(block["path"]).expanduser()
        stored = [Source.find(path, seed) for seed in seeds]
        source, spaces = StoredSource.of(path, stored[0]), stored[0].spaces
        weights = stored[0].weights
        if any(StoredSource.of(path, other) != source for other in stored):
            raise UserError(f"The sources in {path} were trained differently. Keep one kind.")
        if methods != ["model"]:
            for each in stored:
                each.dataset_for(transitions)
    elif block["env"] is not None:
        source = _source_recipe(settings)
        transitions = _given(transitions, learner.buffer_size)
        spaces = source.learner.task.env_class.spaces
        source_learner = source.learner

        def weights() -> dict[str, Any]:
            return {name: row[0] for name, row in source_learner.one_run().state_dict().items()}
    else:
        raise UserError(
            "A transfer needs a source. Set source.env or source.path, or transfer.method none."
        )

    check_spaces(source.env, spaces, learner.env, learner.task.env_class.spaces)
    copies_weights = methods != ["buffer"]
    if copies_weights:
        match_weights(weights(), learner.one_run(), options["copy_v"])
    keep_head, copy_v = (options[name] and copies_weights for name in ("keep_head", "copy_v"))
    return [TransferRecipe(source, method, transitions, keep_head, copy_v) for method in methods]


def _source_recipe(settings: dict[str, Any]) -> SourceRecipe:
    # A copy: what follows the target stays null in config.yaml, and so goes on following it.
    block = dict(settings["source"])
    for name in ("buffer_size", "batch_size"):
        block[name] = _given(block[name], settings["data"][name])
    learner = _learner(block["model"] or settings["model"], block, "source", settings["trainer"])
    task = learner.task
    budget = Duration.parse(_given(block["budget"], task.source_budget), "source.budget")
    usual = Duration(task.evaluate_every[budget.unit], budget.unit)
    every = Duration.parse(_given(block["screen_every"], usual), "source.screen_every")
    settings["source"].update(env=task.name, budget=str(budget), screen_every=str(every))
    return SourceRecipe(learner, budget, every, Path(block["cache"]).expanduser())


def _given(value: Any, default: Any) -> Any:
    return default if value is None else value
