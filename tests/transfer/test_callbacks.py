from dataclasses import asdict

import pytest
import torch
from lightning.pytorch.callbacks import ModelCheckpoint

from lit_ertransfer import DQN, DQV, DQV2, LoadBuffer, LoadWeights, ResetHead, Run, make_env
from lit_ertransfer.data.collector import RunCollector
from lit_ertransfer.errors import UserError
from lit_ertransfer.replay.buffer import RunReplayBuffer
from lit_ertransfer.replay.transitions import OWN, TRANSFERRED, Transitions
from lit_ertransfer.storage.sources import Dataset, Source, seed_folder
from tests.data.fitting import bound, cartpole, fit, notices, weights

# With two seeds each, rows 0 and 1 are the baseline and rows 2 and 3 get the transfer.
VARIANTS = ["scratch", "moved"]
BASELINE, MOVED = slice(0, 2), slice(2, 4)


def source(kind=DQN, env="CartPole-mod", seeds=2, steps=50, **settings):
    """An agent whose weights differ from any target's, and transitions that it played."""
    runs = [Run(env, seed, role="source") for seed in range(seeds)]
    env = make_env(runs)
    agent = bound(kind(**settings), runs, env.spaces)
    return agent, RunCollector(env, agent.policy(), steps).next()


def store(folder, agent, played):
    for seed, run in enumerate(agent.runs):
        online = tuple(f"{name}." for name in agent.online_networks())
        state = {name: t[seed] for name, t in agent.state_dict().items() if name.startswith(online)}
        manifest = {"env": run.env, "spaces": asdict(agent.spaces)}
        Source.write(seed_folder(folder, seed), manifest, state)
        pieces = [Transitions.from_tensordict(played[seed])]
        Source(seed_folder(folder, seed)).write_dataset(Dataset("greedy", played.shape[1]), pieces)
    return folder


def started(agent, *callbacks, **settings):
    """The agent and its data as the callbacks leave them, before any step."""
    data = cartpole("5 steps", **{"seeds": 2, "variants": VARIANTS, **settings})
    fit(agent, data, *callbacks, max_steps=0)
    return agent, data


@pytest.fixture
def said():
    with notices() as text:
        yield text


@pytest.mark.parametrize("form", ["folder", "one seed's folder", "one each", "one for all"])
def test_sources_of_every_form_reach_their_variants_runs_only(form, tmp_path, said):
    teacher, played = source()
    folder, state = store(tmp_path, teacher, played), teacher.state_dict()
    transitions, trained, expected = {
        "folder": (str(folder), str(folder), [0, 1]),
        "one seed's folder": (folder / "seed-1", folder / "seed-1", [1, 1]),
        "one each": (played, state, [0, 1]),
        "one for all": (played[1], {name: values[1:] for name, values in state.items()}, [1, 1]),
    }[form]
    scratch, _ = started(DQN())
    agent, data = started(
        DQN(), LoadBuffer(transitions, "moved", part="newest"), LoadWeights(trained, "moved")
    )

    assert data.buffer.storage.sizes.tolist() == [0, 0, 50, 50]
    assert (data.buffer[MOVED].exclude("origin") == played[expected].exclude("origin")).all()
    assert weights(agent, BASELINE).equal(weights(scratch, BASELINE))
    for network in (agent.q, agent.q_target):
        assert weights(network, MOVED).equal(weights(teacher.q, expected))
    assert "Transfer (moved): loaded 50 source transitions" in said.getvalue()
    assert "Transfer (moved): copied the source's Q-network." in said.getvalue()


@pytest.mark.parametrize(
    ("variants", "chosen", "sizes"),
    [
        (["scratch"], None, [50]),
        (["scratch", "a", "b"], None, [0, 50, 50]),
        (["scratch", "a", "b"], ["b", "scratch"], [50, 0, 50]),
    ],
)
def test_the_baseline_gets_no_transfer_unless_it_is_named_or_alone(variants, chosen, sizes):
    _, data = started(DQN(), LoadBuffer(source()[1][0], chosen), variants=variants, seeds=1)
    assert data.buffer.storage.sizes.tolist() == sizes


