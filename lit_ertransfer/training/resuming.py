"""Whether a checkpoint can be continued with the settings at hand."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from textwrap import shorten
from typing import Any

from lit_ertransfer.data.module import TransitionDataModule
from lit_ertransfer.errors import UserError
from lit_ertransfer.hashing import digest
from lit_ertransfer.runs.duration import Duration
from lit_ertransfer.storage.archive import read_archive
from lit_ertransfer.versions import check_learning

log = logging.getLogger(__name__)

_OF_A_STUDY = "is a study's, and `fit` cannot go on from it. Run that `study` again."
# How a file from torch.save begins.
_ZIP = b"PK\x03\x04"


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
        if "trials" in stored["identity"].keys() - self.identity.keys():
            raise UserError(f"{path} {_OF_A_STUDY}")
        if "sources" in stored["identity"].keys() - self.identity.keys():
            raise UserError(
                f"{path} holds sources in training. Leave out --ckpt_path: the fit or study that "
                "needs them finds it by itself."
            )
        check_learning(checkpoint[TransitionDataModule.__name__], path, "start anew without it")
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


def check_given(path: Path, terms: Terms, usual_name: str) -> None:
    """`--ckpt_path` may name something sound that is not a fit's checkpoint."""
    if (path / "study.json").is_file() or (path / "finished.json").is_file():
        raise UserError(f"{path} {_OF_A_STUDY}")
    if path.is_dir():
        inside = path / usual_name
        wanted = inside if inside.is_file() else f"a fit's {usual_name}"
        raise UserError(f"{path} is a folder. Give {wanted} as --ckpt_path.")
    if path.is_file():
        with path.open("rb") as file:
            if file.read(len(_ZIP)) == _ZIP:
                raise UserError(
                    f"{path} is a zip file, such as a plain Trainer's checkpoint, and not one from "
                    "`fit`. Go on from that in Python, with Trainer.fit(ckpt_path=...)."
                )
    terms.steps_in(path)


def differing(stored: Mapping[str, Any], wanted: Mapping[str, Any]) -> list[str]:
    """Compared as the names of runs compare them: an env's argument 2 is not 2.0."""
    names = {**stored, **wanted}
    return [name for name in names if digest(stored.get(name)) != digest(wanted.get(name))]


def differences(stored: Mapping[str, Any], wanted: Mapping[str, Any]) -> str:
    """The settings in which two identities differ, or nothing if they are equal."""
    names = differing(stored, wanted)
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
