"""A source or a result in words, with surveys of its transitions."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from textwrap import fill
from typing import Any

import numpy as np
import pandas as pd

from lit_ertransfer.exchange.choice import label_values, name_of
from lit_ertransfer.exchange.experience import of_dataset, replay_buffers, why_no_buffer
from lit_ertransfer.exchange.survey import Survey
from lit_ertransfer.report.arms import find_arms
from lit_ertransfer.report.curves import RUN_COLUMNS, read_curves
from lit_ertransfer.report.runs import grouped
from lit_ertransfer.report.summary import WIDTH, final_score_lines, for_terminal
from lit_ertransfer.storage.agents import StoredAgent
from lit_ertransfer.storage.records import read_record
from lit_ertransfer.storage.sources import Source
from lit_ertransfer.training.targets import CURVES

# A row of the plot each.
MOST_SURVEYS = 8
_OF_THE_FILE = ("format", "version", "checksum", "weights_checksum", "spaces")
_OF_A_SEED = ("seed", "solved", "score", "cost", "diverged")


@dataclass(frozen=True)
class Description:
    text: str
    surveys: dict[str, Survey]


def describe_sources(sources: Sequence[Source]) -> Description:
    first = sources[0]
    shared = {k: v for k, v in first.manifest.items() if k not in (*_OF_THE_FILE, *_OF_A_SEED)}
    sections = [_listed("Manifest", {**shared, "spaces": str(first.spaces)})]
    if any(source.manifest["recipe"] != first.manifest["recipe"] for source in sources):
        sections.append(f"That is {first.folder.name}'s. Other seeds were made differently.")
    if trained := [source.manifest for source in sources if source.manifest["agent"]]:
        rows = [
            {name: each[name] for name in _OF_A_SEED if name != "cost"} | each["cost"]
            for each in trained
        ]
        sections.append(_table("Agents (score: the mean return of greedy play)", rows))
    surveys: dict[str, Survey] = {}
    for source in sources:
        for dataset in source.datasets() if source.spaces == first.spaces else ():
            experience = of_dataset(source, dataset)
            surveys.setdefault(experience.name, Survey(source.spaces)).add(experience)
    title = "Datasets" + f", pooled over {len(sources)} seeds" * (len(sources) > 1)
    sections.append(_surveyed(title, surveys) if surveys else "It holds no transitions.")
    return Description("\n\n".join(sections), dict(list(surveys.items())[:MOST_SURVEYS]))


def describe_result(folder: Path, agents: Sequence[StoredAgent]) -> Description:
    facts: dict[str, Any] = {"runs": len(agents), **label_values(agents)}
    if (folder / "experiment.json").is_file() and not agents[0].is_renamed:
        budget = read_record(folder / "experiment.json", "experiment")["budget"]
        facts |= {"budget": budget, "settings": f"in {folder / 'config.yaml'}"}
    else:
        facts["batches"] = len({agent.folder for agent in agents})
    sections = [_listed("Manifest", facts)]

    if (curves := _curves_of(folder, agents)) is None:
        sections.append(f"The scores are in the {CURVES} of these runs' own folder.")
    else:
        sections.append(for_terminal(final_score_lines(find_arms(curves))))

    arms = list(grouped(agents, _arm).values())
    names_of = {_arm(arm[0]): name_of(arm[0], curves, seed=False) for arm in arms[:MOST_SURVEYS]}
    if len(set(names_of.values())) < len(names_of):  # the curves do not say what differs
        names_of = {arm: f"{name} ({at})" for at, (arm, name) in enumerate(names_of.items(), 1)}
    surveys: dict[str, Survey] = {}
    shown = [agent for agent in agents if _arm(agent) in names_of]
    lacking = {agent.folder: agent for agent in shown}
    for agent, experience in replay_buffers(shown):
        surveys.setdefault(names_of[_arm(agent)], Survey(agent.spaces)).add(experience)
        lacking.pop(agent.folder, None)
    if surveys:
        sections.append(_surveyed("Replay buffers at the end, pooled over seeds", surveys, True))
    if lacking:
        whose = f" of {len(lacking)} of the batches" if surveys or len(lacking) > 1 else ""
        why = why_no_buffer(next(iter(lacking.values())))
        sections.append(f"The replay buffers{whose} are left out. They are kept in {why}.")
    if len(arms) > MOST_SURVEYS:
        sections.append(
            f"Those are {MOST_SURVEYS} of {len(arms)} kinds of run. "
            "--variant and --where pick others."
        )
    return Description("\n\n".join(sections), surveys)


def _curves_of(folder: Path, agents: Sequence[StoredAgent]) -> pd.DataFrame | None:
    """None for a file of agents that was copied without them."""
    # A study writes its curves when it ends, and each batch has its own before that.
    folders = {folder} if (folder / CURVES).is_file() else {agent.folder for agent in agents}
    files = [each / CURVES for each in sorted(folders) if (each / CURVES).is_file()]
    if not files or agents[0].is_renamed:
        return None
    curves = read_curves(files)
    chosen = pd.MultiIndex.from_frame(pd.DataFrame(agent.label for agent in agents)[RUN_COLUMNS])
    curves = curves[pd.MultiIndex.from_frame(curves[RUN_COLUMNS]).isin(chosen)]
    return curves if len(curves) else None


def _arm(agent: StoredAgent) -> tuple[Any, ...]:
    return tuple(agent.label[name] for name in RUN_COLUMNS if name != "seed")


def _surveyed(title: str, surveys: Mapping[str, Survey], mixed: bool = False) -> str:
    lines = [f"{title}:"]
    for name, survey in surveys.items():
        shares = {"terminal": survey.terminated, "truncated": survey.truncated}
        shares |= {"from the source": survey.transferred} if mixed else {}
        parts = [f"{count / survey.size:.2%} {kind}" for kind, count in shares.items()]
        lines += [f"  {name}", f"    {survey.size:,} transitions: {', '.join(parts)}"]
        if returns := survey.returns:
            lines.append(
                f"    {len(returns):,} whole episodes: mean return {np.mean(returns):.4g}, "
                f"from {min(returns):.4g} to {max(returns):.4g}"
            )
        else:
            lines.append("    no whole episode")
    return "\n".join(lines)


def _listed(title: str, values: Mapping[str, Any]) -> str:
    given = {name: value for name, value in values.items() if value not in (None, {}, [])}
    width = max(map(len, given))
    lines = [
        fill(
            _plain(value),
            WIDTH,
            initial_indent=f"  {name:<{width}}  ",
            subsequent_indent=" " * (width + 4),
            break_long_words=False,
            break_on_hyphens=False,
        )
        for name, value in given.items()
    ]
    return "\n".join([f"{title}:", *lines])


def _plain(value: Any, is_nested: bool = False) -> str:
    if isinstance(value, dict):
        items = [f"{name}={_plain(item, True)}" for name, item in value.items() if item is not None]
    elif isinstance(value, list):
        items = [_plain(item, True) for item in value]
    else:
        return f"{value:.12g}" if isinstance(value, float) else str(value)
    return f"({', '.join(items)})" if is_nested else ", ".join(items)


def _table(title: str, rows: Iterable[Mapping[str, Any]]) -> str:
    lines = pd.DataFrame(rows).to_string(index=False, float_format="{:.4g}".format).splitlines()
    return "\n".join([f"{title}:", *(f"  {line}" for line in lines)])