@pytest.mark.parametrize("kind", [DQN, DQV, DQV2])
def test_a_dqns_torso_goes_under_a_fresh_head_in_any_agent(kind, said):
    teacher, (scratch, _) = source()[0], started(kind())
    agent, _ = started(kind(), LoadWeights(teacher.state_dict()), ResetHead())

    assert weights(agent.q.torso, MOVED).equal(weights(teacher.q.torso))
    assert weights(agent.q.head).equal(weights(scratch.q.head))
    assert weights(agent, BASELINE).equal(weights(scratch, BASELINE))
    online, target = (agent.q, agent.q_target) if kind is DQN else (agent.v, agent.v_target)
    assert weights(target).equal(weights(online))
    if kind is DQV:
        assert weights(agent.v).equal(weights(scratch.v))
    assert "reset the last layer of Q" in said.getvalue()


@pytest.mark.parametrize(("origin", "kind"), [(DQV, DQV), (DQV2, DQV2), (DQV2, DQV)])
@pytest.mark.parametrize("keep_head", [True, False])
def test_v_is_copied_when_asked(origin, kind, keep_head, tmp_path):
    (teacher, played), (scratch, _) = source(origin), started(kind())
    load = LoadWeights(store(tmp_path, teacher, played), copy_v=True)
    agent, _ = started(kind(), load, *([] if keep_head else [ResetHead()]))

    heads = teacher if keep_head else scratch
    for ours in (agent.v, agent.v_target):
        assert weights(ours.torso, MOVED).equal(weights(teacher.v.torso))
        assert weights(ours.head, MOVED).equal(weights(heads.v.head, BASELINE))
    assert weights(agent.q.head, MOVED).equal(weights(heads.q.head, BASELINE))


class Scaled(DQN):
    def network(self, name, outputs):
        network = super().network(name, outputs)
        network.register_buffer("scale", torch.ones(len(self.runs)))
        return network


def test_a_networks_buffers_travel_with_its_weights():
    teacher, _ = source(Scaled)
    teacher.q.scale.fill_(3)
    agent, _ = started(Scaled(), LoadWeights(teacher.state_dict()))
    assert agent.q.scale.tolist() == agent.q_target.scale.tolist() == [1, 1, 3, 3]


@pytest.mark.parametrize(
    ("capacity", "count", "loaded", "notice"),
    [
        (200, None, 50, "loaded 50 source transitions into each buffer."),
        (50, None, 50, "loaded 50 source transitions into each buffer."),
        (15, None, 15, "loaded 15 source transitions into each buffer, and left out 35 that"),
        (200, 7, 7, "loaded 7 source transitions into each buffer."),
    ],
)
def test_a_source_of_any_size_loads_into_any_capacity(
    capacity, count, loaded, notice, tmp_path, said
):
    teacher, played = source()
    folder = store(tmp_path, teacher, played)

    def files():
        return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}

    before, agent = files(), DQN()
    data = cartpole("10 steps", buffer_size=capacity, batch_size=8)
    fit(agent, data, LoadBuffer(folder, amount=count, part="newest"), LoadWeights(folder))

    held = data.buffer[0]
    assert len(held) == min(capacity, loaded + 10)
    # The source's transitions leave first, oldest first, and count towards the warm-up.
    assert (held["origin"] == OWN).sum() == 10 and agent.optimizer.updates == 10
    kept, offered = held[held["origin"] == TRANSFERRED], played[0]["observation"]
    assert sorted(kept["observation"].tolist()) == sorted(offered[-len(kept) :].tolist())
    assert notice in said.getvalue()
    assert files() == before


def test_transitions_from_other_tools_need_only_the_essential_keys():
    played = source()[1][0]
    bare = played.exclude("origin", ("next", "truncated"))
    for key in ("reward", "terminated", "done"):
        bare["next", key] = played["next", key][:, 0].double()
    _, data = started(DQN(), LoadBuffer(bare, part="newest"))
    assert (data.buffer[2].exclude("origin") == played.exclude("origin")).all()


@pytest.mark.parametrize("saved_at", [0, 20])
def test_a_transfer_is_not_applied_again_on_resume(saved_at, tmp_path):
    teacher, played = source()

    def run(*callbacks, **options):
        agent, data = DQN(), cartpole("30 steps", seeds=2)
        transfer = LoadBuffer(played), LoadWeights(teacher.state_dict()), ResetHead()
        return fit(agent, data, *transfer, *callbacks, **options), weights(agent), len(data.buffer)

    _, whole, held = run(ModelCheckpoint(tmp_path, "{step}", every_n_train_steps=20))
    run(max_steps=0)[0].save_checkpoint(tmp_path / "step=0.ckpt")
    _, resumed, held_after_resume = run(resume=tmp_path / f"step={saved_at}.ckpt")
    assert resumed.equal(whole) and held_after_resume == held == 2 * 80


