"""Sets our results beside the thesis's and an independent implementation's."""

import math
from collections.abc import Iterator
from itertools import product

import numpy as np
import pandas as pd

from lit_ertransfer.errors import UserError
from lit_ertransfer.report import intervals, metrics, reference, wording
from lit_ertransfer.report.arms import SCRATCH, Arm, Pair, direction, find_arms, find_pairs
from lit_ertransfer.report.claims import claims_table
from lit_ertransfer.report.notes import find_notes
from lit_ertransfer.report.reference import AGENTS, FROM_MOD, STANDARD_TASKS, TO_MOD, VARIANTS
from lit_ertransfer.report.table_formats import markdown_document
from lit_ertransfer.report.tables import Entry, Table

Cells = dict[tuple[str, str, str], Pair]
"""One task's comparisons by variant, agent and direction."""

_PHYSICS = {"mod": "consistent physics", "mod-literal": "literal physics"}


def compare_with_thesis(curves: pd.DataFrame) -> str:
    """Markdown. Both kinds of physics stand for the thesis's "mod", each in its own tables."""
    arms = find_arms(curves)
    pairs = find_pairs(arms)
    tables, notes = [], []
    for (suffix, physics), task in product(_PHYSICS.items(), STANDARD_TASKS):
        if cells := _thesis_cells(pairs, task, f"{task}-{suffix}"):
            name = f"{task}, {physics}"
            tables += [_cell_table(name, task, cells), _pooled_table(name, task, cells)]
            tables.append(claims_table(name, list(cells.values())))
            episodes = tuple(reference.EVALUATION_EPISODES[task])
            schedules = {(pair.arm.first.clock, pair.arm.first.points) for pair in cells.values()}
            if schedules != {("episodes", episodes)}:
                notes.append(
                    f"{name}: the thesis trained for {episodes[-1]} episodes and evaluated every "
                    f"{episodes[1]}. These runs did not, so expect other figures."
                )
    if not tables:
        raise UserError(
            "These curves hold none of the thesis's comparisons. Name the folder of a thesis study."
        )
    tables = [table for table in [*tables, _scratch_table(arms)] if table.rows]
    return markdown_document(tables, notes + find_notes(arms, pairs, SCRATCH, missing=[]))


def mean_ratio(pairs: list[Pair]) -> tuple[float, float]:
    """The mean of several area ratios, and its standard error by the delta method.

    Cells that share a seed share random streams, sources or scratch runs. So each seed's pull on
    the mean is summed over the cells before it is squared.
    """
    ratios, pulls = [], []
    for pair in pairs:
        transfer, baseline = metrics.areas(pair.arm), metrics.areas(pair.baseline)
        ratio = float(intervals.area_ratio(transfer, baseline).value)
        if math.isnan(ratio):
            return math.nan, math.nan
        ratios.append(ratio)
        pull = (transfer - (1 + ratio) * baseline) / baseline.sum() / len(pairs)
        pulls.append(pd.Series(pull, index=pair.arm.seeds))
    by_seed = pd.concat(pulls).groupby(level=0).sum()
    return float(np.mean(ratios)), by_seed.std() * math.sqrt(len(by_seed))


def _thesis_cells(pairs: list[Pair], task: str, mod: str) -> Cells:
    directions = {(mod, STANDARD_TASKS[task]): FROM_MOD, (STANDARD_TASKS[task], mod): TO_MOD}
    cells: Cells = {}
    for pair in pairs:
        run = pair.arm.first
        way = directions.get((pair.source, run.env))
        if way and run.agent in AGENTS and run.variant in VARIANTS and not run.stopped:
            other = cells.setdefault((run.variant, run.agent, way), pair)
            if other is not pair:
                raise UserError(
                    f"Both {other.arm} and {pair.arm} match one cell of the thesis. "
                    "Name only the folders with the thesis's settings."
                )
    return cells


def _signed(value: float, decimals: int = 2) -> str:
    return wording.number(value, decimals, signed=True)


