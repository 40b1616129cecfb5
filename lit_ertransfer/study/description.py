"""Reading a study file into the experiments of its grid."""

import json
import math
from collections.abc import Iterator, Mapping
from copy import deepcopy
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

from lit_ertransfer.checks import require
from lit_ertransfer.config.experiment import Experiment, resolve
from lit_ertransfer.config.parser import BLOCKS, ExperimentCLI
from lit_ertransfer.config.text import read_mapping
from lit_ertransfer.errors import UserError, unknown_name

MOST_EXPERIMENTS = 1_000
MOST_RUNS = 100_000
_DEFAULTS = {"base": {}, "grid": {}, "slurm": {}, "batch_runs": 128, "batch_gigabytes": 1.0}
# Settings that `curves.csv` has a column for anyway.
_HAVE_COLUMNS = ("model.class_path", "data.env", "source.env", "transfer.method", "seeds")


@dataclass(frozen=True)
class Point:
    """One experiment of the grid, and the values that set it apart, as text."""

    experiment: Experiment
    varied: dict[str, str]


@dataclass(frozen=True)
class Study:
    name: str
    points: list[Point]
    batch_runs: int
    batch_bytes: int
    slurm: dict[str, Any]


def read_study(path: Path, seeds: int | None = None) -> Study:
    content = _merged(_DEFAULTS, _read_file(path, ()))
    require("batch_runs", content["batch_runs"], at_least=1)
    require("batch_gigabytes", content["batch_gigabytes"], above=0)
    axes = [_axis(name, values) for name, values in content["grid"].items() if values is not None]
    if (size := math.prod(map(len, axes))) > MOST_EXPERIMENTS:
        raise UserError(
            f"The grid has {size:,} experiments, over the limit of {MOST_EXPERIMENTS:,}. "
            "Split it into several studies; one report can read them all."
        )

    cli, points, runs = ExperimentCLI(), [], 0
    for choices in product(*axes):
        changes = dict(change for choice in choices for change in choice)
        settings = dict(_dotted(content["base"])) | changes
        if seeds is not None:
            settings["seeds"] = seeds
        try:
            experiment = resolve(cli.read_settings(_nested(settings)))
        except UserError as error:
            where = f"In {path}" + (f", with {changes}" if changes else "")
            raise UserError(f"{where}: {error}") from error
        for name in ("out", "ckpt_path"):
            if experiment.settings[name] is not None:
                raise UserError(f"{path} sets `{name}`, which a study has not. Use --out.")
        runs += len(experiment.seeds) * (len(experiment.transfers) + experiment.baseline)
        if runs > MOST_RUNS:
            raise UserError(f"The study has over {MOST_RUNS:,} runs. Use fewer seeds or split it.")
        varied = {
            name.replace(".init_args", ""): value
            if isinstance(value, str)
            else json.dumps(value, default=str)
            for name, value in changes.items()
            if name not in _HAVE_COLUMNS
        }
        points.append(Point(experiment, varied))
    batch_bytes = int(content["batch_gigabytes"] * 2**30)
    return Study(path.stem, points, int(content["batch_runs"]), batch_bytes, content["slurm"])


def _read_file(path: Path, extended_by: tuple[Path, ...]) -> dict[str, Any]:
    """A file's content on top of that of the file that it extends."""
    if path.resolve() in extended_by:
        raise UserError(f"{path} extends itself. Remove one `extends`.")
    content = read_mapping(path)
    for key in content.keys() - {"extends", *_DEFAULTS}:
        raise unknown_name(f"key in {path}", str(key), ["extends", *_DEFAULTS])
    if isinstance(content.get("base"), str):
        content["base"] = read_mapping(path.parent / content["base"])
    for key in ("base", "grid", "slurm"):
        if not isinstance(content.get(key, {}), dict):
            raise UserError(f"In {path}, `{key}` must hold `key: value` lines.")
    content["base"] = dict(_dotted(content.get("base", {})))
    if "extends" not in content:
        return content
    parent = path.parent / str(content.pop("extends"))
    return _merged(_read_file(parent, (*extended_by, path.resolve())), content)


def _merged(under: Mapping[str, Any], over: Mapping[str, Any]) -> dict[str, Any]:
    merged = {**under, **over}
    for key in ("base", "grid", "slurm"):
        merged[key] = {**under.get(key, {}), **over.get(key, {})}
    return merged


def _axis(name: Any, values: Any) -> list[list[tuple[str, Any]]]:
    """The settings that each value of an axis changes."""
    if not isinstance(values, list) or not values:
        raise UserError(f"grid.{name} is {values!r}. Give a list of values, such as [1, 2].")
    # Under a name of the user's choice, each value changes several settings together.
    is_setting = "." in str(name) or name in BLOCKS
    return [
        list(_dotted(value if isinstance(value, dict) and not is_setting else {name: value}))
        for value in values
    ]


def _dotted(settings: Mapping[Any, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Each setting under its full dotted name, however it was spelt."""
    for key, value in settings.items():
        name = f"{prefix}{key}"
        for model in ("model", "source.model"):
            if name == model and isinstance(value, str):
                name += ".class_path"
            elif name.startswith(f"{model}."):
                rest = name.removeprefix(f"{model}.")
                if rest.partition(".")[0] not in ("class_path", "init_args", "dict_kwargs"):
                    name = f"{model}.init_args.{rest}"
        if isinstance(value, dict) and not name.endswith(".physics"):
            yield from _dotted(value, f"{name}.")
        else:
            yield name, value


def _nested(settings: Mapping[str, Any]) -> dict[str, Any]:
    nested: dict[str, Any] = {}
    for name, value in settings.items():
        *blocks, last = name.split(".")
        place = nested
        for block in blocks:
            if not isinstance(place.get(block), dict):
                place[block] = {}
            place = place[block]
        place[last] = deepcopy(value)
    return nested
