"""The measures behind the thesis's claims, averaged over a task's agents and directions."""

from collections.abc import Callable, Sequence

import numpy as np

from lit_ertransfer.report import intervals, metrics, wording
from lit_ertransfer.report.arms import Arm, Pair
from lit_ertransfer.report.reference import VARIANTS
from lit_ertransfer.report.tables import Entry, Table

THESIS_SEEDS = 5
_RESAMPLES = 10_000


def _earliness(arm: Arm) -> np.ndarray:
    assert arm.first.threshold is not None  # the thesis's tasks are built in
    return -metrics.times_to_threshold(arm, arm.first.threshold)[0]


_MEASURES: dict[str, Callable[[Arm], np.ndarray]] = {
    "Mean score over the curve": metrics.areas,
    "Jumpstart": metrics.initial_scores,
    "Episodes saved": _earliness,
    "Asymptotic gain": metrics.final_scores,
}


def claims_table(name: str, pairs: Sequence[Pair]) -> Table:
    """Without rows unless every cell has each variant, all on the same several seeds."""
    by_variant = [[pair for pair in pairs if pair.arm.first.variant == v] for v in VARIANTS]
    cells = {tuple((p.arm.first.agent, p.arm.first.env) for p in each) for each in by_variant}
    seeds = {tuple(pair.arm.seeds) for pair in pairs}
    rows = []
    if len(cells) == len(seeds) == 1 and len(seeds.pop()) > THESIS_SEEDS:
        for title, measure in _MEASURES.items():
            buffer, model, double = (
                np.stack([measure(pair.arm) - measure(pair.baseline) for pair in each])
                for each in by_variant
            )
            rows.append([Entry(title), *map(_entry, (buffer, model, double, double - model))])
    caption = (
        "Gain over scratch, as the mean over agents and directions, with its paired 95% interval "
        "(not corrected). Below it: how often five resampled seeds give an interval that lies on "
        "the same side of zero, for that mean and for a single cell."
    )
    columns = [("", column) for column in ("Measure", *VARIANTS, "double less model")]
    return Table("claims", f"Lazaric's criteria: {name}", caption, columns, rows)


def _entry(gains: np.ndarray) -> Entry:
    """`gains` is `[cells, seeds]`. A seed is one unit, since its cells share random streams."""
    value, low, high = map(float, intervals.mean_interval(gains.mean(0)))
    drawn = np.random.default_rng(0).integers(gains.shape[1], size=(_RESAMPLES, THESIS_SEEDS))
    signed = gains[:, drawn] * np.sign(value)
    pooled, single = (np.mean(intervals.mean_interval(x).low > 0) for x in (signed.mean(0), signed))
    details = (wording.interval(low, high, 1), f"{pooled:.0%}, {single:.0%}")
    return Entry(wording.number(value, 1, signed=True), details)
