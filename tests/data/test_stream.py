"""A run's result does not depend on which runs share its batch, nor on who watches it."""

from dataclasses import replace
from functools import cache

import pytest
import torch

from lit_ertransfer import DQN, DQV, DQV2, Evaluate, LoadBuffer, Run
from tests.agents.plain_learner import GatherDoubleDQN
from tests.data.fitting import AtStart, cartpole, fit, notices, weights

RUN = Run("CartPole-v0", 1, settings={"target_sync": "2 episodes"})
NEIGHBOURS = [
    Run("CartPole-mod", 2, settings={"lr": 0.01, "gamma": 0.5, "epsilon_decay": "50 steps"}),
    # Their episodes are short, so that they finish early on a budget in episodes.
    Run("CartPole-v1", 3, physics={"tau": 0.1}, settings={"target_sync": "3 steps"}),
    Run("CartPole-v0", 1, "early", physics={"tau": 0.05}),
]
POISONED = Run("CartPole-v0", 4, "poisoned")


def poison(agent, data):
    for row, run in enumerate(data.runs):
        if run is POISONED:
            for tensor in (*agent.parameters(), *data.collector.env.state):
                tensor[row] = torch.nan


def trained(kind, runs, budget, *callbacks, compile=False, precision=64, **settings):
    agent, data = kind(**settings), cartpole(budget, runs=runs, compile=compile)
    fit(agent, data, *callbacks, AtStart(poison), precision=precision)
    return data


def outcome(data, run):
    """What must be equal, and what may differ by rounding."""
    row, agent, buffer = data.runs.index(run), data.stream.agent, data.buffer
    played, episodes = buffer[row], data.stream.episodes.table().query(f"run == {row}")
    exact = {
        "actions": played["action"],
        "endings": played["next", "done"],
        "episodes": torch.tensor(episodes.drop(columns="run").to_numpy()),
        "clock": agent.clock.elapsed[row],
        "updates": agent.optimizer.updates[row],
        "next sample": buffer.sampler.slots(buffer.storage.sizes, 32)[row],
    }
    return exact, {"weights": weights(agent, row), "observations": played["observation"]}


def assert_same(first, second, tolerance):
    torch.testing.assert_close(first[0], second[0], rtol=0, atol=0)
    torch.testing.assert_close(first[1], second[1], rtol=0, atol=tolerance)


# Clipping by norm is the one place where a sum could stray across runs.
CASES = {
    "steps": (DQN, "200 steps", {"clip_norm": 0.5}),
    "episodes": (DQV2, "12 episodes", {"steps_per_update": 2, "updates_per_step": 2}),
}


@cache
def alone(case):
    kind, budget, settings = CASES[case]
    return outcome(trained(kind, [RUN], budget, **settings), RUN)


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize(
    "runs", [[RUN, *NEIGHBOURS], [*NEIGHBOURS[::-1], POISONED, RUN]], ids=["first", "beside NaNs"]
)
def test_a_run_is_the_same_alone_and_in_any_batch(case, runs):
    kind, budget, settings = CASES[case]
    # This neighbour learns from its first step, while the others still wait.
    head_start = LoadBuffer(trained(DQN, [RUN], "31 steps").buffer[0].float(), "early")
    data = trained(kind, runs, budget, head_start, **settings)

    assert_same(outcome(data, RUN), alone(case), 1e-8)
    steps = data.stream.agent.clock.steps
    assert steps[runs.index(RUN)] >= 200
    if case == "episodes":
        assert steps.min() < 100
    assert data.stream.diverged.tolist() == [run is POISONED for run in runs]
    assert data.stream.finished.tolist() == [run is not POISONED for run in runs]


