from itertools import product

import pytest
import torch

from lit_ertransfer import Run, make_env
from lit_ertransfer.envs.tensor.tasks import TASKS

LEFT, STAY, RIGHT = range(3)
STARTS = torch.tensor(list(product(range(10), repeat=2))).T


def from_every_start(*runs):
    env = make_env(runs, copies=100)
    env.state[1].copy_(STARTS[0])
    env.state[2].copy_(STARTS[1])
    return env


def lit_cells(frame):
    return frame.squeeze().nonzero().tolist()


def scripted_action(frame, wind):
    """Head for where the ball will land, judged from this frame alone."""
    (row, column), *paddle = lit_cells(frame)
    landing = (column + int(9 * wind) - int(row * wind)) % 10
    return LEFT if landing < paddle[0][1] else RIGHT if landing > paddle[-1][1] else STAY


@pytest.mark.parametrize(
    ("name", "changes"),
    [(name, {}) for name in TASKS if name.startswith("Catch")]
    + [("Catch-v0", {"wind": -2.3, "paddle_width": 2}), ("Catch-narrow", {"wind": 4})],
)
def test_one_frame_is_enough_to_catch_every_ball(name, changes):
    env, physics = (
        from_every_start(Run(name, physics=changes)),
        TASKS[name].complete_physics(changes),
    )
    for step in range(1, 10):
        actions = [scripted_action(frame, physics["wind"]) for frame in env.observation()[0]]
        outcome = env.move(torch.tensor([actions]))
        assert (outcome.terminated == (step == 9)).all() and not outcome.truncated.any()
        assert (outcome.reward == (step == 9)).all()


def test_an_episode_frame_by_frame():
    env = make_env([Run("Catch-wind")])
    env.state[1].fill_(8)
    env.state[2].fill_(1)
    assert lit_cells(env.observation()) == [[0, 8], [9, 0], [9, 1], [9, 2]]

    outcomes = [env.move(torch.tensor([action])) for action in [LEFT] * 3 + [RIGHT] * 6]

    balls = [lit_cells(outcome.observation)[0] for outcome in outcomes]
    assert balls == [[1, 8], [2, 9], [3, 9], [4, 0], [5, 0], [6, 1], [7, 1], [8, 2], [9, 2]]
    assert lit_cells(outcomes[2].observation)[1:] == [[9, 0], [9, 1]]
    assert lit_cells(outcomes[-1].observation)[1:] == [[9, 5], [9, 6], [9, 7]]
    assert [outcome.reward.item() for outcome in outcomes] == [0] * 8 + [-1]
    assert outcomes[0].observation.unique().tolist() == [0, 255]


def test_a_resting_paddle_catches_as_many_balls_as_it_shows_cells():
    widths = torch.arange(1, 10)
    env = from_every_start(*[Run("Catch-v0", physics={"paddle_width": w}) for w in widths.tolist()])
    cells = (env.observation()[..., 0, 9, :] > 0).sum(-1).view(9, 10, 10)[:, 0]
    for _ in range(9):
        outcome = env.move(torch.full_like(env.keys, STAY))

    assert cells[:, 4].equal(widths)
    assert (outcome.reward > 0).view(9, 10, 10).sum(1).equal(cells)


def test_episodes_start_from_every_pair_of_columns():
    env = make_env([Run("Catch-v0")], copies=2000)
    env.reset()
    assert torch.cat(env.state).unique(dim=1).tolist() == [[0] * 100, *STARTS.tolist()]
