"""`fit` and `study` on Gymnasium's envs, from config files."""

import json
import sys
from pathlib import Path

import pandas as pd
import pytest
from safetensors.torch import load_file

from lit_ertransfer import load_policy
from lit_ertransfer.storage.sources import Source

pytestmark = pytest.mark.usefixtures("user_envs")
CONFIG = """
model: {class_path: DQN, init_args: {lr: 0.01, target_sync: 20 steps, epsilon_decay: 100 steps}}
data: {env: "user_envs:Corridor-v0", env_kwargs: {length: 4}, buffer_size: 300, batch_size: 16}
source: {env: "user_envs:Corridor-v0", budget: 400 steps, screen_every: 100 steps}
transfer: {method: double}
seeds: 2
budget: 300 steps
evaluation: {every: 100 steps, episodes: 2}
out: out
"""
SHORT = ("--transfer.method", "none", "--evaluation.every", "50 steps")


@pytest.fixture
def own(cli):
    Path("own.yaml").write_text(CONFIG)
    return lambda *arguments: cli("fit", "--config", "own.yaml", *arguments)


def test_a_transfer_on_a_users_env_learns(own):
    result = own()
    assert result.returncode == 0, result.stderr
    curves = pd.read_csv("out/curves.csv")
    assert curves.query("step == 300")["score"].tolist() == [-4] * 4
    assert set(curves["floor"]) == {-20} and len(pd.read_csv("out/area_ratios.csv")) == 1
    (folder,) = Path("runs/sources").glob("user_envs_Corridor-v0-DQN-*/seed-0")
    assert Source(folder).manifest["solved"] and Source(folder).manifest["score"] == -5
    assert load_policy("out", "double")([0, 0, 0.5]) == 1  # as the env numbers it


def test_a_source_without_a_threshold_trains_for_its_budget(own):
    result = own(
        "--source.env",
        "user_envs:Unrepeatable-v0",
        "--source.budget",
        "150 steps",
        "--budget",
        "20 steps",
    )
    assert result.returncode == 0 and "unsolved" not in result.stdout.lower(), result.stderr
    manifest = json.loads(next(Path("runs/sources").glob("*/seed-0/manifest.json")).read_text())
    assert (manifest["solved"], manifest["cost"]["steps"]) == (None, 150)


def test_a_resume_repeats_the_episode_and_is_exact(own):
    assert own(*SHORT, "--budget", "100 steps", "--out", "whole").returncode == 0
    assert own(*SHORT, "--budget", "50 steps").returncode == 0
    result = own(*SHORT, "--budget", "100 steps")
    assert "Going on" in result.stdout and "begin a new one" not in result.stdout
    for name in ("curves.csv", "episodes.csv"):
        assert Path("out", name).read_text() == Path("whole", name).read_text()
    resumed, whole = (load_file(f"{out}/agents.safetensors") for out in ("out", "whole"))
    assert all(resumed[name].equal(whole[name]) for name in whole)


def test_an_env_that_cannot_be_repeated_begins_a_new_episode(own):
    env = ("--data.env", "user_envs:Unrepeatable-v0", "--data.env_kwargs.length", "99")
    assert own(*SHORT, *env, "--budget", "50 steps").returncode == 0
    result = own(*SHORT, *env, "--budget", "100 steps")
    assert "2 of 2 runs begin a new one" in result.stdout
    episodes = pd.read_csv("out/episodes.csv").query("seed == 0")
    assert episodes["step"].tolist() == [20, 40, 70, 90]
    assert set(episodes["length"]) == {20} and set(episodes["return"]) == {-20}


def test_arguments_reach_the_env_with_the_types_that_yaml_gives_them(own, user_envs, monkeypatch):
    made, build = [], user_envs.Corridor.__init__
    monkeypatch.setattr(
        user_envs.Corridor,
        "__init__",
        lambda env, **given: (made.append(given), build(env, **given))[1],
    )
    Path("more.yaml").write_text('data: {env_kwargs: {label: "007", scale: 2.0}}')
    wrappers = "[{class_path: user_envs.Doubled, init_args: {factor: 3}}, FlattenObservation]"
    more = ("--config", "more.yaml", "--data.env_kwargs.length", "99", "--data.wrappers", wrappers)
    assert own(*SHORT, *more, "--budget", "5 steps").returncode == 0
    assert repr(made[-1]) == "{'label': '007', 'scale': 2.0, 'length': 99}"
    assert set(pd.read_csv("out/curves.csv")["score"]) == {-60}
    # The stored settings are the same experiment.
    assert "Going on" in own("--config", "out/config.yaml", "--out", "out").stdout


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (("--data.wrappers", "[user_envs.Doubled]"), "Set data.floor"),
        (("--data.physics.length", "2"), "Pass its settings in env_kwargs"),
        (("--source.env", "CartPole-v0"), "3 actions from -1"),
    ],
)
def test_refusals_come_before_any_training(own, arguments, words):
    result = own(*arguments)
    assert result.returncode == 2 and words in result.stderr
    assert not Path("out").exists() and not Path("runs").exists()


def test_editing_an_env_trains_its_sources_anew(cli, user_envs, monkeypatch):
    code = Path(user_envs.__file__).read_text().replace('-v0", ', '-v7", ')
    Path("own.yaml").write_text(CONFIG.replace("user_envs:Corridor-v0", "edited:Corridor-v7"))
    monkeypatch.syspath_prepend(Path.cwd())
    for number, text in enumerate([code, code.replace("-1.0", "-0.25")]):
        Path("edited.py").write_text(text)
        sys.modules.pop("edited", None)
        monkeypatch.setattr("lit_ertransfer.envs.tasks._tried", {})
        tiny = ("--budget", "5 steps", "--source.budget", "5 steps", "--out", f"out{number}")
        assert "Sources: 2 trained" in cli("fit", "--config", "own.yaml", *tiny).stdout


def test_a_study_varies_an_envs_arguments_in_one_batch(cli):
    Path("own.yaml").write_text(CONFIG.replace("out: out", ""))
    Path("study.yaml").write_text(
        "base: [own.yaml, {budget: 20 steps, source.budget: 20 steps}]\n"
        "grid: {data.env_kwargs.length: [1, 99]}"
    )
    result = cli("study", "study.yaml", "--out", "out", "--jobs", "1")
    assert result.returncode == 0, result.stderr
    scores = pd.read_csv("out/curves.csv").groupby("data.env_kwargs.length")["score"].max()
    assert scores.to_dict() == {1: -1, 99: -20}
    assert len(list(Path("out/batches").glob("*/curves.csv"))) == 1

    Path("own.yaml").write_text(CONFIG.replace("out: out", "data.floor: -50"))
    assert "Nothing is left" in cli("study", "study.yaml", "--out", "out").stdout
    assert set(pd.read_csv("out/curves.csv")["floor"]) == {-50}
