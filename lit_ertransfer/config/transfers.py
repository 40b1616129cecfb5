"""From the `source` and `transfer` blocks to checked recipes."""

from dataclasses import asdict
from itertools import pairwise
from typing import Any

from lit_ertransfer.checks import given_folder, given_path, require
from lit_ertransfer.config.layers import follows_target
from lit_ertransfer.config.learners import checked_learner, or_default, time_limit_notices
from lit_ertransfer.config.settings import SourceSettings
from lit_ertransfer.config.trials import Learner, SourceRecipe, StoredSource, Target, TransferRecipe
from lit_ertransfer.errors import UserError, shown
from lit_ertransfer.runs.duration import Duration
from lit_ertransfer.storage.sources import Source
from lit_ertransfer.transfer.actions import action_map
from lit_ertransfer.transfer.weights import match_weights

# Nobody has checked the memory yet, so wider layers are not built just for a look at them.
_WIDEST_BUILT = 512


def checked_transfers(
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
        path = given_path("source.path", block["path"])
        stored = [Source.find(path, seed) for seed in seeds]
        source, spaces = StoredSource.of(path, stored[0]), stored[0].spaces
        if any(StoredSource.of(path, other) != source for other in stored):
            raise UserError(f"The sources in {path} were trained differently. Keep one kind.")
        if methods != ["model"]:
            # Made explicit, since a larger dataset may be added to the source later.
            held = min(max(each.dataset_sizes(), default=1) for each in stored)
            transitions = block["transitions"] = or_default(transitions, held)
            for each in stored:
                each.dataset_for(transitions)
    elif block["env"] is not None:
        source = _source_recipe(settings)
        transitions = or_default(transitions, learner.buffer_size)
        spaces = source.learner.task.spaces
        notices += time_limit_notices(source.learner, "source")
    else:
        raise UserError(
            "A transfer needs a source. Set source.env or source.path, or transfer.method none."
        )

    actions = action_map(source.env, spaces, learner.env, learner.task.spaces)
    copies_weights = methods != ["buffer"]
    if copies_weights:
        giver = source.learner if isinstance(source, SourceRecipe) else stored[0]
        _check_weights(giver, learner, options["copy_v"], actions)
    keep_head, copy_v = (options[name] and copies_weights for name in ("keep_head", "copy_v"))
    return [TransferRecipe(source, method, transitions, keep_head, copy_v) for method in methods]


def _source_recipe(settings: dict[str, Any]) -> SourceRecipe:
    # A copy: what follows the target stays null in config.yaml, and so goes on following it.
    block = dict(settings["source"])
    for name in ("buffer_size", "batch_size", "actions"):
        block[name] = or_default(block[name], settings["data"][name])
    model = block["model"] or settings["model"]
    if follows_target(model):
        arguments = {**settings["model"].get("init_args", {}), **model["init_args"]}
        model = {**settings["model"], "init_args": arguments}
    try:
        learner = checked_learner(model, block, "source", settings["trainer"])
    except UserError as error:
        raise UserError(f"For the source: {error}") from error
    task = learner.task
    budget = Duration.parse(or_default(block["budget"], task.source_budget), "source.budget")
    usual = Duration(task.evaluate_every[budget.unit], budget.unit)
    every = Duration.parse(or_default(block["screen_every"], usual), "source.screen_every")
    settings["source"].update(env=task.name, budget=str(budget), screen_every=str(every))
    return SourceRecipe(learner, budget, every, given_folder("source.cache", block["cache"]))


def _check_weights(
    source: Learner | Source, target: Learner, copy_v: bool, actions: list[int]
) -> None:
    """Refuse networks that cannot be copied, without allocating more than a stored source holds."""
    widths = target.hidden_sizes()
    if isinstance(source, Learner):
        may_match = source.hidden_sizes() == widths
        is_wide = max([0, *widths, *source.hidden_sizes()]) > _WIDEST_BUILT
        built = source.one_run(_WIDEST_BUILT).state_dict()
        weights, widest = {name: rows[0] for name, rows in built.items()}, _WIDEST_BUILT
    else:
        weights, widest = source.weights(), None
        needed = sum(inputs * outputs for inputs, outputs in pairwise([1, *widths]))
        may_match = needed <= sum(values.numel() for values in weights.values())
        is_wide = max([0, *widths]) > _WIDEST_BUILT
    if is_wide and not may_match:
        raise UserError(
            f"The source's layers differ from the target's {shown(widths)}. "
            "Give both the same hidden_sizes, or transfer the buffer."
        )
    match_weights(weights, target.one_run(widest), copy_v, actions)
