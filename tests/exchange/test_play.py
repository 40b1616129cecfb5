import io
import re
import shutil
import sys
from pathlib import Path

import gymnasium
import numpy as np
import pandas as pd
import pytest
import torch
from gymnasium.spaces import Box, Dict, Discrete
from PIL import Image, ImageSequence

from lit_ertransfer import DQN, Run, load_policy
from lit_ertransfer.errors import UserError
from lit_ertransfer.exchange import film
from lit_ertransfer.exchange.gif import GifWriter
from lit_ertransfer.networks.architecture import build_network
from lit_ertransfer.runs.spaces import Spaces
from lit_ertransfer.storage.agents import write_agents
from lit_ertransfer.storage.archive import read_archive, write_archive
from lit_ertransfer.storage.policy import Policy
from lit_ertransfer.storage.records import write_record
from lit_ertransfer.storage.sources import Source

OWN_CODE = """
import gymnasium, torch, lit_ertransfer
from gymnasium.envs.classic_control import CartPoleEnv

class Blind(CartPoleEnv):
    metadata = {"render_modes": []}

gymnasium.register("Blind-v0", Blind, max_episode_steps=5)
gymnasium.register("Seeing-v0", CartPoleEnv, max_episode_steps=5)

class Smooth(lit_ertransfer.DQN):
    def build_networks(self):
        super().build_networks()
        self.q.torso[1] = self.q_target.torso[1] = torch.nn.Tanh()
"""


def frames_of(file):
    with Image.open(file) as gif:
        frames = ImageSequence.Iterator(gif)
        return [(np.array(frame.convert("RGB")), frame.info["duration"]) for frame in frames]


def untrained(env, spaces, **options):
    """Stores an agent as a fit would, whatever its env is."""
    agent = DQN(hidden_sizes=[4])
    agent.bind([Run(env, options=options)], spaces)
    label = {"env": env, "agent": "DQN", "variant": "scratch", "seed": 0, "setup": ""}
    write_agents(Path("out"), agent, [label])
    return "out"


def test_the_film_shows_the_runs_own_physics_and_time_limit(ok, result):
    printed = ok("play", result, "--variant", "buffer", "--seed", 1, "--out", "a.gif")
    assert "variant=buffer seed=1" in printed and "a.gif" in printed

    name = "lit_ertransfer.envs.gym.registry:lit_ertransfer/CartPole-v0"
    env = gymnasium.make(name, length=0.7, max_episode_steps=11, render_mode="rgb_array")
    act, (observation, _) = load_policy(result, "buffer", 1).for_env(env), env.reset(seed=0)
    pictures, ended = [env.render()], False
    while not ended:
        observation, _, *endings, _ = env.step(act(observation))
        pictures.append(env.render())
        ended = any(endings)
    steps, frames = len(pictures) - 1, frames_of("a.gif")
    assert f"Return {steps} in {steps} steps" in printed
    assert [duration for _, duration in frames] == [20] * steps + [500]
    assert np.array_equal([frame for frame, _ in frames], pictures)


def test_play_alone_picks_a_run_and_overwrites_nothing(ok, refusal, result, family):
    Path("CartPole-v0-DQV-scratch-0.gif").write_text("mine")
    assert "variant=scratch seed=0 (1 of 4;" in ok("play", result / "agents.safetensors")
    assert Path("CartPole-v0-DQV-scratch-0.gif").read_text() == "mine"
    assert frames_of("CartPole-v0-DQV-scratch-0-2.gif")
    assert "env=CartPole-mod agent=DQV seed=1" in ok("play", family / "seed-1")
    assert "variant scratch, buffer; seed 0, 1" in refusal("play", result, "--seed", 7)
    assert "no variant" in refusal("play", family, "--variant", "buffer")
    assert "ends in .gif" in refusal("play", result, "--out", "notes.txt")
    assert "holds no trained agent" in refusal("play", ".")
    assert "COLUMN=VALUE" in refusal("play", result, "--where", "DQV")


def test_a_diverged_run_is_passed_over_unless_it_is_asked_for(ok, refusal, result):
    content = read_archive(result / "agents.safetensors", "agents")
    content["q"]["head.bias"][0] = torch.nan
    write_archive(Path("out/agents.safetensors"), "agents", content)
    assert "variant=scratch seed=1" in ok("play", "out", "--seconds", 0.1)
    assert "diverged" in refusal("play", "out", "--variant", "scratch", "--seed", 0)


