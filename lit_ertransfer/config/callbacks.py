"""The callbacks that carry out a transfer recipe."""

from pkgutil import resolve_name
from typing import Any

from lit_ertransfer.config.classes import parameters
from lit_ertransfer.config.methods import supplied
from lit_ertransfer.config.trials import TransferRecipe
from lit_ertransfer.transfer.adaptive import AdaptiveReplay
from lit_ertransfer.transfer.base import Transfer
from lit_ertransfer.transfer.buffer import LoadBuffer
from lit_ertransfer.transfer.head import ResetHead
from lit_ertransfer.transfer.plasticity import FreezeTorso, ShrinkAndPerturb
from lit_ertransfer.transfer.updates import EarlyUpdates
from lit_ertransfer.transfer.weights import LoadWeights


def transfer_callbacks(recipe: TransferRecipe, variant: str) -> list[Transfer]:
    """For the runs labelled `variant`, in the order in which they must act."""
    settings, callbacks = recipe.settings, []
    if isinstance(recipe.method, dict):
        own = resolve_name(recipe.method["class_path"])
        callbacks.append(_built(own, recipe, variant, **recipe.method["init_args"]))
    elif recipe.loads_buffer:
        loader = AdaptiveReplay if recipe.method == "adaptive" else LoadBuffer
        callbacks.append(_built(loader, recipe, variant))
    if recipe.loads_weights:
        callbacks.append(LoadWeights(recipe.sources[0].path, variant, settings["copy_v"]))
        if (settings["shrink"], settings["perturb"]) != (1, 0):
            how = {name: settings[name] for name in ("shrink", "perturb", "copy_v")}
            callbacks.append(ShrinkAndPerturb(variant, **how))
        if not settings["keep_head"]:
            callbacks.append(ResetHead(variant))
        if settings["freeze_torso"]:
            callbacks.append(FreezeTorso(variant))
    if settings.get("early_updates") and "early_over" in settings and settings.get("amount") != 0:
        sync, over = settings["early_sync"], settings["early_over"]
        callbacks.append(EarlyUpdates(settings["early_updates"], variant, sync=sync, over=over))
    return callbacks


def _built(kind: Any, recipe: TransferRecipe, variant: str, **own: Any) -> Transfer:
    """With those of the recipe's settings that the class takes."""
    paths = [source.path for source in recipe.sources]
    offered = {**recipe.settings, "source": paths[0] if len(paths) == 1 else paths}
    taken = offered.keys() & parameters(kind).keys() & supplied(kind)
    callback = kind(**{name: offered[name] for name in taken}, **own)
    # A subclass need not pass these on, and must still get its own runs and dataset.
    callback.variants = [variant]
    if isinstance(callback, LoadBuffer):
        callback.collection, callback.transitions = recipe.collection, recipe.transitions
    return callback
