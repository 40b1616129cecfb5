"""Whether a checkpoint can be continued with the settings at hand."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from textwrap import shorten
from typing import Any

from lit_ertransfer.errors import UserError
from lit_ertransfer.runs.duration import Duration
from lit_ertransfer.storage.archive import read_archive

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Terms:
    """What a fit asks of a checkpoint.

    Args:
        identity: The settings that must be equal.
        budget: It may differ from the checkpoint's as long as no run has reached it.
        trainer: The `trainer:` block, as plain data.
    """

    identity: Mapping[str, Any]
    budget: Duration
    trainer: Mapping[str, Any]

    def check(self, path: Path, checkpoint: Mapping[str, Any]) -> None:
        if "experiment" not in checkpoint:
            raise UserError(
                f"{path} lacks the state of training. Give a checkpoint that `fit` wrote, without "
                "ModelCheckpoint's save_weights_only."
            )
        stored = checkpoint["experiment"]
        if conflict := differences(stored["identity"], self.identity):
            raise UserError(
                f"{path} is from another experiment: {conflict}. "
                "Use that experiment's settings, or start anew without it."
            )
        before = Duration.parse(stored["budget"])
        furthest = int(stored["elapsed"][:, before.column].max())
        check_budget(path, before, self.budget, furthest)
        for option, counter in (("max_steps", "global_step"), ("max_epochs", "epoch")):
            limit, reached = self.trainer.get(option), checkpoint[counter]
            if limit is not None and 0 <= limit < reached:
                raise UserError(
                    f"{path} is at {counter} {reached:,}, beyond trainer.{option} ({limit:,}). "
                    "Raise that, or start anew with another --out."
                )

    def steps_in(self, path: Path) -> int:
        """How many steps the runs of a fitting checkpoint have taken in all."""
        checkpoint = read_archive(path, "checkpoint")
        self.check(path, checkpoint)
        return int(checkpoint["experiment"]["elapsed"][:, 0].sum())


def differences(stored: Mapping[str, Any], wanted: Mapping[str, Any]) -> str:
    """The settings in which two identities differ, or nothing if they are equal."""
    names = [name for name in {**stored, **wanted} if stored.get(name) != wanted.get(name)]
    shown = [
        f"{name} was {_short(stored.get(name))} and is now {_short(wanted.get(name))}"
        for name in names[:3]
    ]
    return "; ".join(shown) + ("; and more" if len(names) > 3 else "")


def _short(value: Any) -> str:
    return shorten(str(value), 300, placeholder=" ...")


def check_budget(place: Path, before: Duration, budget: Duration, reached: int) -> None:
    if budget != before and (budget.unit != before.unit or budget.count <= reached):
        raise UserError(
            f"{place} has trained for {Duration(reached, before.unit)} of a budget of {before}, "
            f"which cannot become {budget}. Keep or raise it, or start anew with another --out."
        )


def furthest_checkpoint(own: Path, given: Path | None, terms: Terms) -> Path | None:
    """Where to go on from. Both lie on the same path, so the later one loses nothing."""
    own_steps = terms.steps_in(own) if own.exists() else None
    if given is None:
        return None if own_steps is None else own
    given_steps = terms.steps_in(given)
    if own_steps is None or given_steps > own_steps:
        return given
    if own_steps > given_steps:
        log.warning(
            "%s is further along than %s, and is used instead. To go back, choose another --out.",
            own,
            given,
        )
    return own
