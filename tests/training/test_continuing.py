"""Finished fits, raised budgets, `--ckpt_path`, and whose `out` is whose."""

import json
import shutil
import signal

import pandas as pd
import pytest

from lit_ertransfer.training import provenance

STOCK = (
    "[{class_path: lightning.pytorch.callbacks.ModelCheckpoint, init_args: {dirpath: stock,"
    " filename: '{step}', every_n_train_steps: 100, save_top_k: -1, save_weights_only: %s}}]"
)


def interrupt(trainer, role):
    signal.raise_signal(signal.SIGINT)


def test_the_same_command_twice_gives_the_same_results(empty, undisturbed):
    empty.fit("--checkpoint_seconds", 1000)
    empty.assert_same_results(undisturbed)


def test_a_finished_fit_trains_nothing_and_reports_again(finished, undisturbed):
    checkpoint = (finished.out / "checkpoint.ckpt").stat()
    (finished.out / "curves.csv").unlink()
    result = finished.fit()
    assert result.stretches == {"source": 0, "target": 0} and "Area ratio" in result.stdout
    assert (finished.out / "checkpoint.ckpt").stat().st_mtime_ns == checkpoint.st_mtime_ns
    finished.assert_same_results(undisturbed)


def test_the_stored_config_repeats_the_experiment_elsewhere(finished):
    result = finished.fit(config="out/config.yaml")
    (repeat,) = finished.path.glob("runs/config-*")
    assert result.stretches["target"] and not result.stretches["source"]
    finished.assert_same_results(finished, others_out=repeat)
    assert (repeat / "config.yaml").read_text() == (finished.out / "config.yaml").read_text()


@pytest.mark.parametrize(
    ("low", "high", "every"),
    [("7 episodes", "16 episodes", "4 episodes"), ("150 steps", "300 steps", "100 steps")],
)
def test_a_raised_budget_equals_an_undisturbed_fit(cached, low, high, every):
    arguments = ("--evaluation.every", every, "--budget")
    cached.fit(*arguments, low)
    first_steps = []
    cached.fit(*arguments, high, on_stretch=lambda t, _: first_steps.append(t.global_step))
    assert first_steps[0] > 100
    cached.fit(*arguments, high, "--out", "whole")
    cached.assert_same_results(cached, others_out="whole")


def test_a_budget_can_be_lowered_until_a_run_has_reached_it(cached, undisturbed):
    cached.fit("--budget", "9000 episodes", status=130, on_stretch=interrupt)
    assert "cannot become 2 episodes" in cached.fit("--budget", "2 episodes", status=2).stderr
    cached.fit()
    cached.assert_same_results(undisturbed)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (("--model.lr", 0.01), "model.lr was 0.02 and is now 0.01"),
        (("--seeds", 3), "seeds was [0, 1] and is now [0, 1, 2]"),
        (("--source.physics", "{length: 0.7}"), "source.physics was"),
        (("--transfer.method", "buffer"), "transfer.method was"),
        (("--threads", 2), "threads was 1"),
        (("--budget", "8 episodes"), "cannot become 8 episodes"),
        (("--trainer.max_steps", 10), "beyond trainer.max_steps (10)"),
    ],
)
def test_a_conflict_with_the_folder_or_a_checkpoint_is_refused(finished, change, cause):
    before = finished.files()
    assert cause in finished.fit(*change, status=2).stderr
    elsewhere = ("--ckpt_path", "out/checkpoint.ckpt", "--out", "new")
    message = finished.fit(*change, *elsewhere, status=2).stderr
    assert cause in message and "checkpoint.ckpt" in message
    assert finished.files() == before and not (finished.path / "new").exists()


@pytest.mark.parametrize("name", ["curves.csv", "config.yaml", "study.json", "checkpoint.ckpt"])
def test_a_folder_with_other_results_is_left_alone(empty, name):
    empty.out.mkdir()
    (empty.out / name).write_text("precious")
    assert f"holds {name}" in empty.fit(status=2).stderr
    assert empty.files("out") == {empty.out / name: b"precious"}
    assert "is a file" in empty.fit("--out", f"out/{name}", status=2).stderr