def test_a_transfer_is_applied_once_when_a_fit_is_tried_again_or_continued():
    agent, data, load = DQN(), cartpole("4 steps"), LoadBuffer(source()[1][0])
    with pytest.raises(UserError, match="not a trained agent's state_dict"):
        fit(agent, data, load, LoadWeights({}))
    fit(agent, data, load, max_steps=2)
    fit(agent, data, load)
    assert len(data.buffer) == 50 + 4


@pytest.mark.parametrize("callback", [LoadBuffer, LoadWeights])
@pytest.mark.parametrize("stored", [True, False])
def test_mismatched_spaces_are_refused_with_both_named(callback, stored, tmp_path):
    teacher, played = source(env="Acrobot-mod")
    given = played if callback is LoadBuffer else teacher
    with pytest.raises(UserError, match=r"shape \(6,\).*shape \(4,\) and 2 actions") as refusal:
        started(DQN(), callback(store(tmp_path, teacher, played) if stored else given))
    assert not stored or all(name in str(refusal.value) for name in ("Acrobot-mod", "CartPole-v0"))


def spoiled(key, value):
    return LoadBuffer(source()[1][0].set(key, value))


def state_of(kind, **settings):
    return source(kind, steps=1, **settings)[0].state_dict()


REFUSALS = {
    "Did you mean 'moved'": (DQN, lambda: [ResetHead("move")]),
    "at least one": (DQN, lambda: [ResetHead([])]),
    "List ResetHead after it": (DQN, lambda: [ResetHead(), LoadWeights(state_of(DQN))]),
    "holds no source for seed 0": (DQN, lambda: [LoadWeights("no such folder")]),
    "the same spaces and hidden_sizes": (
        DQN,
        lambda: [LoadWeights(state_of(DQN, hidden_sizes=[8]))],
    ),
    "weights of 3 runs for 2 runs": (DQN, lambda: [LoadWeights(state_of(DQN, seeds=3))]),
    "source agent has no V": (DQV, lambda: [LoadWeights(state_of(DQN), copy_v=True)]),
    "target agent has no V": (DQN, lambda: [LoadWeights(state_of(DQV), copy_v=True)]),
    "shares its torso": (DQV2, lambda: [LoadWeights(state_of(DQV), copy_v=True)]),
    "51 transitions are wanted of a source that has 50": (
        DQN,
        lambda: [LoadBuffer(source()[1], amount=51)],
    ),
    "lack the keys.*terminated": (
        DQN,
        lambda: [LoadBuffer(source()[1].exclude(("next", "terminated")))],
    ),
    r"actions of shape \(2,\)": (DQN, lambda: [spoiled("action", torch.eye(2).repeat(25, 1))]),
    "up to 2": (DQN, lambda: [spoiled("action", torch.full((50,), 2))]),
    "up to 0.5": (DQN, lambda: [spoiled("action", torch.full((50,), 0.5))]),
    "a NaN": (DQN, lambda: [spoiled(("next", "reward"), torch.full((50, 1), torch.nan))]),
}


@pytest.mark.parametrize("message", REFUSALS)
def test_a_transfer_that_cannot_be_done_is_refused_before_training(message):
    kind, callbacks = REFUSALS[message]
    with pytest.raises(UserError, match=message):
        started(kind(), *callbacks())


def test_without_a_variant_each_callback_picks_the_methods_that_have_it():
    teacher, played = source(seeds=1)
    filled = RunReplayBuffer(teacher.runs, teacher.spaces, capacity=50, batch_size=1)
    filled.extend(played)
    callbacks = [LoadBuffer(filled), LoadWeights(teacher), ResetHead()]
    variants = ["scratch", "buffer", "model", "double"]
    agent, data = started(DQN(), *callbacks, seeds=1, variants=variants)
    assert data.buffer.storage.sizes.tolist() == [0, 50, 0, 50]
    copied = (weights(agent.q.torso) == weights(teacher.q.torso)).all(1)
    assert copied.tolist() == [False, False, True, True]