def test_a_studys_run_is_picked_by_a_varied_setting(ok, brief_fit):
    Path("study.yaml").write_text(
        "base: {model: DQN, data.env: CartPole-v0, transfer.method: none, seeds: 1, "
        "budget: 4 steps, evaluation.every: 4 steps}\ngrid: {model.lr: [0.1, 0.001]}"
    )
    curves = []
    for lr in (0.1, 0.001):  # what `study` leaves, without starting its workers
        brief_fit("--data.env", "CartPole-v0", "--model.lr", lr, "--out", f"out/batches/{lr}")
        curves.append(pd.read_csv(f"out/batches/{lr}/curves.csv").assign(**{"model.lr": lr}))
    pd.concat(curves).to_csv("out/curves.csv", index=False)
    write_record(Path("out/study.json"), "study", {"batches": []})
    arguments = ("--where", "model.lr=1e-3", "--seconds", 0.1, "--config", "study.yaml")
    assert "seed=0 model.lr=0.001\n" in ok("play", "out", *arguments)
    assert re.findall(r"=scratch model.lr=(.*)", ok("inspect", "out")) == ["0.001", "0.1"]


def test_the_film_ends_at_its_length_or_size(ok, result, monkeypatch):
    printed = ok("play", result, "--seconds", 0.1, "--out", "a.gif")
    assert "5 steps, unfinished" in printed and "Raise --seconds" in printed
    assert ok("play", result, "--episodes", 2, "--out", "a.gif").count("Return") == 2
    monkeypatch.setattr(film, "MOST_BYTES", 1000)
    assert "1 steps, unfinished" in ok("play", result, "--out", "a.gif")


def test_a_gif_keeps_pixels_and_pace():
    pictures = np.random.default_rng(0).integers(0, 2, (6, 3, 430, 3), np.uint8) * 200
    pictures[2], pictures[3, :, :99] = pictures[1], pictures[1, :, :99]
    gif = GifWriter(file := io.BytesIO())
    for picture in pictures:
        gif.add(picture, 1 / 15)
    gif.finish()
    shown, durations = zip(*frames_of(file), strict=True)
    assert np.array_equal(shown, pictures) and sum(durations) == 400


def test_atari_is_filmed_in_colour_at_its_own_pace(ok):
    names = ("NOOP", "RIGHT")
    spaces = Spaces((4, 84, 84), 2, 4, action_names=names)
    ok("play", untrained("PongDeterministic-v4", spaces, actions=names), "--seconds", 0.2)
    *frames, (last, _) = frames_of("PongDeterministic-v4-DQN-scratch-0.gif")
    assert last.shape == (420, 320, 3) and np.ptp(last, axis=-1).max() > 100
    assert [duration for _, duration in frames] == [70, 60, 70]


def test_gymnasiums_own_envs_and_wrappers_need_no_config(ok, refusal, monkeypatch):
    options = {"env_kwargs": {"map_name": "8x8"}, "wrappers": ["TimeAwareObservation"]}
    untrained("FrozenLake-v1", Spaces((65,), 4), time_limit=2, **options)
    assert "Return 0 in 2 steps" in ok("play", "out")
    monkeypatch.setitem(sys.modules, "pygame", None)
    assert "pygame" in refusal("play", "out", "--out", "none.gif")
    assert not Path("none.gif").exists()


@pytest.mark.parametrize(
    ("env", "options"),
    [
        ("mine:CartPole-v1", {}),
        ("CartPole-v1", {"wrappers": ["mine.Wrapper"]}),
        ("CartPole-v1", {"wrappers": ["gymnasium.wrappers.rendering.RecordVideo"]}),
        ("CartPole-v1", {"wrappers": ["RecordVideo"]}),
        ("GymV26Environment-v0", {"env_kwargs": {"env_id": "mine:Env-v0"}}),
    ],
)
def test_stored_names_import_nothing(refusal, own_module, result, env, options):
    own_module()
    untrained(env, Spaces((4,), 2), **options)
    assert "add --config" in refusal("play", "out")
    assert "--config has no env" in refusal("play", "out", "--config", result / "config.yaml")
    assert not Path("imported").exists()


