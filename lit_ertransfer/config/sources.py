"""From the `source` block to checked descriptions of sources."""

from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

from lit_ertransfer.checks import given_folder, given_path
from lit_ertransfer.config.keys import ARGUMENTS
from lit_ertransfer.config.layers import follows_target
from lit_ertransfer.config.learners import checked_learner, or_default, time_limit_notices
from lit_ertransfer.config.settings import SourceSettings
from lit_ertransfer.config.trials import SourceRecipe, StoredSource
from lit_ertransfer.envs.tasks import OPTIONS
from lit_ertransfer.errors import UserError
from lit_ertransfer.runs.duration import Duration
from lit_ertransfer.storage.sources import Source

_OF_THE_TASK = [name for name in ("env", "physics", *OPTIONS) if name != "floor"]
_OF_TRAINING = ["model", "budget", "screen_every", "buffer_size", "batch_size"]
_UNSET = asdict(SourceSettings())


def source_notices(
    block: dict[str, Any], is_named: bool, trains: bool, has_same_task: bool
) -> Iterator[str]:
    """What the block sets in vain.

    Args:
        is_named: Whether any method takes the sources that the block names.
        trains: Whether one of those wants more of them than random play.
    """
    given = [name for name in block if block[name] != _UNSET[name] and name != "transitions"]
    used = {*_OF_TRAINING, "cache"} if has_same_task else set()
    of_a_recipe = _UNSET.keys() - (set() if trains else {*_OF_TRAINING, "threshold"})
    in_entries = []
    if is_named:
        used |= {"path", "also"} if block["path"] is not None else of_a_recipe
        for entry in block["also"]:
            is_stored = entry.get("path") is not None
            used |= set() if is_stored else of_a_recipe - entry.keys()
            in_entries += [
                f"also.{n}" for n in entry.keys() - ({"path"} if is_stored else of_a_recipe)
            ]
    if unused := [name for name in given if name not in used] + sorted(set(in_entries)):
        if not is_named:
            reason = "same_task trains its sources on the target's task"
        else:
            reason = "A source with a path is only read" if trains else "random trains no source"
        yield f"{reason}, so these are unused: {', '.join(f'source.{name}' for name in unused)}."
    for name in ("threshold", "time_limit") if has_same_task else ():
        if name in given:
            yield f"same_task takes data.{name} in place of source.{name}."


def named_sources(
    settings: dict[str, Any], seeds: list[int], notices: list[str], train_alone: bool
) -> list[SourceRecipe | StoredSource]:
    """The block's own source, then those under `also`, which take from it what they leave out."""
    block = settings["source"]
    further = [{**block, "path": None, **entry} for entry in block["also"]]
    sources = [_source(settings, each, seeds, notices) for each in (block, *further)]
    if isinstance(first := sources[0], SourceRecipe):
        block["env"] = first.env
        # In config.yaml, other sources would inherit these in place of their own task's.
        if train_alone and not further:
            block.update(budget=str(first.budget), screen_every=str(first.screen_every))
    return sources


def source_like_target(settings: dict[str, Any]) -> SourceRecipe:
    task = {name: settings["data"][name] for name in _OF_THE_TASK}
    return _recipe(settings, {**settings["source"], **task})


def _source(
    settings: dict[str, Any], block: dict[str, Any], seeds: list[int], notices: list[str]
) -> SourceRecipe | StoredSource:
    if block["path"] is not None:
        path = given_path("source.path", block["path"])
        kinds = {StoredSource.of(path, Source.find(path, seed)) for seed in seeds}
        if len(kinds) > 1:
            raise UserError(f"The sources in {path} were trained differently. Keep one kind.")
        return kinds.pop()
    if block["env"] is None:
        raise UserError(
            "A transfer needs a source. Set source.env or source.path, or transfer.method none."
        )
    recipe = _recipe(settings, block)
    notices += time_limit_notices(recipe.learner, "source")
    return recipe


def _recipe(settings: dict[str, Any], given: dict[str, Any]) -> SourceRecipe:
    # A copy: what follows the target stays null in config.yaml, and so goes on following it.
    block = dict(given)
    for name in ("buffer_size", "batch_size", "actions"):
        block[name] = or_default(block[name], settings["data"][name])
    model = block["model"] or settings["model"]
    if follows_target(model):
        own = {
            group: settings["model"].get(group, {}) | model.get(group, {}) for group in ARGUMENTS
        }
        model = settings["model"] | own
    try:
        learner = checked_learner(model, block, "source", settings["trainer"])
    except UserError as error:
        raise UserError(f"For the source: {error}") from error
    task = learner.task
    budget = Duration.parse(or_default(block["budget"], task.source_budget), "source.budget")
    usual = Duration(task.evaluate_every[budget.unit], budget.unit)
    every = Duration.parse(or_default(block["screen_every"], usual), "source.screen_every")
    return SourceRecipe(learner, budget, every, given_folder("source.cache", block["cache"]))
