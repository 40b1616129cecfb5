"""Making sense of another tool's names and extra columns."""

import pandas as pd

from lit_ertransfer.report.csv_files import map_text
from lit_ertransfer.report.tasks import SCORE_SCALES

_ARM = ["env", "source", "agent", "variant"]
_CANDIDATE = "extra."
_VARIANTS = ["scratch", "buffer", "model", "double"]
_USUAL_NAMES = {"env": SCORE_SCALES, "source": SCORE_SCALES, "variant": _VARIANTS}


def with_usual_names(rows: pd.DataFrame) -> pd.DataFrame:
    """Built-in tasks and variants in our letter case, so that `Scratch` is the baseline."""

    def respelt(column: str) -> pd.Series:
        usual = {name.casefold(): name for name in _USUAL_NAMES[column]}
        return map_text(rows[column], lambda name: usual.get(name.casefold(), name))

    return rows.assign(**{column: respelt(column) for column in _USUAL_NAMES})


def possible_settings(rows: pd.DataFrame, extras: list[str]) -> dict[str, pd.Series]:
    """The extra columns whose values hold from each run's first row on, unlike a loss's."""
    columns = {}
    for name in extras:
        starts = (
            rows.groupby([*_ARM, "seed", name])[["step", "episode"]].min().dropna(how="all", axis=1)
        )
        if (starts == starts.groupby([*_ARM, "seed"]).transform("min")).all(axis=None):
            columns[_CANDIDATE + name] = rows[name]
    return columns


def with_real_settings(curves: pd.DataFrame) -> pd.DataFrame:
    """Keep the possible settings that part an arm into groups of seeds, unlike a run's id."""
    for name in [name for name in curves if name.startswith(_CANDIDATE)]:
        filled = curves[curves[name] != ""]
        parts_an_arm = (filled.groupby(_ARM)[name].nunique() > 1).any()
        shared_by_seeds = (filled.groupby([*_ARM, name])["seed"].nunique() > 1).any()
        tells_twins_apart = (filled.groupby([*_ARM, "seed"])[name].nunique() > 1).any()
        if parts_an_arm and (shared_by_seeds or tells_twins_apart):
            block = "transfer." if (filled["source"] != "").all() else "target."
            curves = curves.rename(columns={name: block + name.removeprefix(_CANDIDATE)})
        else:
            curves = curves.drop(columns=name)
    return curves
