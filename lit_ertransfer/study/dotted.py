"""Settings under their full dotted names, where two spellings of one setting meet."""

from collections.abc import Iterable, Iterator, Mapping
from copy import deepcopy
from typing import Any

from lit_ertransfer.errors import UserError

Settings = dict[str, Any]

_MODELS = ("model", "source.model")
_ARGUMENTS = ("init_args", "dict_kwargs")


def leaves(block: Mapping[Any, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Each value under its full name: `model: {lr: 1}` gives `model.init_args.lr`."""
    for key, value in block.items():
        name = _full_name(f"{prefix}{key}", value)
        # The keys of a dictionary that a class takes as an argument are no settings.
        is_argument = any(part in _ARGUMENTS for part in name.split(".")[:-1])
        if isinstance(value, dict) and not is_argument:
            yield from leaves(value, f"{name}.")
        else:
            yield name, value


def flatten(block: Mapping[Any, Any], where: str) -> Settings:
    flat: Settings = {}
    blocks: set[str] = set()
    for name, value in leaves(block):
        if name in blocks or any(outer in flat for outer in _with_blocks(name)):
            raise UserError(f"{where} sets {short_name(name)} twice. Keep one spelling.")
        flat[name] = value
        blocks.update(_with_blocks(name))
    return flat


def covered(names: Iterable[str], by: Iterable[str]) -> list[str]:
    """Those of `names` that cannot stand beside the others: the same, around or inside one."""
    others = set(by)
    around = {outer for name in others for outer in _with_blocks(name)}
    return [name for name in names if name in around or others.intersection(_with_blocks(name))]


def overlay(under: Settings, over: Settings) -> Settings:
    replaced = set(covered(under, over))
    return {name: value for name, value in under.items() if name not in replaced} | over


def nest(settings: Settings) -> dict[str, Any]:
    nested: dict[str, Any] = {}
    for name, value in settings.items():
        put(nested, name, deepcopy(value))
    return nested


def put(nested: dict[str, Any], name: str, value: Any) -> None:
    *blocks, last = name.split(".")
    for block in blocks:
        nested = nested.setdefault(block, {})
    nested[last] = value


def get(nested: Any, name: str, default: Any) -> Any:
    for part in name.split("."):
        if not isinstance(nested, dict) or part not in nested:
            return default
        nested = nested[part]
    return nested


def short_name(name: str) -> str:
    return ".".join(part for part in name.split(".") if part not in (*_ARGUMENTS, "class_path"))


def _full_name(name: str, value: Any) -> str:
    for model in _MODELS:
        if name == model and isinstance(value, str):
            return f"{model}.class_path"
        rest = name.removeprefix(f"{model}.")
        if rest != name and rest.partition(".")[0] not in ("class_path", *_ARGUMENTS):
            return f"{model}.init_args.{rest}"
    return name


def _with_blocks(name: str) -> list[str]:
    """a, a.b and a.b.c for a.b.c."""
    parts = name.split(".")
    return [".".join(parts[:count]) for count in range(1, len(parts) + 1)]
