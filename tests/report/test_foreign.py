import pandas as pd
import pytest

from lit_ertransfer.report.curves import REQUIRED_COLUMNS


@pytest.fixture
def judged(arm, read_text, compared):
    """The seeds and ratio of each comparison, when another tool wrote these columns too."""

    def judged(**columns):
        rows = pd.concat(
            [arm("scratch", [[10, 10]] * 4), arm("buffer", [[20, 20]] * 2 + [[40, 40]] * 2)]
        )
        text = rows[REQUIRED_COLUMNS].assign(**columns).to_csv(index=False)
        return compared(read_text(text))[["seeds", "area_ratio"]].values.tolist()

    return judged


def test_a_setting_without_a_dot_is_not_pooled(judged):
    assert judged(lr=lambda rows: 1 + rows["seed"] // 2) == [[2, 1], [2, 3]]


def test_a_setting_of_the_transfer_shares_the_baseline(judged):
    def amount(rows):
        return (1 + rows["seed"] // 2).where(rows["variant"] == "buffer")

    assert judged(amount=amount) == [[2, 1], [2, 3]]


@pytest.mark.parametrize(
    "extra",
    [
        "constant",
        lambda rows: rows["variant"] + rows["seed"].astype(str),
        lambda rows: rows["variant"].str.upper(),
        lambda rows: rows["episode"] * (1 + rows["seed"] // 2),
    ],
    ids=["a note", "a run's id", "a label", "a metric"],
)
def test_other_columns_change_nothing(judged, extra):
    assert judged(extra=extra) == [[4, 2]]


def test_built_in_names_work_in_any_case(judged):
    assert judged(
        variant=lambda rows: rows["variant"].str.title(),
        env=lambda rows: rows["env"].where(rows["seed"] < 2, "cartpole-v0"),
    ) == [[4, 2]]
