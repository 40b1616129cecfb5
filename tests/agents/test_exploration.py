import pytest
import torch
from scipy import stats

from lit_ertransfer import DQN, Run
from lit_ertransfer.agents.exploration import EpsilonGreedy
from tests.data.fitting import bound, cartpole, fit

DECAYS = [0.995, "100 steps", "10 episodes", 1]


@pytest.mark.parametrize(
    ("steps", "episodes", "expected"),
    [
        (0, 0, [0.9, 0.9, 0.9, 0.9]),
        (50, 1, [0.9 * 0.995**50, 0.5, 0.82, 0.9]),
        (100, 5, [0.9 * 0.995**100, 0.1, 0.5, 0.9]),
        (10**9, 11, [0.1, 0.1, 0.1, 0.9]),
    ],
)
def test_epsilon_falls_by_a_factor_or_linearly_to_its_end(steps, episodes, expected):
    runs = [Run("CartPole-v0", settings={"epsilon_decay": decay}) for decay in DECAYS]
    exploration = bound(DQN(epsilon_end=0.1), runs).exploration
    exploration.steps.fill_(steps)
    assert exploration.epsilon(torch.tensor(episodes)).tolist() == pytest.approx(expected, abs=1e-6)


def test_a_share_epsilon_of_actions_is_uniform_and_the_rest_greedy():
    runs = [Run("", seed) for seed in range(1000)]
    exploration = EpsilonGreedy(runs, [0.3] * 1000, [0.3] * 1000, [1] * 1000)
    q_values = torch.tensor([0.0, 2, 1]).expand(1000, 3)
    actions = torch.cat([exploration(q_values, torch.zeros(1000)) for _ in range(20)])
    assert stats.chisquare(actions.bincount(), [2000, 16000, 2000]).pvalue > 0.001


@pytest.mark.parametrize("decay", ["20 steps", "2 episodes"])
def test_a_fit_explores_at_first_and_is_greedy_once_the_schedule_ends(decay):
    agent = DQN(epsilon_start=1, epsilon_end=0, epsilon_decay=decay, learning_starts=1000)
    data = cartpole("100 steps", seeds=4)
    fit(agent, data)

    played = data.buffer[:]
    explored = played["action"] != agent(played["observation"]).argmax(-1)
    ended = played["next", "done"][..., 0].long()
    over = torch.arange(100) >= 20 if "steps" in decay else ended.cumsum(1) - ended >= 2
    assert over.any() and not (explored & over).any()
    assert explored.any(1).all()
