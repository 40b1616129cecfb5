"""What is transferred, and how it is used."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from lightning import Trainer
from lightning.pytorch.callbacks import LambdaCallback, ModelCheckpoint
from torch.nn.utils import parameters_to_vector

from lit_ertransfer import (
    DQN,
    DQV,
    AdaptiveReplay,
    EarlyUpdates,
    FreezeTorso,
    LoadBuffer,
    LoadWeights,
    Run,
    ShrinkAndPerturb,
    Spaces,
    TransitionDataModule,
    make_env,
)
from lit_ertransfer.data.collector import RunCollector
from lit_ertransfer.errors import UserError
from lit_ertransfer.replay.buffer import RunReplayBuffer
from lit_ertransfer.replay.transitions import OWN, Transitions
from lit_ertransfer.transfer.agreement import agreement
from lit_ertransfer.transfer.habits import steps_to_goal, unusualness
from lit_ertransfer.transfer.selection import Offer


def at_random(env="CartPole-v0", steps=200, copies=1, role="source", **physics):
    runs = [Run(env, seed, physics=physics, role=role) for seed in range(copies)]
    env, agent = make_env(runs), DQN(epsilon_start=1, epsilon_end=1)
    agent.bind(runs, env.spaces)
    return RunCollector(env, agent.policy(), steps).next().flatten()


def fit(budget, *callbacks, agent=None, runs=None, resume=None, **options):
    runs = runs or [Run("CartPole-v0", 0, variant) for variant in ("scratch", "moved")]
    agent = agent or DQN(hidden_sizes=[8])
    data = TransitionDataModule(runs, budget=budget, buffer_size=40, batch_size=8)
    saves = any(isinstance(callback, ModelCheckpoint) for callback in callbacks)
    quiet = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}
    trainer = Trainer(**quiet, **options, enable_checkpointing=saves, callbacks=list(callbacks))
    trainer.fit(agent, datamodule=data, ckpt_path=resume)
    return agent, data, trainer


def weights(module, row):
    return parameters_to_vector(parameter[row] for parameter in module.parameters())


def numbered(rewards, ends, breaks=(), shape=(1,)):
    """Transition t goes from t to t + 1, or to nowhere at a break."""
    at = torch.arange(len(rewards))
    after = torch.where(torch.isin(at, torch.tensor(breaks)), 255, at + 1)
    before, after = (each.view(-1, *[1] * len(shape)).expand(-1, *shape) for each in (at, after))
    ended = torch.isin(at, torch.tensor(ends)).unsqueeze(1)
    reward = torch.tensor(rewards).float().unsqueeze(1)
    return Transitions(before, 0 * at, reward, after, ended, ended & False, 0 * at)


@pytest.mark.parametrize("is_image", [False, True])
@pytest.mark.parametrize(
    ("part", "amount", "midway", "taken"),
    [
        ("newest", 3, False, [7, 8, 9]),
        ("best", 2, False, [0, 1]),
        ("best", 6, False, [0, 1, 2, 7, 8, 9]),
        ("best", 3, True, [7, 8, 9]),
        ("best", 0, False, []),
    ],
)
def test_the_parts(is_image, part, amount, midway, taken):
    # The episodes return -2, -9, -1 (cut short) and -3.
    steps = numbered([-1, -1, -3, -3, -3, 0, -1, -1, -1, -1], ends=[1, 4, 9], breaks=[6])
    offer = Offer(lambda: steps.split(3), 10, is_image, torch.tensor(1), midway)
    assert [int(at) for piece in offer.take(part, amount) for at in piece.observation] == taken


def test_a_random_part_is_spread_over_the_dataset_and_grows_with_the_amount():
    offer = Offer(lambda: [numbered([0] * 200, [])], 200, False, torch.tensor(1))
    few, more = (next(offer.take("random", n)).observation[:, 0].tolist() for n in (20, 60))
    assert more[:20] == few and len(set(more)) == 60 and 70 < sum(more) / 60 < 130


@pytest.mark.parametrize("use", [{}, {"share": 0.5}])
def test_an_amount_of_zero_is_scratch_exactly(use):
    agent, *_ = fit("60 steps", LoadBuffer(at_random(), amount=0, **use), EarlyUpdates(20))
    assert weights(agent.q, 0).equal(weights(agent.q, 1))


def test_several_sources_give_equal_parts_and_leave_together():
    _, data, _ = fit(
        "1 steps", LoadBuffer([at_random(), at_random(length=2)], amount=80), max_steps=0
    )
    assert all(12 < (data.buffer[1]["origin"] == number).sum() < 28 for number in (1, 2))
    _, data, _ = fit("1 steps", LoadBuffer([at_random()] * 3, amount=10), max_steps=0)
    assert data.buffer[1]["origin"].bincount().tolist() == [0, 3, 3, 4]


@given(st.floats(0.001, 1), st.integers(0, 12), st.booleans())
def test_the_share_is_exact_in_the_long_run(share, own, is_image):
    shape = (1, 2, 2) if is_image else (1,)
    spaces = Spaces(shape, 2, frames=int(is_image))
    buffer = RunReplayBuffer([Run("CartPole-v0")] * 2, spaces, 10, batch_size=8)
    steps = numbered([0] * 30, [], shape=shape)
    steps = Transitions(*(f.byte() if f.ndim == 4 else f for f in steps))
    for row in range(2):
        buffer.storage.append_many(row, steps.at(slice(max(own, 1 - row)))) if own or not row else 0
        buffer.protect(10).append_many(
            row, steps._replace(origin=steps.origin + 1).at(slice(20, 30))
        )
    buffer.sampler.set_share(torch.tensor([1]), share)
    batches = torch.cat([buffer.sample() for _ in range(12)], 1)
    from_source = batches["origin"] != OWN
    assert from_source.equal(batches["observation"].flatten(2)[..., 0] >= 20)
    assert not from_source[0].any()
    assert from_source[1].sum() == pytest.approx(12 * max(8 * share, 8 - own), abs=1.001)


def test_protected_transitions_stay_and_their_share_fades():
    load = LoadBuffer(at_random(), amount=100, share=0.5, fade="100 steps")
    _, data, trainer = fit("50 steps", load)
    assert data.buffer.sampler.share.tolist() == pytest.approx([0, 0.25])
    assert data.buffer.protected.sizes.tolist() == [0, 100]
    assert (data.buffer[:]["origin"] == OWN).all()
    assert trainer.callback_metrics["source_share"] == pytest.approx(0.125, abs=1 / 16)
    _, data, trainer = fit("101 steps", load)
    assert trainer.callback_metrics["source_share"] == 0


def test_early_updates_are_plain_updates_with_their_own_syncs():
    played = at_random()
    agent, data, _ = fit("1 steps", LoadBuffer(played), EarlyUpdates(150, sync=70))
    assert agent.optimizer.updates.tolist() == [0, 151] and data.stream.extra.taken[1] == 150
    by_hand, data, _ = fit("1 steps", LoadBuffer(played), max_steps=0)
    for _ in range(140):
        learns = torch.tensor([False, True])
        by_hand.update(data.minibatch(*data.buffer.draw(learns)), learns)
        if by_hand.optimizer.updates[1] % 70 == 0:
            by_hand.sync_targets(torch.tensor([1]))
    torch.testing.assert_close(weights(agent.q_target, 1), weights(by_hand.q, 1))


def test_updates_can_be_spread_over_the_first_steps():
    for steps, taken in ((101, 20), (201, 30)):
        _, data, _ = fit(f"{steps} steps", EarlyUpdates(30, over="150 steps"))
        assert data.stream.extra.taken.tolist() == [0, taken]


def test_neighbours_with_other_methods_change_nothing_and_a_resume_is_exact(tmp_path):
    played, names = at_random(steps=100, copies=5), ("scratch", "fading", "adaptive")
    runs = [Run("CartPole-v0", 0, name) for name in names]

    def callbacks(*variants):
        every = {
            "fading": [LoadBuffer(played, "fading", amount=50, share=0.4, fade="9 episodes")],
            "adaptive": [AdaptiveReplay(played, "adaptive", early_updates=40, early_sync=9)],
        }
        return [callback for variant in variants for callback in every.get(variant, [])]

    saver = ModelCheckpoint(tmp_path, "{step}", every_n_train_steps=64, save_top_k=-1)
    together, data, _ = fit("140 steps", *callbacks(*names), saver, runs=runs, precision=64)
    assert data.stream.extra.taken.tolist() == [0, 0, 40]
    resumed, *_ = fit(
        "140 steps", *callbacks(*names), runs=runs, precision=64, resume=tmp_path / "step=64.ckpt"
    )
    for row, run in enumerate(runs):
        alone, *_ = fit("140 steps", *callbacks(run.variant), runs=[run], precision=64)
        torch.testing.assert_close(weights(alone.q, 0), weights(together.q, row), atol=1e-9, rtol=0)
        assert weights(resumed.q, row).equal(weights(together.q, row))


def test_a_frozen_torso_stays_while_the_rest_learns():
    before, *_ = fit("30 steps", agent=DQV(), max_steps=0)
    after, *_ = fit("30 steps", FreezeTorso(), agent=DQV())
    kept = {
        (name, row): weights(before.get_submodule(name), row).equal(
            weights(after.get_submodule(name), row)
        )
        for name in ("q.torso", "q.head", "v.torso")
        for row in (0, 1)
    }
    assert [key for key in kept if kept[key]] == [("q.torso", 1)]


def test_shrink_and_perturb_mixes_copied_and_initial_weights():
    teacher, *_ = fit("1 steps", runs=[Run("CartPole-v0", 7)])
    agent, *_ = fit("1 steps", LoadWeights(teacher), ShrinkAndPerturb(shrink=0.4, perturb=0.1))
    expected = 0.4 * weights(teacher.q, 0) + 0.1 * weights(agent.q, 0)
    torch.testing.assert_close([weights(agent.q, 1), weights(agent.q_target, 1)], [expected] * 2)


@pytest.mark.parametrize("env", ["CartPole-v0", "Acrobot-v1"])
def test_agreement_falls_with_the_shift(env):
    source = Transitions.from_tensordict(at_random(env, copies=20))
    name, usual = ("force_mag", 10) if env == "CartPole-v0" else ("torque", 1)
    shifts = [{}, {name: 1.3 * usual}, {name: 3 * usual}, {"reverse_actions": True}]
    seen = [at_random(env, 64, role="target", **physics) for physics in shifts]
    found = [agreement(source, Transitions.from_tensordict(each)) for each in seen]
    assert found == sorted(found, reverse=True) and found[0] > 0.97 and found[-1] < 0.3
    other_rewards = Transitions.from_tensordict(seen[0])
    assert agreement(source, other_rewards._replace(reward=-other_rewards.reward)) < 0.01


def test_adaptive_replay_is_scratch_exactly_when_the_source_is_wrong():
    wrong = at_random(copies=5, reverse_actions=True)
    agent, data, _ = fit("130 steps", AdaptiveReplay(wrong, early_updates=10))
    assert weights(agent.q, 0).equal(weights(agent.q, 1)) and not data.stream.extra.taken.any()


@pytest.mark.parametrize(
    ("usual", "last", "expected"),
    [(-1, 0, 50), (-1, -1, 50), (0, 1, 50), (1, 1, 0), (0, -1, 0), (-1, -200, 0)],
)
def test_only_an_end_that_pays_more_than_going_on_is_a_goal(usual, last, expected):
    steps = numbered([usual] * 39 + [last] + [usual] * 59 + [last], ends=[39, 99])
    assert steps_to_goal(steps, gamma=0.99) == expected


def test_an_action_is_unusual_by_the_habit_of_its_own_neighbourhood():
    state = torch.cat([torch.arange(32.0), 1000 + torch.arange(32.0)]).unsqueeze(1)
    action = torch.tensor([0] * 24 + [1] * 8 + [1] * 28 + [0] * 4)
    steps = numbered([0] * 64, ends=[63])._replace(observation=state, action=action)
    assert unusualness(steps).flatten().tolist() == [0] * 24 + [0.5] * 8 + [0] * 28 + [0.75] * 4


@pytest.mark.parametrize(
    ("goals", "given", "granted"),
    [(0, None, 10_000), (40, None, 10_000), (10, None, 20_000), (1, None, 60_000), (10, 7, 7)],
)
def test_a_distant_goal_earns_more_updates_unless_they_are_given(goals, given, granted):
    played = at_random("Acrobot-v1", steps=100, copies=10)
    played["next", "terminated"][:goals] = True
    method = AdaptiveReplay(played, early_updates=given)
    _, data, _ = fit("64 steps", method, runs=[Run("Acrobot-v1", 0, "moved")])
    assert data.stream.extra.granted == granted


def test_a_source_that_would_never_be_looked_at_is_refused():
    with pytest.raises(UserError, match="needs a batch"):
        fit("1 steps", AdaptiveReplay(at_random(steps=100, copies=5), amount=1))


def test_a_trusted_source_is_penalised_once_and_the_run_settles():
    played = at_random(steps=100, copies=5)
    agent, data, _ = fit("140 steps", AdaptiveReplay(played, early_updates=5))
    held = data.buffer.protected.spread(1, 500)
    torch.testing.assert_close(held.reward, 1 - 3 * unusualness(held))
    assert held.reward.min() < 0.5 and data.buffer.sampler.share.tolist() == [0, 0.75]
    rates = agent.optimizer.state_dict()["state"][0]["lr"]
    assert rates.tolist() == pytest.approx([1e-3, 1e-4])


def test_actions_whose_effect_is_lost_in_noise_earn_no_trust():
    def noisy(played):
        steps = Transitions.from_tensordict(played)
        noise = 0.005 * torch.randn(2, *steps.observation.shape, generator=torch.manual_seed(0))
        before, after = steps.observation + noise[0], steps.next_observation + noise[1]
        return steps._replace(observation=before, next_observation=after)

    seen = at_random("MountainCar-v0", 64, role="target", reverse_actions=True)
    assert agreement(noisy(at_random("MountainCar-v0", copies=10)), noisy(seen)) < 0.5


def test_the_best_part_is_what_stays_in_a_small_buffer():
    steps = numbered([1] * 40 + [0] * 60, ends=[39, 99], shape=(4,))
    _, data, _ = fit("1 steps", LoadBuffer(steps.to_tensordict(), part="best"), max_steps=0)
    assert data.buffer[1]["next", "reward"].sum() == 40


def test_an_instalment_waits_for_a_batch_and_not_for_a_neighbour():
    agent = DQN(hidden_sizes=[8])
    data = TransitionDataModule("CartPole-v0", budget="110 steps", batch_size=64)
    granted = []
    updates = EarlyUpdates(30, over="150 steps")
    watcher = LambdaCallback(on_train_batch_end=lambda *_: granted.append(data.stream.steps_played))
    Trainer(logger=False, enable_checkpointing=False, callbacks=[updates, watcher]).fit(agent, data)
    assert granted == [100, 100, 110] and data.stream.extra.taken == 20
