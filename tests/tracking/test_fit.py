"""What a fit's W&B run holds."""

import json
import sys

import numpy as np
import pandas as pd
import pytest
import torch
from ruamel.yaml import YAML

from lit_ertransfer.config.experiment import resolve
from lit_ertransfer.config.parser import ExperimentCLI
from lit_ertransfer.storage.archive import read_archive
from lit_ertransfer.training.experiment import run_experiment
from lit_ertransfer.training.tracking import live

STEP = "trainer/global_step"
OFFLINE = ("--wandb.mode", "offline", "--out", "out")
SCRATCH_ONLY = ("--transfer.method", "none")


def means(out, clock="step"):
    scores = pd.read_csv(out / "curves.csv").groupby(["variant", clock])["score"].mean()
    return {name: list(scores[name].items()) for name in scores.index.unique("variant")}


@pytest.fixture(scope="module")
def logged(tmp_path_factory, root, tiny, runs_on_disk):
    """One offline fit with two methods, which reports after every stretch."""
    folder = tmp_path_factory.mktemp("logged")
    arguments = [
        *("--config", str(root / "conf" / "dqn_cartpole_buffer.yaml"), *tiny),
        *("--transfer.method", "[buffer, model]", "--source.cache", str(folder / "sources")),
        *("--budget", "300 steps", "--evaluation.every", "100 steps"),
    ]
    options = ["--wandb.mode", "offline", "--wandb.log_sources", "true", "--wandb.group", "mine"]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(live, "_WAIT_PER_REPORT", 0)
        run_experiment(resolve(ExperimentCLI().read([*arguments, *options])), folder / "out")
    (run,) = runs_on_disk(folder / "out")
    return run, folder / "out", arguments


def test_the_config_is_the_whole_resolved_one(logged):
    run, out, _ = logged
    stored = YAML(typ="safe").load(out / "config.yaml") | {"out": str(out)}
    assert {name: run.config[name] for name in stored} == stored
    assert run.config["model"]["init_args"]["epsilon_decay"] == 0.995
    assert (run.project, run.name, run.group, run.exit_code) == ("lit-ertransfer", "out", "mine", 0)
    assert run.id == json.loads((out / "experiment.json").read_text())["wandb_id"]


def test_each_variant_has_its_mean_curve_on_the_budgets_clock(logged):
    run, out, _ = logged
    assert set(means(out)) == {"scratch", "buffer", "model"}
    for variant, curve in means(out).items():
        np.testing.assert_allclose(run.series(f"score/{variant}", "step"), curve)
        assert run.axes[f"score/{variant}"] == "step"


def test_scores_arrive_while_training_goes_on(logged):
    names = [name for row in logged[0].history for name in row if name in ("score/model", "loss")]
    assert "loss" in names[names.index("score/model") :]


def test_loss_q_values_epsilon_and_throughput(logged):
    run = logged[0]
    steps = [128, 256, 300]
    epsilons = [(step, 0.9 * 0.995**step) for step in steps]
    np.testing.assert_allclose(run.series("epsilon", STEP), epsilons, rtol=1e-5)
    for name in ("loss", "steps_per_second", "q/scratch", "q/buffer", "q/model"):
        assert [step for step, value in run.series(name, STEP) if value > 0] == steps
    assert run.series("q/scratch", STEP) != run.series("q/buffer", STEP)
    assert run.axes["*"] == STEP


def test_the_figure_and_the_complete_curves_are_stored(logged):
    run, out, _ = logged
    assert sum(any(name.startswith("curves") for name in row) for row in run.history) == 1
    assert (out / "curves.png").read_bytes() in run.files.values()
    for name in ("curves.csv", "area_ratios.csv"):
        assert run.files[name] == (out / name).read_bytes()


def test_area_ratio_is_the_mean_over_the_methods(logged):
    run, out, _ = logged
    areas = pd.read_csv(out / "curves.csv").groupby("variant")["score"].mean()
    ratios = (areas / areas["scratch"] - 1).drop("scratch")
    assert ratios.nunique() == 2
    assert run.summary["area_ratio"] == pytest.approx(ratios.mean())
    for method, ratio in ratios.items():
        assert run.summary[f"area_ratio/{method}"] == pytest.approx(ratio)


