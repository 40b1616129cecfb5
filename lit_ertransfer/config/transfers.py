"""From the `source` and `transfer` blocks to checked recipes."""

from collections.abc import Iterator
from dataclasses import asdict, replace
from itertools import pairwise
from typing import Any

from lit_ertransfer.checks import require
from lit_ertransfer.config.callbacks import transfer_callbacks
from lit_ertransfer.config.learners import or_default
from lit_ertransfer.config.methods import METHODS, Method, defaults_of, needs_source, variant_of
from lit_ertransfer.config.settings import SourceSettings, TransferSettings
from lit_ertransfer.config.sources import named_sources, source_like_target, source_notices
from lit_ertransfer.config.trials import Learner, SourceRecipe, StoredSource, Target, TransferRecipe
from lit_ertransfer.errors import UserError, shown
from lit_ertransfer.runs.duration import Duration
from lit_ertransfer.storage.sources import IMPORTED, REPLAY, Dataset, Source
from lit_ertransfer.transfer.actions import action_map
from lit_ertransfer.transfer.adaptive import AdaptiveReplay, check_comparable, check_enough
from lit_ertransfer.transfer.weights import match_weights
from lit_ertransfer.usercode import blamed

# Nobody has checked the memory yet, so wider layers are not built just for a look at them.
_WIDEST_BUILT = 512
_UNSET = asdict(TransferSettings())

Sources = list[SourceRecipe | StoredSource]


def checked_transfers(
    settings: dict[str, Any], target: Target, seeds: list[int], notices: list[str]
) -> list[TransferRecipe]:
    block, methods = settings["transfer"], _methods(settings["transfer"]["method"])
    given = {name: block[name] for name in block.keys() - {"method", "baseline"}}
    given = {name: value for name, value in sorted(given.items()) if value != _UNSET[name]}
    if settings["source"]["transitions"] is not None:
        require("source.transitions", settings["source"]["transitions"], at_least=1, at_most=2**31)

    own_task: Sources = [source_like_target(settings)] if "same_task" in methods else []
    named: Sources = []
    takers = [method for method in methods if needs_source(method) and method != "same_task"]
    trains = any(method != "random" for method in takers)
    if takers or own_task:
        notices += source_notices(settings["source"], bool(takers), trains, bool(own_task))
        if takers:
            named = named_sources(settings, seeds, notices, trains and not own_task)
    elif settings["source"] != asdict(SourceSettings()):
        notices.append(f"transfer.method is {_words(block['method'])}, so `source` is unused.")

    recipes = []
    for method in methods:
        sources = own_task if method == "same_task" else named if needs_source(method) else []
        recipe = TransferRecipe(variant_of(method), sources, _used(method, given), method)
        recipes.append(_checked(recipe, settings, target.learner, seeds))
        notices += _data_notices(recipes[-1], given, target.learner, seeds[0])
    used = {name for method in methods for name in _used(method, given)}
    for name in given.keys() - used:
        notices.append(f"transfer.{name} is unused: {_who_uses(name, methods)}.")
    if (
        settings["source"]["transitions"]
        and (named or own_task)
        and not any(r.transitions for r in recipes)
    ):
        notices.append("source.transitions is unused: no method here has a source play.")
    if len(named) > 1 and any(recipe.loads_weights for recipe in recipes):
        notices.append("Weights come from the first source alone.")
    return recipes


def _data_notices(
    recipe: TransferRecipe, given: dict[str, Any], target: Learner, seed: int
) -> Iterator[str]:
    stored = (each.path for each in recipe.sources if isinstance(each, StoredSource))
    for path in stored if recipe.collection and given.keys() & {"collection", "epsilon"} else ():
        if Source.find(path, seed).usual_kind() == IMPORTED:
            yield f"{path} was imported, so transfer.collection and epsilon are unused for it."
    amount, part = recipe.settings.get("amount"), recipe.settings.get("part", "random")
    takes_all = amount is None or amount == len(recipe.sources) * (recipe.transitions or -1)
    fits = recipe.settings.get("share") or (amount or 0) <= target.buffer_size
    if part != "random" and takes_all and fits:
        yield f"transfer.part is {part}, but all transitions are taken. Set transfer.amount."


def _methods(given: Method | list[Method]) -> list[Method]:
    """Each once, ours first and in their usual order."""
    named = given if isinstance(given, list) else [given]
    own: dict[str, Method] = {}
    for method in named:
        if isinstance(method, dict) and own.setdefault(variant_of(method), method) != method:
            raise UserError(
                f"transfer.method has two classes named {variant_of(method)}. "
                "Keep one, and vary its settings in a study."
            )
    return [*(method for method in METHODS if method in named), *own.values()]


