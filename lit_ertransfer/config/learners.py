"""From a model, a task and a buffer, as settings, to a checked Learner."""

from typing import Any

from lit_ertransfer.agents.base import Agent
from lit_ertransfer.checks import require
from lit_ertransfer.config import trainer
from lit_ertransfer.config.classes import blamed
from lit_ertransfer.config.trials import Learner
from lit_ertransfer.data.module import check_replay
from lit_ertransfer.envs.tasks import find_task
from lit_ertransfer.errors import UserError
from lit_ertransfer.runs.duration import Duration

MOST_LAYERS = 100


def checked_learner(
    model: dict[str, Any], block: dict[str, Any], name: str, options: dict[str, Any]
) -> Learner:
    """Also respells the env and the durations in place, so that equal runs have equal names."""
    task = find_task(block["env"])
    block["env"] = task.name
    task.complete_physics(block["physics"])
    check_replay(block["buffer_size"], block["batch_size"], name)
    arguments = model.get("init_args", {})
    for setting in ("target_sync", "epsilon_decay"):
        if isinstance(arguments.get(setting), str):
            arguments[setting] = str(Duration.parse(arguments[setting], f"model.{setting}"))
    learner = Learner(
        class_path=model["class_path"],
        init_args={**arguments, **model.get("dict_kwargs", {})},
        env=task.name,
        physics=block["physics"],
        buffer_size=block["buffer_size"],
        batch_size=block["batch_size"],
        precision=trainer.precision_of(options),
    )
    with blamed(f"Making a {learner.class_path} fails"):
        agent = learner.agent()
        layers = len(agent.settings["hidden_sizes"])
    if type(agent).td_errors is Agent.td_errors:
        raise UserError(f"{learner.class_path} has no td_errors. Choose DQN, DQV or a subclass.")
    require("The length of model.hidden_sizes", layers, at_most=MOST_LAYERS)
    return learner


def or_default(value: Any, default: Any) -> Any:
    return default if value is None else value
