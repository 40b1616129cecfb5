"""The list of all settings, for `fit --help` and for suggesting the one that was meant."""

import inspect
import json
import textwrap
from collections.abc import Iterable
from dataclasses import asdict, is_dataclass
from typing import Any, NamedTuple

from lit_ertransfer.agents.base import Agent
from lit_ertransfer.config.classes import parameters
from lit_ertransfer.config.settings import BLOCK_CLASSES, FitSettings
from lit_ertransfer.errors import UserError, nearest_name, shown

_INTRODUCTION = """\
usage: lit-ertransfer fit [--config FILE ...] [--SETTING VALUE ...] [--print_config]

Run one transfer experiment: sources, transfer, scratch baseline, curves and area ratio.

  --config FILE    Read settings from a YAML file. Later files and options override earlier ones.
  --print_config   Print the settings as YAML, and stop.
  --help           With --model CLASS, this lists that agent's settings and defaults.

Each setting is shown with its default."""


class Setting(NamedTuple):
    name: str
    default: str
    meaning: str


def settings_by_block(agent: type = Agent) -> dict[str, list[Setting]]:
    """Every setting, under the heading of its block."""
    blocks = {"": FitSettings, "model.": agent}
    blocks |= {f"{name}.": block for name, block in BLOCK_CLASSES.items()}
    listed = {}
    for prefix, block in blocks.items():
        heading = (inspect.getdoc(block) or "").partition("\n")[0]
        if block is agent:
            heading = "The agent. In a file, these go under model.init_args."
        taken = parameters(block).values()
        defaults = {each.name: each.default for each in taken}
        if is_dataclass(block):
            defaults |= asdict(block())
        listed[heading] = [
            Setting(
                prefix + each.name, _spelt(defaults[each.name]), " ".join((each.doc or "").split())
            )
            for each in taken
        ]
    return listed


def help_text(agent: type = Agent) -> str:
    lines = [_INTRODUCTION]
    for heading, settings in settings_by_block(agent).items():
        lines.append(f"\n{heading}")
        for name, default, meaning in settings:
            lines.append(f"  --{name} {default}")
            lines += textwrap.wrap(meaning, 96, initial_indent=" " * 6, subsequent_indent=" " * 6)
    return "\n".join(lines)


def unknown_setting(name: str, siblings: Iterable[str]) -> UserError:
    """Suggests a setting of that name in another block, or else the most similar name."""
    block, dot, last = name.rpartition(".")
    names = [setting.name for each in settings_by_block().values() for setting in each]
    elsewhere = [each for each in names if each.rpartition(".")[2] == last and each != name]
    # The target's setting is meant more often than the source's, unless the source was named.
    elsewhere.sort(key=lambda each: each.startswith("source.") != name.startswith("source."))
    sibling = nearest_name(last, siblings)
    if not elsewhere and sibling:
        elsewhere = [block + dot + sibling]
    meant = elsewhere[0] if elsewhere else None if block else nearest_name(name, names)
    remedy = f"Did you mean {meant!r}?" if meant else "`lit-ertransfer fit --help` lists them all."
    return UserError(f"Unknown setting {shown(name)}. {remedy}")


def _spelt(default: Any) -> str:
    if default is inspect.Parameter.empty:
        return "(required)"
    is_word = isinstance(default, str) and " " not in default
    return default if is_word else json.dumps(default, default=str)
