"""What a fit measures, stores and shows."""

import json
import re
import subprocess
from importlib.metadata import version

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
import torch

from lit_ertransfer import DQN, DQV, Run, load_policy, make_env
from lit_ertransfer.config.experiment import resolve
from lit_ertransfer.errors import UserError
from lit_ertransfer.storage.archive import read_archive
from lit_ertransfer.training.targets import SourceFacts
from tests.data.fitting import bound


def gymnasium_score(policy, seed, point, episodes):
    """The mean return in Gymnasium, from the states that the evaluation at `point` starts in."""
    starts = make_env([Run("CartPole-v0", seed)], "evaluation", episodes)
    starts.episodes_begun.fill_(point)
    env, returns = gym.make("CartPole-v0"), []
    for observation in starts.reset()["observation"][0].numpy():
        env.reset()
        env.unwrapped.state, done = observation.astype(float), False
        returns.append(0)
        while not done:
            observation, reward, terminated, truncated, _ = env.step(policy(observation))
            returns[-1], done = returns[-1] + reward, terminated or truncated
    return np.mean(returns)


@pytest.mark.parametrize(("unit", "points"), [("episode", [0, 6, 12, 15]), ("step", [0, 150, 200])])
def test_scores_are_those_of_a_plain_gymnasium_loop(cached, unit, points):
    """A shorter fit ends with the agent that a longer one had at that point."""
    arguments = (
        *("--transfer.keep_head", "true", "--evaluation.episodes", 3),
        *("--evaluation.every", f"{points[1]} {unit}s", "--budget"),
    )
    cached.fit(*arguments, f"{points[-1]} {unit}s")
    cached.fit(*arguments, f"{points[1]} {unit}s", "--out", "middle")
    # The first update comes at step 8.
    cached.fit(*arguments, f"1 {unit}s", "--trainer.max_steps", 1, "--out", "start")
    curves = pd.read_csv(cached.out / "curves.csv")
    assert set(curves["clock"]) == {f"{unit}s"} and curves["score"].nunique() > 4
    for (variant, seed), curve in curves.groupby(["variant", "seed"]):
        assert curve[unit].tolist() == points
        for out, point in (("start", 0), ("middle", points[1]), ("out", points[-1])):
            policy = load_policy(cached.path / out, variant, seed)
            (score,) = curve.loc[curve[unit] == point, "score"]
            assert score == pytest.approx(gymnasium_score(policy, seed, point, 3))
    at_start = curves[curves[unit] == 0].groupby("variant")["score"].sum()
    assert at_start["double"] != at_start["scratch"], "point 0 comes after the transfer"


def test_a_policy_takes_one_observation_or_many(undisturbed):
    policy = load_policy(undisturbed.out / "agents.safetensors", "double", 1)
    observations = np.random.default_rng(0).normal(size=(50, 4))
    assert policy(observations).tolist() == [policy(one) for one in observations]
    assert isinstance(policy(observations[0]), int)
    own = load_policy(undisturbed.out, "double", 1, like=DQV(hidden_sizes=[8]))
    assert own.q_values(observations).equal(policy.q_values(observations))
    with pytest.raises(UserError, match=r"shape \(4,\)"):
        policy(np.zeros(6))
    with pytest.raises(UserError, match="holds 0 trained runs"):
        load_policy(undisturbed.out, "buffer")
    with pytest.raises(UserError, match="other layers"):
        load_policy(undisturbed.out, like=DQV())


def test_every_training_episode_is_kept(undisturbed):
    episodes = pd.read_csv(undisturbed.out / "episodes.csv")
    curves = pd.read_csv(undisturbed.out / "curves.csv")
    runs = episodes.groupby(["variant", "seed"])
    assert len(runs) == 4 and (episodes["return"] == episodes["length"]).all()
    for _, run in runs:
        assert run["episode"].tolist() == list(range(1, 17))
        assert run["length"].cumsum().equals(run["step"]) and run["length"].between(8, 200).all()
    shared = ["env", "agent", "variant", "seed", "setup", "episode", "step"]
    assert len(curves.merge(episodes, on=shared)) == len(curves[curves["episode"] > 0]) == 16


def test_results_and_sources_record_what_made_them(undisturbed, root):
    record = json.loads((undisturbed.out / "provenance.json").read_text())
    for name in ("lit-ertransfer", "torch", "torchrl", "lightning"):
        assert record["packages"][name] == version(name)
    assert (record["device"], record["threads"], record["compiled"]) == ("cpu", 1, False)
    if (root / ".git").exists():
        commit = record["git_commit"].removesuffix("-dirty")
        kind = subprocess.check_output(["git", "cat-file", "-t", commit], cwd=root, text=True)
        assert kind == "commit\n" and len(commit) == 40
    else:
        assert record["git_commit"] is None
    assert json.loads((undisturbed.source() / "manifest.json").read_text())["made_with"] == record


def test_the_progress_bar_shows_phase_runs_score_and_time(undisturbed, cached):
    last_scores = pd.read_csv(undisturbed.out / "curves.csv").query("episode == 16")["score"]
    times = r"100%\|.*\| \d\d:\d\d, \d\d:\d\d left"
    for pattern in (
        rf"Sources on CartPole-mod: {times}, 0 of 2 runs left, score \d+\.\d",
        rf"Training on CartPole-v0: {times}, 0 of 4 runs left, score {last_scores.mean():.1f}",
    ):
        assert re.search(pattern, undisturbed.result.stderr), undisturbed.result.stderr
    silent = cached.fit("--budget", "1 episodes", "--trainer.enable_progress_bar", "false")
    assert silent.stderr == ""