def _words(given: Method | list[Method]) -> str:
    return ", ".join(map(variant_of, given if isinstance(given, list) else [given]))


def _used(method: Method, given: dict[str, Any]) -> dict[str, Any]:
    """The values of the settings that have an effect on this method."""
    used = {name: given.get(name, default) for name, default in defaults_of(method).items()}
    if "collection" in used:
        if "epsilon" in given and "collection" not in given:
            used["collection"] = "epsilon"
        require("transfer.epsilon", used["epsilon"], at_least=0, at_most=1)
        if used["collection"] != "epsilon":
            del used["epsilon"]
    if used.get("early_updates", 0) is None:  # the method derives them
        del used["early_updates"]
    if used.get("early_updates") == 0:
        used = {name: used[name] for name in used if name not in ("early_sync", "early_over")}
    for name in ("fade", "early_over"):
        if used.get(name) is not None:
            used[name] = str(Duration.parse(used[name], f"transfer.{name}"))
    return used


def _who_uses(name: str, methods: list[Method]) -> str:
    if any(name in defaults_of(method) for method in methods):
        needed = "transfer.collection epsilon" if name == "epsilon" else "transfer.early_updates"
        return f"it goes with {needed}"
    return f"it is for {', '.join(each for each in METHODS if name in METHODS[each])}"


def _checked(
    recipe: TransferRecipe, settings: dict[str, Any], target: Learner, seeds: list[int]
) -> TransferRecipe:
    if recipe.method == "random":
        untrained = [
            replace(each, trains=False) for each in recipe.sources if isinstance(each, SourceRecipe)
        ]
        if len(untrained) < len(recipe.sources):
            raise UserError(
                "The method random plays the source's task. Give source.env and remove source.path."
            )
        recipe = replace(recipe, sources=untrained)
    if recipe.loads_buffer:
        recipe = _with_dataset(recipe, settings, target, seeds)
    elif recipe.loads_weights:
        recipe = replace(recipe, sources=recipe.sources[:1])
    for at, source in enumerate(recipe.sources):
        giver = (
            source.learner
            if isinstance(source, SourceRecipe)
            else Source.find(source.path, seeds[0])
        )
        spaces = giver.task.spaces if isinstance(giver, Learner) else giver.spaces
        actions = action_map(source.env, spaces, target.env, target.task.spaces)
        if recipe.loads_weights and at == 0:
            _check_weights(giver, target, recipe.settings["copy_v"], actions)
    with blamed(f"Making the transfer method {recipe.variant} fails"):
        callbacks = transfer_callbacks(recipe, recipe.variant)
    if any(isinstance(callback, AdaptiveReplay) for callback in callbacks):
        check_comparable(target.task.spaces)
        if amount := recipe.settings.get("amount"):
            check_enough(amount, target.batch_size)
    return recipe


def _with_dataset(
    recipe: TransferRecipe, settings: dict[str, Any], target: Learner, seeds: list[int]
) -> TransferRecipe:
    """Settle which dataset is read of each source, and how much is taken of them."""
    used, sources = dict(recipe.settings), recipe.sources
    collection, epsilon = used.pop("collection", None), used.pop("epsilon", 0)
    kind = (
        REPLAY
        if collection == REPLAY
        else Dataset.kind_for(1 if recipe.method == "random" else epsilon)
    )
    stored = [
        Source.find(source.path, seed)
        for source in sources
        if isinstance(source, StoredSource)
        for seed in seeds
    ]
    size, amount = settings["source"]["transitions"], used.get("amount")
    if kind == REPLAY:
        size = None
        sources = [
            replace(each, keeps_replay=True) if isinstance(each, SourceRecipe) else each
            for each in sources
        ]
    else:
        each = -(-(amount or 0) // len(sources))
        # Only an import's size can be the default, since other sources may gain datasets.
        imported = [s.dataset_for().size for s in stored if s.usual_kind() == IMPORTED]
        size = or_default(size, min(imported, default=max(target.buffer_size, each)))
        if each > size:
            raise UserError(
                f"transfer.amount takes {each:,} transitions of a source, and source.transitions "
                f"is {size:,}. Lower the first or raise the second."
            )
        used["amount"] = or_default(amount, size)
    for source in stored:
        source.check_holds(kind, size)
    return replace(recipe, sources=sources, settings=used, collection=kind, transitions=size)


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
            "Give both the same spaces and hidden_sizes, or transfer the buffer."
        )
    match_weights(weights, target.one_run(widest), copy_v, actions)
