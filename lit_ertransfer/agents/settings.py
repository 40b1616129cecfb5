"""The values that an agent's settings may take."""

from collections.abc import Mapping
from typing import Any

from lit_ertransfer.checks import require, require_count
from lit_ertransfer.errors import unknown_name
from lit_ertransfer.runs.duration import Duration

LOSSES = ("mse", "huber")


def check_settings(settings: Mapping[str, Any]) -> None:
    def check(name: str, **bounds: float) -> None:
        require(f"model.{name}", settings[name], **bounds)

    for width in settings["hidden_sizes"] or ():
        require_count("A width in model.hidden_sizes", width)
    check("lr", above=0)
    check("gamma", at_least=0, at_most=1)
    if settings["loss"] not in LOSSES:
        raise unknown_name("model.loss", settings["loss"], LOSSES)
    for name in ("clip_value", "clip_norm"):
        if settings[name] is not None:
            check(name, above=0)
    Duration.parse(settings["target_sync"], "model.target_sync")
    check("epsilon_start", at_least=0, at_most=1)
    check("epsilon_end", at_least=0, at_most=settings["epsilon_start"])
    if isinstance(settings["epsilon_decay"], str):
        Duration.parse(settings["epsilon_decay"], "model.epsilon_decay")
    else:
        check("epsilon_decay", above=0, at_most=1)
    for name, least in (("learning_starts", 0), ("steps_per_update", 1), ("updates_per_step", 1)):
        require_count(f"model.{name}", settings[name], least)
