import numpy as np
import pandas as pd
from scipy import stats

from lit_ertransfer.report.arms import find_arms, find_pairs
from lit_ertransfer.report.claims import claims_table
from lit_ertransfer.report.replication import read_studies, refreshed_page

GAINS = np.array([8.0, 9, 10, 11, 12, 10])


def pairs(seeds):
    """Scratch scores 50. Buffer gains `GAINS` from the start, and the others twice that, later."""
    heights = {"scratch": (0, 0), "buffer": (1, 1), "model": (0, 2), "double": (0, 2)}
    rows = [
        {
            "env": "CartPole-v0",
            "source": "" if variant == "scratch" else "CartPole-mod",
            "agent": agent,
            "variant": variant,
            "seed": seed,
            "episode": episode,
            "step": 10 * episode + seed,
            "score": 50 + factors[episode] * GAINS[seed],
            "clock": "episodes",
        }
        for agent in ("DQN", "DQV")
        for variant, factors in heights.items()
        for seed in range(seeds)
        for episode in (0, 1)
    ]
    return find_pairs(find_arms(pd.DataFrame(rows)))


def test_a_seed_counts_once_however_many_cells_share_it():
    rows = {row[0].text: row[1:] for row in claims_table("CartPole", pairs(6)).rows}
    assert [entry.text for entry in rows["Jumpstart"]] == ["+10.0", "0.0", "0.0", "0.0"]
    assert [entry.text for entry in rows["Asymptotic gain"]] == ["+10.0", "+20.0", "+20.0", "0.0"]
    low, high = stats.ttest_1samp(GAINS, 0).confidence_interval()
    assert rows["Jumpstart"][0].details == (f"[{low:.1f}, {high:.1f}]", "100%, 100%")
    assert rows["Jumpstart"][1].details == ("[0.0, 0.0]", "0%, 0%")


def test_five_seeds_cannot_say_what_five_seeds_would_show():
    assert claims_table("CartPole", pairs(5)).rows == []


def test_the_replication_page_holds_the_tables_of_its_curves(root):
    page = (root / "docs" / "replication.md").read_text(encoding="utf-8")
    assert page.count("<!-- begin") == 3
    assert refreshed_page(page, read_studies(root / "docs")) == page