def test_a_resumed_bar_starts_where_the_fit_was(finished):
    assert "Training on CartPole-v0:  80%" in finished.fit("--budget", "20 episodes").stderr


@pytest.mark.parametrize("step", [0, 128])
def test_a_diverged_run_is_stopped_marked_and_counted(cached, undisturbed, monkeypatch, step):
    def poison(trainer, *_):
        if trainer.global_step == step:
            trainer.lightning_module.q.head.weight.data[3] = torch.nan

    # This hook comes before the first evaluation.
    monkeypatch.setattr(SourceFacts, "on_train_start", lambda _, trainer, __: poison(trainer))
    result = cached.fit(on_stretch=poison)
    assert re.search(r"Diverged: .*double.*seed 1\.", result.stdout)
    assert pd.read_csv(cached.out / "area_ratios.csv")["seeds"].tolist() == [2]
    clocks = read_archive(cached.out / "checkpoint.ckpt", "checkpoint")["experiment"]["elapsed"]
    assert clocks[3, 0] <= step + 128

    its_own = "variant == 'double' and seed == 1"
    assert set(pd.read_csv(cached.out / "curves.csv").query(its_own)["status"]) == {"diverged"}
    for name in ("curves.csv", "episodes.csv"):
        tables = (pd.read_csv(folder.out / name) for folder in (cached, undisturbed))
        ours, theirs = (t.query(f"not ({its_own})").reset_index(drop=True) for t in tables)
        pd.testing.assert_frame_equal(ours, theirs)
    with pytest.raises(UserError, match="diverged"):
        load_policy(cached.out, "double", 1)


def test_a_fit_in_which_everything_diverges_still_ends(empty):
    result = empty.fit("--model.lr", 1e30, "--model.clip_value", "null")
    assert set(pd.read_csv(empty.out / "curves.csv")["status"]) == {"diverged"}
    assert "Diverged source: seeds 0, 1" in result.stdout
    assert result.stretches["source"] == 1
    # With no run left to show the schedule, the untrained scores must not stand for the curves.
    curves = pd.read_csv(empty.out / "curves.csv")
    (row,) = pd.read_csv(empty.out / "area_ratios.csv").to_dict("records")
    assert curves["episode"].tolist() == [0, 4, 8, 12, 16] * 4
    assert row["budget"] == 16
    assert row["baseline_area"] == pytest.approx(curves["score"][:10].sum() / 10)


def test_finished_curves_are_never_replaced_by_shorter_ones(finished):
    (finished.out / "checkpoint.ckpt").unlink()
    before = finished.files("out")
    assert "another --out" in finished.fit("--trainer.max_steps", 10, status=2).stderr
    assert finished.files("out") == before


def test_a_report_never_lands_on_another_experiment(finished, undisturbed, cli):
    before = finished.files("out")
    assert cli("report", undisturbed.out, "--out", finished.out).returncode == 2
    assert finished.files("out") == before
    assert cli("report", finished.out, "--floor", "-0e3").returncode == 0
    assert "Run `report` again" in finished.fit("--budget", "20 episodes").stdout


def test_settings_that_a_method_does_not_use_leave_its_runs_names_alone(parser, root):
    def names(*arguments):
        config = ["--config", str(root / "conf" / "dqn_cartpole_buffer.yaml")]
        methods = ["--transfer.method", "[buffer, model, double]", "--seeds", "1"]
        trials = resolve(parser.read([*config, *methods, *arguments])).trials()
        return {trial.variant: (trial.key(), trial.label()) for trial in trials}

    def changed(*arguments):
        return [variant for variant, name in names(*arguments).items() if name != usual[variant]]

    usual = names()
    assert changed("--transfer.keep_head", "true") == ["model", "double"]
    assert changed("--source.transitions", "500") == ["buffer", "double"]


def test_a_policy_is_found_by_a_varied_setting(cli, tmp_path):
    base = "{model: DQN, data.env: CartPole-v0, transfer.method: none, seeds: 1, budget: 40 steps}"
    (tmp_path / "rates.yaml").write_text(f"base: {base}\ngrid: {{model.lr: [1e-9, 0.1]}}")
    assert cli("study", "rates.yaml", "--out", "out", "--seeds", "1e0").returncode == 0
    still, moved = (load_policy("out", **{"model.lr": lr}).q for lr in (1e-9, 0.1))
    start = bound(DQN()).q
    torch.testing.assert_close(still.head.weight, start.head.weight)
    assert not torch.allclose(moved.head.weight, start.head.weight, atol=0.01)


def test_early_stopping_on_the_loss_waits_for_the_warm_up(cached):
    stopper = ("--trainer.callbacks+=EarlyStopping", "--trainer.callbacks.monitor", "loss")
    cached.fit("--budget", "5 steps", "--evaluation.every", "5 steps", *stopper)
    assert set(pd.read_csv(cached.out / "curves.csv")["status"]) == {"complete"}


def test_a_second_evaluation_callback_is_refused(empty):
    second = (
        "--trainer.callbacks+=lit_ertransfer.Evaluate",
        "--trainer.callbacks.every",
        "1 steps",
    )
    assert "Remove it" in empty.fit(*second, status=2).stderr