def test_how_to_compute_can_change_until_something_is_computed(empty):
    empty.fit(status=130, on_stretch=interrupt)
    assert "another experiment" in empty.fit("--model.lr", 0.01, status=2).stderr
    empty.fit("--compile", "auto", status=130, on_stretch=interrupt)


def test_two_fits_cannot_share_a_folder(cached, undisturbed):
    refusals = []

    def start_another(trainer, role):
        if not refusals:
            refusals.append(cached.fit(status=2).stderr)

    cached.fit(on_stretch=start_another)
    assert "Another process is working in out" in refusals[0]
    cached.assert_same_results(undisturbed)


def test_ckpt_path_goes_on_in_another_folder(cached, undisturbed):
    cached.fit("--out", "first", status=130, on_stretch=interrupt)
    first = cached.files("first")
    result = cached.fit("--ckpt_path", "first/checkpoint.ckpt")
    assert result.stretches["target"] == undisturbed.result.stretches["target"] - 1
    cached.assert_same_results(undisturbed)
    assert cached.files("first") == first

    cached.fit("--ckpt_path", "out/checkpoint.ckpt", "--out", "first")
    cached.assert_same_results(undisturbed, out="first")


def test_a_stock_checkpoint_resumes_and_never_undoes_later_progress(cached, undisturbed):
    cached.fit("--trainer.callbacks", STOCK % "false")
    cached.assert_same_results(undisturbed)
    early = ("--ckpt_path", "stock/step=200.ckpt")
    assert "Transfer (" not in cached.fit(*early, "--out", "branch").stdout
    cached.assert_same_results(undisturbed, out="branch")

    result = cached.fit(*early)
    assert not result.stretches["target"] and "further along" in result.stdout
    cached.assert_same_results(undisturbed)

    # Lightning calls no training hook here, but the evaluations in the queue must be played.
    cached.fit(*early, "--trainer.max_steps", 200, "--out", "resumed")
    cached.fit("--trainer.max_steps", 200, "--out", "direct")
    cached.assert_same_results(cached, "resumed", "direct")
    assert len(pd.read_csv(cached.path / "resumed" / "curves.csv")) > 8


def test_max_steps_can_be_raised(cached, undisturbed):
    for steps in (50, 50):
        cached.fit("--trainer.max_steps", steps)
        assert set(pd.read_csv(cached.out / "curves.csv")["status"]) == {"stopped"}
    cached.fit()
    cached.assert_same_results(undisturbed)


def test_ckpt_path_must_be_a_whole_checkpoint(cached):
    cached.fit("--trainer.callbacks", STOCK % "true", "--trainer.max_steps", 100, "--out", "first")
    for path, cause in [
        ("stock/step=100.ckpt", "save_weights_only"),
        ("first/agents.safetensors", "has the format agents, not checkpoint"),
        ("first/curves.csv", "not one of our files"),
        ("first", "Give first/checkpoint.ckpt"),
        ("first/other.ckpt", "There is no file"),
    ]:
        assert cause in cached.fit("--ckpt_path", path, status=2).stderr
    assert not cached.out.exists()


def test_an_option_that_lightning_refuses_is_one_message(cached):
    bar = "[{class_path: lightning.pytorch.callbacks.TQDMProgressBar}]"
    assert "ProgressBar" in cached.fit("--trainer.callbacks", bar, status=2).stderr


def test_provenance_names_what_trained_and_not_what_ran_last(finished, monkeypatch):
    path = finished.out / "provenance.json"
    first = json.loads(path.read_text())
    upgraded = {**provenance._software(), "python": "4.0"}
    monkeypatch.setattr(provenance, "_software", lambda: upgraded)
    shutil.rmtree(finished.path / "runs")
    finished.fit()
    assert json.loads(path.read_text()) == first

    assert "Changed since the checkpoint: python" in finished.fit("--budget", "17 episodes").stdout
    assert json.loads(path.read_text()) == {**first, "python": "4.0", "earlier": [first]}
