"""What each release stored opens whole and goes on. Under other learning, it only opens."""

import logging
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from safetensors.torch import load_file

from lit_ertransfer import load_policy, versions
from lit_ertransfer.data.module import STATE_VERSION
from lit_ertransfer.errors import UserError
from lit_ertransfer.report.build import write_tables
from lit_ertransfer.report.curves import read_curves
from lit_ertransfer.storage.archive import read_archive, write_archive
from lit_ertransfer.storage.sources import Source
from lit_ertransfer.study import launch, run
from lit_ertransfer.training import experiment
from lit_ertransfer.training.resuming import differences
from tests.storage.make_fixtures import FITS, plain_fit, run_here

STUDY = ("study", "study.yaml", "--out", "study")
FIT = ("fit", "--config", "fit/config.yaml")


@pytest.fixture(autouse=True)
def quick(monkeypatch):
    """No workers and no figures."""
    monkeypatch.setattr(launch, "run_locally", run_here)
    monkeypatch.setattr(run, "write_report", write_tables)
    monkeypatch.setattr(experiment, "write_fit_report", lambda _, out: write_tables([out], out))
    yield
    logging.getLogger("lit_ertransfer").handlers = []


@pytest.fixture
def refusal(stored, cli):
    def call(*arguments):
        before = contents(stored)
        result = cli(*arguments)
        assert result.returncode == 2 and contents(stored) == before
        return result.stderr

    return call


@pytest.fixture
def other_learning(release, monkeypatch):
    monkeypatch.setattr(versions, "LEARNING_VERSION", versions.LEARNING_VERSION + 1)


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("[!.]*") if path.is_file()}


def assert_curves_kept(before, after):
    before, after = (read_curves([folder]) for folder in (before, after))
    point = ["variant", "seed", "step", "episode", "score"]
    assert len(before.merge(after, on=point)) == len(before) < len(after)
    assert set(after["status"]) == {"complete"}


@pytest.mark.parametrize("name", FITS)
def test_a_fit_is_restored_whole_and_goes_on_without_its_sources(release, stored, ok, name):
    shutil.rmtree("runs")
    fit = ("fit", "--config", f"{name}/config.yaml")
    ok(*fit, "--ckpt_path", f"{name}/checkpoint.ckpt", "--out", "copy")
    for file in ("checkpoint.ckpt", "agents.safetensors"):
        before, after = (load_file(Path(folder, file)) for folder in (release / name, "copy"))
        kept = {key: after[key] for key in before}
        torch.testing.assert_close(kept, before, rtol=0, atol=0, equal_nan=True)
    for file in ("curves.csv", "episodes.csv"):
        before, after = (pd.read_csv(Path(folder, file)) for folder in (name, "copy"))
        pd.testing.assert_frame_equal(after[before.columns], before)

    budget = read_curves([Path(name)])["step"].max() + 10
    said = ok(*fit, "--out", name, "--budget", f"{budget} steps")
    assert "Going on from" in said and "did not repeat" not in said
    assert_curves_kept(release / name, Path(name))
    assert not Path("runs").exists()


def test_cached_sources_are_found_under_their_names(stored, ok):
    cache = contents(Path("runs"))
    for name in ("images", "adaptive"):
        said = ok("fit", "--config", f"{name}/config.yaml", "--out", f"new-{name}")
        assert "0 trained, 1 reused" in said
    assert contents(Path("runs")) == cache


def test_a_dataset_of_images_is_read_across_its_parts(release):
    (folder,) = release.glob("runs/sources/Catch-*/seed-0")
    files = [*sorted(folder.glob("greedy-12.part-*")), folder / "greedy-12.safetensors"]
    parts, source = list(map(load_file, files)), Source(folder)
    pieces = list(source.read(source.dataset_for()))
    assert len(parts) > 1
    for name in ("action", "reward"):
        read = torch.cat([getattr(piece, name) for piece in pieces])
        assert torch.equal(read, torch.cat([part[name] for part in parts]))
    assert torch.equal(pieces[0].observation[0], parts[0]["frames"][0])
    assert torch.equal(pieces[-1].next_observation[-1], parts[-1]["frames"][-1])


def test_a_study_gains_a_seed_and_a_higher_budget(release, stored, ok):
    assert "Still to train: 2 runs and 1 source" in ok(*STUDY, "--seeds", 2)
    assert_curves_kept(release / "study", Path("study"))
    ok(*STUDY, "--seeds", 2, "--budget", "30 steps")
    assert_curves_kept(release / "study", Path("study"))
    assert read_curves([Path("study")])["step"].tolist() == [0, 10, 20, 30] * 4
    assert len(list(Path("study/batches").glob("0*"))) == 2


