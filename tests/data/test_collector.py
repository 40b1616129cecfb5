import pytest
import torch
from torchrl.collectors import Collector

from lit_ertransfer import DQN, Run, make_env
from lit_ertransfer.data.collector import RunCollector
from lit_ertransfer.replay.buffer import RunReplayBuffer
from tests.data.fitting import bound

STEPS = 30


def env_and_policy(name):
    runs = [Run(name, seed) for seed in range(3)]
    env = make_env(runs)
    env.time_limit.fill_(17)
    return runs, env, bound(DQN(), runs, env.spaces).policy()


@pytest.mark.parametrize("name", ["CartPole-v0", "Acrobot-v1"])
def test_our_collector_yields_the_transitions_that_a_stock_one_does(name):
    runs, env, policy = env_and_policy(name)
    stock = Collector(env, policy, frames_per_batch=3 * STEPS, total_frames=2 * 3 * STEPS)
    policy.module.__self__.exploration.steps.zero_()  # it has tried the policy once, for shapes
    theirs = torch.cat([batch.clone() for batch in stock], 1)
    collector = RunCollector(*env_and_policy(name)[1:], steps=STEPS)
    ours = torch.cat([collector.next() for _ in range(2)], 1).exclude("origin")

    assert isinstance(collector, Collector) and ours.shape == (3, 2 * STEPS)
    assert ours["next", "truncated"].any()
    assert ours["next", "terminated"].any() == (name == "CartPole-v0")
    assert (theirs.select(*ours.keys(True, True)) == ours).all()

    buffer = RunReplayBuffer(runs, env.spaces, capacity=100, batch_size=4)
    buffer.extend(theirs)
    assert (buffer[:].exclude("origin") == ours).all()


def test_the_last_observation_of_an_episode_is_kept():
    played = RunCollector(*env_and_policy("CartPole-v0")[1:], steps=STEPS).next()
    after, ended = played["next", "observation"], played["next", "done"][..., 0]
    continues = (after[:, :-1] == played["observation"][:, 1:]).all(-1)
    assert ended.any() and continues.equal(~ended[:, :-1])