def test_a_config_vouches_for_own_code_with_just_its_arguments(ok, refusal, own_module, brief_fit):
    own_module(OWN_CODE)
    brief_fit("--data.env", "mine:Seeing-v0", "--model", "mine.Smooth")
    config = ("--config", shutil.copy("out/config.yaml", "fit.yaml"))
    assert "Return 5 in 5 steps" in ok("play", "out", *config)
    assert "cannot be written as" in refusal("export", "out", "--out", "q.pt", *config)

    content = read_archive(path := Path("out/agents.safetensors"), "agents")
    content["tasks"][0]["options"] = {"env_kwargs": {"plugin": "other"}}
    write_archive(path, "agents", content)
    assert "--config has no env" in refusal("play", "out", *config)
    content["tasks"][0] = {"env": "CartPole-v1", "physics": {}, "options": {}}
    write_archive(path, "agents", content)
    assert "own kind of network" in refusal("play", "out")

    Path("fit.yaml").write_text("{model: DQN, data.env: 'mine:Blind-v0', transfer.method: none}")
    assert "cannot draw" in refusal("play", untrained("mine:Blind-v0", Spaces((4,), 2)), *config)


def test_a_source_loads_as_a_policy(family):
    weights, hidden = Source(family / "seed-1").weights(), torch.ones(4)
    for layer in ("torso.0", "torso.2"):
        hidden = (hidden @ weights[f"q.{layer}.weight"] + weights[f"q.{layer}.bias"]).relu()
    expected = hidden @ weights["q.head.weight"] + weights["q.head.bias"]
    for policy in (load_policy(family, seed=1), load_policy(family / "seed-1")):
        torch.testing.assert_close(policy.q_values([1, 1, 1, 1]), expected)
    assert not torch.allclose(load_policy(family).q_values([1, 1, 1, 1]), expected)


def policy_and_env(spaces, seen):
    env = gymnasium.Env()
    env.observation_space, env.action_space = seen, Discrete(spaces.actions, start=-1)
    return Policy(build_network([Run("")], "q", spaces, [16], spaces.actions), spaces), env


@pytest.mark.parametrize(
    ("seen", "spaces", "by_hand"),
    [
        (Discrete(5, start=1), Spaces((5,), 9, 0, -1), lambda raw: np.eye(5)[raw - 1]),
        (
            Dict(a=Box(-9, 9, (2,)), b=Discrete(2)),
            Spaces((4,), 9, 0, -1),
            lambda raw: [*raw["a"], 1 - raw["b"], raw["b"]],
        ),
        (
            Box(0, 255, (6, 7, 3), np.uint8),
            Spaces((3, 6, 7), 9, 1, -1),
            lambda raw: raw.transpose(2, 0, 1),
        ),
        (Box(0, 1, (6, 7), bool), Spaces((1, 6, 7), 9, 1, -1), lambda raw: 255 * raw[None]),
    ],
)
def test_a_policy_takes_an_envs_own_observations(seen, spaces, by_hand):
    policy, env = policy_and_env(spaces, seen)
    given = []
    policy.q.register_forward_pre_hook(lambda _, inputs: given.append(inputs[0][0, 0]))
    seen.seed(0)
    raw = seen.sample()
    assert policy.for_env(env)(raw) == int(policy.q_values(by_hand(raw)).argmax()) - 1
    assert np.allclose(given[0], by_hand(raw))


def test_a_policy_refuses_images_that_are_not_bytes():
    policy, env = policy_and_env(Spaces((3, 6, 7), 2, 1), Box(0, 255, (6, 7, 3), np.uint8))
    for pixels in (0.5, 256, -1, True):
        with pytest.raises(UserError, match="uint8, unscaled"):
            policy(np.full((3, 6, 7), pixels))
    with pytest.raises(UserError, match="uint8, unscaled"):
        policy.for_env(env)(np.full((6, 7, 3), 0.5))
    for raw in (env.observation_space.sample(), {"a": 1}):
        with pytest.raises(UserError, match="for_env"):
            policy(raw)
    env.observation_space = Box(0, 1, (6, 7, 3))
    with pytest.raises(UserError, match="wrappers and actions"):
        policy.for_env(env)
