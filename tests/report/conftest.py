import pandas as pd
import pytest

from lit_ertransfer.report.arms import find_arms, find_pairs
from lit_ertransfer.report.comparisons import compare
from lit_ertransfer.report.curves import read_curves, write_curves


def _arm(variant, scores, every=10, first_seed=0, **columns):
    """The rows of one variant. `scores` holds a curve per seed."""
    transfer = variant != "scratch"
    shared = {
        "env": "CartPole-v0",
        "source": "CartPole-mod" if transfer else "",
        "agent": "DQN",
        "variant": variant,
        "clock": "episodes",
        "floor": 0.0,
        "status": "complete",
        "setup": "a1",
        "transfer_setup": "b2" if transfer else "",
    }
    return pd.DataFrame(
        shared
        | {"seed": seed, "episode": i * every, "step": i * (200 + seed), "score": score}
        | columns
        for seed, curve in enumerate(scores, first_seed)
        for i, score in enumerate(curve)
    )


@pytest.fixture(scope="session")
def arm():
    return _arm


@pytest.fixture(scope="session")
def compared():
    def compared(*frames, baseline="scratch"):
        return compare(find_pairs(find_arms(pd.concat(frames)), baseline))

    return compared


@pytest.fixture(scope="session")
def experiment():
    """Scratch areas 20, 30 and 70 against 50, 50 and 80: an area ratio of 0.5."""
    scratch = _arm("scratch", [[10, 20.5, 29.5], [10, 30, 50], [10, 90, 110]])
    buffer = _arm("buffer", [[10, 50, 90], [20, 40, 90], [10, 110, 120]], source_steps=1500)
    return pd.concat([scratch, buffer], ignore_index=True)


@pytest.fixture
def stored(tmp_path):
    def stored(name, *frames):
        write_curves(pd.concat(frames), tmp_path / name / "curves.csv")
        return tmp_path / name

    return stored


@pytest.fixture
def read_text(tmp_path):
    def read_text(text, floor=None, encoding="utf-8"):
        (tmp_path / "curves.csv").write_bytes(text.encode(encoding))
        return read_curves([tmp_path], floor)

    return read_text