def _cell_table(name: str, task: str, cells: Cells) -> Table:
    def ours(pair: Pair | None) -> Entry:
        if pair is None:
            return Entry()
        estimate = intervals.area_ratio(metrics.areas(pair.arm), metrics.areas(pair.baseline))
        value, low, high = map(float, estimate)
        bounds = "unbounded" if math.isinf(low) else wording.interval(low, high, 2)
        return Entry(_signed(value), (f"{bounds} n = {len(pair.arm.runs)}".strip(),))

    rows = []
    for variant in VARIANTS:
        keys = [(variant, *column) for column in reference.COLUMNS]
        published = [Entry(_signed(reference.published_ratio(task, *key))) for key in keys]
        rows.append([Entry(f"{variant}, ours"), *(ours(cells.get(key)) for key in keys)])
        rows.append([Entry(f"{variant}, thesis"), *published])
    standard = STANDARD_TASKS[task].removeprefix(f"{task}-")
    ways = {FROM_MOD: direction("mod", standard), TO_MOD: direction(standard, "mod")}
    columns = [("", "Transfer"), *((agent, ways[way]) for agent, way in reference.COLUMNS)]
    caption = (
        "Ours with paired 95% intervals from n seeds. The thesis's come from five seeds, and "
        "are converted from the printed R to R / (1 - R)."
    )
    return Table("thesis", f"Area ratios: {name}", caption, columns, rows)


def _beside(
    ours: tuple[float, float], theirs: tuple[float, float] | None, decimals: int
) -> list[Entry]:
    """Our value and theirs, each with its standard error, and the gap in standard errors."""

    def entry(value: float, error: float) -> Entry:
        return Entry(f"{wording.number(value, decimals)} ± {wording.number(error, decimals)}")

    if theirs is None:
        return [entry(*ours), Entry(), Entry()]
    gap = (ours[0] - theirs[0]) / math.hypot(ours[1], theirs[1])
    return [entry(*ours), entry(*theirs), Entry(_signed(gap, 1))]


def _pooled_rows(task: str, cells: Cells) -> Iterator[list[Entry]]:
    for agents in [*((agent,) for agent in AGENTS), AGENTS]:
        independent = reference.INDEPENDENT_RATIOS.get((task, agents))
        for index, variant in enumerate(VARIANTS):
            keys = list(product([variant], agents, [FROM_MOD, TO_MOD]))
            if all(key in cells for key in keys):
                theirs = (independent[0][index], independent[1]) if independent else None
                published = sum(reference.published_ratio(task, *key) for key in keys) / len(keys)
                yield [
                    Entry("all three" if agents == AGENTS else agents[0]),
                    Entry(variant),
                    *_beside(mean_ratio([cells[key] for key in keys]), theirs, decimals=3),
                    Entry(wording.number(published, 2)),
                ]


def _pooled_table(name: str, task: str, cells: Cells) -> Table:
    names = ["Agent", "Transfer", "Ours", "Independent", "Gap in SE", "Thesis"]
    caption = (
        "Area ratio as the mean of both directions, ± its standard error (SE). Seeds are shared "
        "between cells, so our errors treat each seed as one unit, and the rows are not "
        "independent of each other. The independent implementation used the literal physics."
    )
    rows = list(_pooled_rows(task, cells))
    return Table("pooled", f"Pooled: {name}", caption, [("", n) for n in names], rows, 2)


def _scratch_table(arms: list[Arm]) -> Table:
    rows = []
    for (task, env), (index, agent), arm in product(
        STANDARD_TASKS.items(), enumerate(AGENTS), arms
    ):
        run = arm.first
        if (run.env, run.agent, run.variant) == (env, agent, SCRATCH) and not run.stopped:
            mean, spread = metrics.mean_and_spread(arm.scores.mean(axis=1))
            their_spread = reference.INDEPENDENT_SCRATCH_SPREAD[task]
            their_error = their_spread / math.sqrt(reference.INDEPENDENT_SEEDS[task])
            theirs = reference.INDEPENDENT_SCRATCH_SCORES[task][index], their_error
            rows.append(
                [
                    Entry(env),
                    Entry(agent, (arm.label,) if arm.label else ()),
                    Entry(str(len(arm.runs))),
                    *_beside((mean, spread / math.sqrt(len(arm.runs))), theirs, decimals=1),
                    Entry(f"{wording.number(spread, 0)} vs {their_spread}"),
                ]
            )
    names = ["Task", "Agent", "Seeds", "Ours", "Independent", "Gap in SE", "SD between seeds"]
    caption = "Mean score over the curve, ± its standard error (SE)."
    return Table("scratch", "Scratch scores", caption, [("", n) for n in names], rows, 2)