def test_a_plain_trainers_checkpoint_goes_on(release):
    saved = torch.load(release / "plain.ckpt", weights_only=True)
    trainer = plain_fit("30 steps", release / "plain.ckpt")
    assert (saved["global_step"], trainer.global_step) == (20, 30)
    assert trainer.callbacks[0].curves()["step"].tolist() == [0, 10, 20, 30]


def test_a_plain_trainers_checkpoint_of_a_newer_format_is_refused(stored):
    saved = torch.load(stored / "plain.ckpt", weights_only=True)
    saved["TransitionDataModule"] = {"version": STATE_VERSION + 1}
    torch.save(saved, stored / "plain.ckpt")
    with pytest.raises(UserError, match="Upgrade lit_ertransfer"):
        plain_fit("30 steps", stored / "plain.ckpt")


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ("plain.ckpt", "a plain Trainer's checkpoint"),
        ("study", "is a study's"),
        ("study/batches/0*", "is a study's"),
        ("study/batches/0*/checkpoint.ckpt", "is a study's"),
        ("fit", "Give fit/checkpoint.ckpt"),
        ("source", "Give a fit's checkpoint.ckpt"),
    ],
)
def test_ckpt_path_says_what_else_it_was_given(refusal, given, words):
    (path,) = Path().glob(given)
    said = refusal(*FIT, "--ckpt_path", path)
    assert words in said and "damaged" not in said


def test_ckpt_path_knows_a_checkpoint_of_sources(refusal):
    checkpoint = read_archive(Path("fit/checkpoint.ckpt"), "checkpoint")
    checkpoint["experiment"]["identity"] = {"sources": ["CartPole-mod-DQN-92afcc9db16c/0"]}
    write_archive(Path("training.ckpt"), "checkpoint", checkpoint)
    assert "holds sources in training" in refusal(*FIT, "--ckpt_path", "training.ckpt")


def test_settings_differ_exactly_where_they_would_rename_a_run():
    stored, wanted = {"size": 2, "layers": [4], "new": None}, {"size": 2.0, "layers": (4,)}
    assert differences(stored, wanted) == "size was 2 and is now 2.0"


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (("--source.budget", "30 steps"), "source.budget was 20 steps and is now 30 steps."),
        (("--trainer.max_steps", 5), "trainer.max_steps was None and is now 5."),
        (("--transfer.method", "buffer"), "transfer.method was double and is now buffer"),
    ],
)
def test_another_study_is_refused_with_the_setting_that_differs(refusal, change, words):
    assert f"holds another study: {words}" in refusal(*STUDY, *change)


@pytest.mark.usefixtures("other_learning")
def test_under_other_learning_nothing_is_trained_on(refusal):
    for command in (STUDY, (*FIT, "--out", "fit"), (*FIT, "--ckpt_path", "fit/checkpoint.ckpt")):
        said = refusal(*command, "--budget", "30 steps")
        assert "learns differently" in said and "the release that trained it" in said
    with pytest.raises(UserError, match="learns differently"):
        plain_fit("30 steps", "plain.ckpt")


@pytest.mark.usefixtures("other_learning")
def test_under_other_learning_all_still_opens(stored, ok):
    assert len(write_tables([Path("study")], Path("report"))) == 1
    assert "double" in ok("inspect", "study")
    ok("play", "images", "--episodes", 1, "--out", "film.gif")
    assert load_policy("gymnasium").q_values(torch.eye(16)).shape == (16, 4)
    sizes = {"fit": 16, "images": 16, "adaptive": 80, "gymnasium": 16, "imported": 8}
    for name, size in sizes.items():
        ok("export", name, "--out", f"{name}.npz")
        assert len(np.load(f"{name}.npz")["actions"]) >= size
    (random,) = Path().glob("runs/sources/*-random-*")
    for path, method in [("source", "double"), ("imported", "buffer")]:
        ok(*FIT, "--source.path", path, "--transfer.method", method)
    at_random = ("--transfer.collection", "epsilon", "--transfer.epsilon", 1)
    at_random += ("--source.transitions", 80)
    ok(*FIT, "--source.path", random, "--transfer.method", "buffer", *at_random)


@pytest.mark.usefixtures("other_learning")
def test_under_other_learning_new_results_stay_apart_from_the_stored_ones(stored, ok):
    assert "2 trained, 0 reused" in ok(*FIT, "--seeds", 2, "--out", "new")
    comparisons = write_tables([Path("fit"), Path("new")], Path("report"))
    assert comparisons["setup"].nunique() == len(comparisons) == 2
