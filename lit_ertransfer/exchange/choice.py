"""Picking among the runs or sources that a folder holds."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from lit_ertransfer.errors import UserError
from lit_ertransfer.report.curves import read_curves, setting_columns
from lit_ertransfer.storage.agents import StoredAgent, find_agents, sources_in
from lit_ertransfer.storage.sources import Source

_SHOWN = ("env", "source", "agent", "variant", "seed")
_MOST_VALUES = 8


def choose_agent(path: Path, wanted: Mapping[str, Any]) -> tuple[StoredAgent, str]:
    """The first run with these values that has not diverged, and words that say which it is."""
    found = matching_agents(path, wanted)
    agent = next((each for each in found if not each.has_diverged()), found[0])
    is_study = (path / "study.json").is_file() and (path / "curves.csv").is_file()
    name = name_of(agent, read_curves([path]) if is_study else None)
    options = "--variant, --seed or --where" if "variant" in agent.label else "--seed"
    return agent, name + _among(found, options)


def choose_source(path: Path, wanted: Mapping[str, Any]) -> tuple[Source, str] | None:
    """As `choose_agent`, but it need have no weights. None if `path` holds no sources."""
    if not (found := matching_sources(path, wanted)):
        return None
    name = _pairs({key: found[0].manifest[key] for key in ("env", "seed")})
    return found[0], name + _among(found, "--seed")


def _among(found: Sequence[object], options: str) -> str:
    return f" (1 of {len(found):,}; {options} picks another)" * (len(found) > 1)


def matching_agents(path: Path, wanted: Mapping[str, Any]) -> list[StoredAgent]:
    if found := find_agents(path, wanted):
        return found
    raise _none_with(path, wanted, label_values(find_agents(path, {})))


def matching_sources(path: Path, wanted: Mapping[str, Any]) -> list[Source]:
    """Empty only if `path` holds no sources at all."""
    sources = sources_in(path)
    found = [
        source
        for source in sources
        if all(
            name == "seed" and str(source.manifest[name]) == str(wanted[name]) for name in wanted
        )
    ]
    if sources and not found:
        raise _none_with(path, wanted, {"seed": [source.manifest["seed"] for source in sources]})
    return found


def _none_with(path: Path, wanted: Mapping[str, Any], held: Mapping[str, list[Any]]) -> UserError:
    choices = [
        f"{name} {', '.join(map(str, values[:_MOST_VALUES]))}"
        + ", ..." * (len(values) > _MOST_VALUES)
        for name, values in held.items()
    ]
    return UserError(f"{path} holds nothing with {_pairs(wanted)}. It has {'; '.join(choices)}.")


def label_values(agents: Sequence[StoredAgent]) -> dict[str, list[Any]]:
    columns = {name: [agent.label.get(name, "") for agent in agents] for name in _SHOWN}
    distinct = {name: [v for v in dict.fromkeys(all_) if v != ""] for name, all_ in columns.items()}
    return {name: values for name, values in distinct.items() if values}


def name_of(agent: StoredAgent, curves: pd.DataFrame | None, seed: bool = True) -> str:
    """With `curves`, the name includes the settings that a study varies."""
    columns = {name: agent.label.get(name) for name in _SHOWN if seed or name != "seed"}
    if curves is not None:
        for name in ("variant", "setup", "transfer_setup"):
            curves = curves[curves[name] == agent.label[name]]
        columns |= {name: curves[name].iloc[0] for name in setting_columns(curves) if len(curves)}
    return _pairs(columns)


def _pairs(columns: Mapping[str, Any]) -> str:
    return " ".join(f"{name}={value}" for name, value in columns.items() if value not in (None, ""))