def test_the_compiled_loop_equals_the_eager_one_down_to_the_last_run():
    """With a user's class, which the eager tests compare with a plain learner."""
    runs = [POISONED, RUN, *NEIGHBOURS[1:]]
    eager, compiled = (
        trained(GatherDoubleDQN, runs, "9 episodes", compile=choice, precision=32)
        for choice in (False, True)
    )
    for run in runs[1:]:
        assert_same(outcome(compiled, run), outcome(eager, run), 1e-4)
    assert compiled.stream.diverged.tolist() == [True, False, False, False]
    *_, second_longest, longest = sorted(compiled.stream.agent.clock.steps.tolist())
    assert longest > second_longest + 10 and longest > 131


def test_a_fit_ends_when_its_only_run_diverges():
    data = trained(DQN, [RUN], "1e6 steps", precision=32, lr=1e30)
    assert data.stream.diverged.all() and data.stream.agent.clock.steps <= 128


def test_evaluating_more_often_changes_neither_weights_nor_shared_scores():
    sparse, dense = Evaluate("40 steps", 2), Evaluate("8 steps", 2)
    first, *others = (trained(DQV, [RUN], "80 steps", *each) for each in ([], [sparse], [dense]))
    for other in others:
        assert_same(outcome(other, RUN), outcome(first, RUN), 0)
    assert sparse.curves().values.tolist() == dense.curves().values[::5].tolist()


@pytest.mark.parametrize(
    ("settings", "buffer_size", "updates"),
    [
        ({}, 100, 60 - 31),
        ({"learning_starts": 50}, 100, 11),
        ({"learning_starts": 1000}, 55, 6),
        ({"learning_starts": 61}, 100, 0),
        ({"steps_per_update": 10, "updates_per_step": 4}, 100, 3 * 4),
    ],
)
@pytest.mark.parametrize("kind", [DQN, DQV])
def test_agents_take_their_budget_of_steps_and_the_updates_asked_for(
    kind, settings, buffer_size, updates
):
    agent = kind(**settings)
    trainer = fit(agent, cartpole("60 steps", seeds=2, buffer_size=buffer_size))
    assert agent.clock.steps.tolist() == [60, 60] and trainer.global_step == 60
    assert agent.optimizer.updates.tolist() == [updates] * 2


def test_a_long_warm_up_is_a_notice():
    with notices() as said:
        fit(DQN(learning_starts=200), cartpole("2 steps", buffer_size=100))
    assert "exceeds the buffer" in said.getvalue() and "exceeds the budget" in said.getvalue()


def test_variants_of_a_seed_share_their_draws_and_a_source_shares_none():
    runs = [RUN, replace(RUN, variant="twin"), replace(RUN, role="source")]
    data = trained(DQV, runs, "40 steps", epsilon_start=1, epsilon_end=1)
    target, twin, source = (outcome(data, run) for run in runs)

    assert_same(target, twin, 1e-12)
    for name in ("actions", "next sample"):
        assert not target[0][name].equal(source[0][name])
    assert not torch.isin(target[1]["observations"][0], source[1]["observations"]).any()
    untrained = data.stream.agent.v_target.head.weight
    assert (untrained[0] - untrained[2]).abs().mean() > 0.05


def test_the_episode_log_agrees_with_the_buffer():
    runs = [
        Run("Acrobot-v1", physics={"goal_height": -1.98}),  # rewards of -1 and 0
        Run("Acrobot-v1", physics={"goal_height": -3}),  # a whole ring of episodes in each stretch
        Run("Acrobot-v1"),  # none ends
    ]
    data = trained(DQN, runs, "260 steps", learning_starts=1000)
    table = data.stream.episodes.table()

    for row in range(len(runs)):
        after, expected, start = data.buffer[row]["next"], [], 0
        for end in (after["done"][:, 0].nonzero()[:, 0] + 1).tolist():
            total = after["reward"][start:end].sum().item()
            expected.append([row, len(expected) + 1, end, total, end - start])
            start = end
        assert table[table["run"] == row].values.tolist() == expected
    counts = table["run"].value_counts()
    assert 5 < counts[0] < 200 and counts[1] == 260