def test_sources_are_an_artifact_when_asked(logged):
    run, out, _ = logged
    (artifact,), (family,) = run.artifacts, (out.parent / "sources").glob("CartPole*")
    assert (artifact.type, artifact.name) == ("source", family.name)
    files = ("manifest.json", "weights.safetensors", "greedy-50.safetensors")
    entries = {entry.path: entry.local_path for entry in artifact.manifest.contents}
    assert set(entries) == {f"seed-{seed}/{name}" for seed in (0, 1) for name in files}
    assert all(copy.startswith(str(out)) for copy in entries.values())


def test_logging_leaves_training_as_it_is(logged, cli, tmp_path):
    _, out, arguments = logged
    assert cli("fit", *arguments, "--out", "plain").returncode == 0
    for name in ("curves.csv", "episodes.csv"):
        assert (tmp_path / "plain" / name).read_bytes() == (out / name).read_bytes()
    ours, plain = (
        read_archive(folder / "checkpoint.ckpt", "checkpoint")
        for folder in (out, tmp_path / "plain")
    )
    assert ours["callbacks"].keys() == plain["callbacks"].keys()
    states = [
        (saved["state_dict"], saved["TransitionDataModule"]["buffer"]) for saved in (ours, plain)
    ]
    torch.testing.assert_close(*states, rtol=0, atol=0)


def test_reports_wait_until_they_are_a_small_share_of_the_time(
    fit, tmp_path, monkeypatch, runs_on_disk
):
    class Clock:
        """A stretch takes 1 s and a report 0.02 s."""

        now = reporting = 0.0

        def perf_counter(self):
            return self.now

    clock, learning, hook = Clock(), live._learning, live.LogLive.on_train_batch_end

    def slow_learning(data):
        clock.now, clock.reporting = clock.now + 0.02, clock.reporting + 0.02
        return learning(data)

    def after_a_stretch(*arguments):
        clock.now += 1
        hook(*arguments)

    monkeypatch.setattr(live, "time", clock)
    monkeypatch.setattr(live, "_learning", slow_learning)
    monkeypatch.setattr(live.LogLive, "on_train_batch_end", after_a_stretch)
    options = ("--budget", "1280 steps", "--model.steps_per_update", "128")
    fit(*OFFLINE, *SCRATCH_ONLY, *options, "--evaluation.every", "1280 steps")
    assert clock.reporting / clock.now < 0.01
    speeds = runs_on_disk(tmp_path / "out")[0].series("steps_per_second", STEP)
    assert [speed for _, speed in speeds] == pytest.approx([2 * 128] * 3, rel=0.02)


def test_a_fit_without_a_baseline_has_scores_and_no_area_ratio(fit, tmp_path, runs_on_disk):
    durations = ("--budget", "4 episodes", "--evaluation.every", "2 episodes")
    assert fit(*OFFLINE, *SCRATCH_ONLY, *durations).returncode == 0
    (run,), curve = runs_on_disk(tmp_path / "out"), means(tmp_path / "out", "episode")["scratch"]
    np.testing.assert_allclose(run.series("score/scratch", "episode"), curve)
    assert run.axes["score/scratch"] == "episode"
    assert not any(name.startswith("area_ratio") for name in run.summary) and not run.artifacts
    assert run.summary["mean_score/scratch"] == pytest.approx(np.mean(curve, axis=0)[1])
    assert run.summary["final_score/scratch"] == pytest.approx(curve[-1][1])


@pytest.mark.parametrize("logger", ["false", "lightning.pytorch.loggers.CSVLogger"])
def test_another_logger_or_none_replaces_ours(fit, tmp_path, logger):
    options = [] if logger == "false" else ["--trainer.logger.save_dir", "logs"]
    result = fit(*OFFLINE, *SCRATCH_ONLY, "--trainer.logger", logger, *options)
    assert result.returncode == 0 and "W&B" not in result.stdout
    assert not (tmp_path / "out" / "wandb").exists()
    assert bool(list(tmp_path.rglob("metrics.csv"))) == bool(options)


def test_disabled_does_not_even_import_wandb(fit, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "wandb", None)
    result = fit(*SCRATCH_ONLY, "--out", "out")
    assert result.returncode == 0 and "W&B" not in result.stdout
    assert not (tmp_path / "out" / "wandb").exists()
