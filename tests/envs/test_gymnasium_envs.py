"""Gymnasium's envs behind the run axis."""

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium import spaces
from lightning import Trainer
from tensordict.nn import TensorDictModule
from torchrl.collectors import Collector
from torchrl.envs.utils import check_env_specs

from lit_ertransfer import DQN, Evaluate, Run, TransitionDataModule, make_env
from lit_ertransfer.data.collector import RunCollector
from lit_ertransfer.envs.gym.observations import reader_for
from lit_ertransfer.envs.tasks import find_task
from lit_ertransfer.errors import UserError

pytestmark = pytest.mark.usefixtures("user_envs")
CORRIDOR, SAMPLED = "user_envs:Corridor-v0", "user_envs:Sampled-v0"


def train(runs, budget="60 steps", callbacks=(), precision=32, **settings):
    agent = DQN(hidden_sizes=[8], target_sync="10 steps")
    data = TransitionDataModule(runs, budget=budget, batch_size=4, buffer_size=200, **settings)
    quiet = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False}
    trainer = Trainer(
        **quiet, enable_model_summary=False, callbacks=list(callbacks), precision=precision
    )
    trainer.fit(agent, datamodule=data)
    return agent, data


def test_stored_transitions_are_what_the_env_got_and_gave():
    _, data = train(CORRIDOR, "150 steps", seeds=2, env_kwargs={"length": 2}, time_limit=6)
    stored = data.buffer[:]
    before, after = stored["observation"], stored["next", "observation"]
    # The env shows the action that it received, which counts from -1.
    assert after[..., 1].tolist() == (stored["action"] - 1).tolist()
    assert after[..., 0].tolist() == (before[..., 0] + after[..., 1]).clamp_min(0).tolist()
    assert after[..., 2].equal(before[..., 2])  # an episode's mark, so never one from after a reset
    assert stored["next", "terminated"][..., 0].equal(after[..., 0] == 2)
    assert stored["next", "terminated"].any() and stored["next", "truncated"].any()
    assert data.stream.episodes.table()["length"].max() == 6


def test_a_run_is_the_same_alone_and_beside_other_envs():
    runs = [Run(CORRIDOR, seed, options={"env_kwargs": {"length": 2 + seed}}) for seed in range(3)]
    scores = [Evaluate("2 episodes", 3) for _ in range(2)]
    together, _ = train(runs, "8 episodes", scores[:1], precision=64)
    alone, _ = train(runs[2:], "8 episodes", scores[1:], precision=64)
    assert len(set(together.clock.steps.tolist())) > 1  # so runs were dropped on the way
    torch.testing.assert_close(together.q.head.weight[2:], alone.q.head.weight, atol=1e-10, rtol=0)
    assert scores[0].curves().query("run == 2")["score"].tolist() == list(
        scores[1].curves()["score"]
    )


def test_scores_are_those_of_playing_the_env_by_hand():
    evaluate = Evaluate("60 steps", episodes=4)
    agent, _ = train("gymnasium:CartPole-v1", callbacks=[evaluate])
    starts = make_env([Run("gymnasium:CartPole-v1")], "evaluation", 4)
    starts.begin_episodes(torch.tensor([60]))
    env, returns = gymnasium.make("CartPole-v1"), []
    for start in starts.observation()[0]:
        env.reset()
        env.unwrapped.state, observation, total, done = start.double().numpy(), start, 0, False
        while not done:
            action = agent.q(torch.as_tensor(observation).view(1, 1, 4)).argmax().item()
            observation, reward, *endings, _ = env.step(action)
            total, done = total + reward, any(endings)
        returns.append(total)
    assert len(starts.observation()[0].unique(dim=0)) == 4
    assert evaluate.curves()["score"].iloc[-1] == np.mean(returns)


@pytest.mark.parametrize("name", [CORRIDOR, "FrozenLake-v1", "Blackjack-v1"])
def test_they_are_torchrl_envs(name):
    runs = [Run(name, seed) for seed in range(2)]
    check_env_specs(make_env(runs))
    policy = TensorDictModule(lambda seen: torch.ones(2).long(), ["observation"], ["action"])
    stock = Collector(make_env(runs), policy, frames_per_batch=60, trust_policy=True).next()
    ours = RunCollector(make_env(runs), policy, steps=30).next()
    assert ours["next", "done"].any()
    for key in ("observation", ("next", "observation"), ("next", "reward"), ("next", "done")):
        assert ours[key].equal(stock[key])


@pytest.mark.parametrize(
    ("space", "given", "seen"),
    [
        (spaces.Box(-9, 9, (), np.float64), 1.5, [1.5]),
        (spaces.Box(-9, 9, (2, 2), np.int16), [[1, -2], [3, 4]], [1, -2, 3, 4]),
        (spaces.Box(0, 2, (3, 3), np.uint8), np.eye(3), [1, 0, 0, 0, 1, 0, 0, 0, 1]),
        (spaces.Discrete(3, start=5), 6, [0, 1, 0]),
        (spaces.MultiBinary(2), [1, 0], [1, 0]),
        (spaces.Tuple([spaces.Discrete(2), spaces.Box(0, 1)]), (1, [0.5]), [0, 1, 0.5]),
        (
            spaces.Dict(a=spaces.Box(0, 1), b=spaces.Tuple([spaces.MultiDiscrete([2, 2])])),
            {"b": ([1, 0],), "a": [0.25]},
            [0.25, 0, 1, 1, 0],
        ),
    ],
)
def test_observations_become_vectors(user_envs, space, given, seen):
    shape, frames, read = reader_for(user_envs.Sampled(space))
    assert (shape, frames, read(given).tolist()) == ((len(seen),), 0, seen)
    _, data = train(SAMPLED, "6 steps", env_kwargs={"seen": space})
    assert data.buffer[0]["observation"].shape == (6, len(seen))


