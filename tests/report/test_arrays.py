import numpy as np
import pandas as pd
import pytest

from lit_ertransfer import score_arrays
from lit_ertransfer.errors import UserError


def curves(*runs):
    rows = [
        {"env": env, "source": source, "agent": "DQN", "variant": variant, "seed": seed}
        | {"episode": at, "step": 7 * at + seed, "score": score, "clock": "episodes"}
        for env, source, variant, seed, scores in runs
        for at, score in enumerate(scores)
    ]
    return pd.DataFrame(rows)


def test_scratch_stands_in_every_task_of_its_target_and_missing_runs_are_nan():
    given = curves(
        ("CartPole-v0", "", "scratch", 3, [0, 39]),
        ("CartPole-v0", "", "scratch", 8, [39, 195]),
        ("CartPole-v0", "A", "buffer", 8, [195, 195]),
        ("CartPole-v0", "B", "buffer", 3, [0, 78]),
        ("Acrobot-v1", "", "scratch", 3, [-500, -300]),
    )
    scores, seeds, tasks = score_arrays(given)
    assert seeds == [3, 8] and [task[0] for task in tasks] == ["A", "B", "A"]
    np.testing.assert_allclose(scores["DQN scratch"], [[0.1, 0.1, 0.25], [0.6, 0.6, np.nan]])
    np.testing.assert_allclose(scores["DQN buffer"], [[np.nan, 0.2, np.nan], [1, np.nan, np.nan]])
    assert score_arrays(given, "final", normalise=False).scores["DQN scratch"][0, 2] == -300


def test_an_unknown_task_cannot_be_normalised():
    with pytest.raises(UserError, match="normalise=False"):
        score_arrays(curves(("Maze", "", "scratch", 0, [1, 2])))