@pytest.mark.parametrize(
    ("shape", "high", "as_channels_first"),
    [
        ((6, 7, 3), 255, lambda image: image.transpose(2, 0, 1)),
        ((2, 6, 7), 255, lambda image: image),
        ((6, 7), 1, lambda image: 255 * image[None]),
    ],
)
@pytest.mark.parametrize("stack", [1, 3])
def test_images_stay_bytes_with_their_channels_first(
    user_envs, shape, high, as_channels_first, stack
):
    env = bare = user_envs.Sampled(spaces.Box(0, high, shape, np.uint8))
    if stack > 1:
        env = gymnasium.wrappers.FrameStackObservation(env, stack)
    reader = reader_for(env)
    env.reset(seed=0)
    first, seen = bare.last, reader.read(env.step(0)[0])
    expected = np.concatenate(
        [as_channels_first(each) for each in [first] * (stack - 1) + [bare.last]]
    )
    assert (reader.frames, reader.shape, seen.dtype) == (stack, expected.shape, np.uint8)
    assert (seen == expected).all()


@pytest.mark.parametrize(
    ("name", "options", "limit", "floor", "threshold"),
    [
        (CORRIDOR, {}, 20, -20, -6),
        (CORRIDOR, {"time_limit": 50}, 50, -50, -6),
        (CORRIDOR, {"floor": -7, "threshold": -5}, 20, -7, -5),
        (CORRIDOR, {"wrappers": ["user_envs.Doubled"]}, 20, None, None),
        (SAMPLED, {}, 10_000, None, None),
        ("lunarlander", {}, 1000, None, 200),
        ("Acrobot-v1", {"time_limit": 300}, 300, -300, -100),
        ("Acrobot-v1", {"wrappers": ["FlattenObservation"]}, 500, -500, -100),
        ("Acrobot-mod", {"wrappers": ["FlattenObservation"], "time_limit": 600}, 600, -600, -100),
        ("CartPole-v1", {"env_kwargs": {"sutton_barto_reward": True}}, 500, None, 475),
    ],
)
def test_the_scale_comes_from_the_env_or_from_settings(name, options, limit, floor, threshold):
    task = find_task(name, options)
    assert (task.time_limit, task.floor, task.threshold) == (limit, floor, threshold)


def test_an_evaluation_ends_in_an_env_that_never_does(monkeypatch):
    monkeypatch.setattr("lit_ertransfer.envs.gym.task.USUAL_TIME_LIMIT", 40)
    evaluate = Evaluate("5 steps", episodes=2)
    train(SAMPLED, "5 steps", [evaluate], env_kwargs={"reward": 3.0})
    assert evaluate.curves()["score"].tolist() == [120, 120]


@pytest.mark.parametrize(
    ("name", "options", "words"),
    [
        ("Pendulum-v1", {}, "Pendulum-v1 has a continuous action space, Box"),
        (SAMPLED, {"env_kwargs": {"actions": spaces.MultiBinary(2)}}, "action space MultiBinary"),
        (SAMPLED, {"env_kwargs": {"seen": spaces.Sequence(spaces.Discrete(2))}}, "no fixed size"),
        ("LunarLandr-v3", {}, "Did you mean 'LunarLander-v3'"),
        ("no_such_module:Env-v0", {}, "neither installed nor in the current folder"),
        ("user_envs:Coridor-v0", {}, "Did you mean 'user_envs:Corridor-v0'"),
        ("user_envs:Broken-v0", {}, "ZeroDivisionError"),
        (CORRIDOR, {"env_kwargs": {"lenght": 2}}, "lenght"),
        (CORRIDOR, {"wrappers": ["FlatenObservation"]}, "Did you mean 'FlattenObservation'"),
        (CORRIDOR, {"wrappers": ["user_envs.Corridor"]}, "is no wrapper"),
        (CORRIDOR, {"wrappers": [{"class": "X"}]}, "Did you mean 'class_path'"),
        (CORRIDOR, {"actions": ["LEFT"]}, "does not name its actions"),
        (CORRIDOR, {"time_limit": 0}, "time_limit is 0"),
    ],
)
def test_what_cannot_work_is_refused_by_name(name, options, words):
    with pytest.raises(UserError, match=words):
        find_task(name, options)


def test_wrappers_get_tuples_and_frames_are_found_beneath_harmless_ones():
    wrappers = [
        {"class_path": "ResizeObservation", "init_args": {"shape": [8, 8]}},
        {"class_path": "FrameStackObservation", "init_args": {"stack_size": 2}},
        "RecordEpisodeStatistics",
    ]
    seen = spaces.Box(0, 255, (16, 16, 3), np.uint8)
    found = find_task(SAMPLED, {"env_kwargs": {"seen": seen}, "wrappers": wrappers}).spaces
    assert (found.observation_shape, found.frames) == ((6, 8, 8), 2)


def test_tensor_dynamics_may_return_their_inputs():
    env = make_env("user_envs.Trail")
    env.reset()
    outcome = env.move(torch.tensor([0]))
    assert (outcome.observation.tolist(), outcome.reward.tolist()) == ([[1, 0]], [0])


def test_a_gymnasium_class_needs_no_registration():
    task = find_task("user_envs.Corridor", {"env_kwargs": {"length": 2}, "time_limit": 9})
    assert (task.floor, task.spaces.first_action, task.seat().env.unwrapped.length) == (-9, -1, 2)
