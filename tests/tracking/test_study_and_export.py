"""A study's runs, and the tables that come back from them. Curves here are made up."""

import re
import runpy
import sys
from itertools import product

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lit_ertransfer.errors import UserError
from lit_ertransfer.report.arms import find_arms
from lit_ertransfer.report.curves import tidy, write_curves
from lit_ertransfer.study.description import read_study
from lit_ertransfer.study.tracking import check_tracking, log_study
from lit_ertransfer.training.tracking.contents import mean_scores, summary_of

STUDY = """
base:
  model: lit_ertransfer.DQN
  data: {env: CartPole-v0}
  source: {env: CartPole-mod}
  seeds: 2
  budget: 20 steps
  evaluation: {every: 10 steps}
grid:
  source.transitions: [10, 20, 30]
"""


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    path = tmp_path_factory.mktemp("study") / "amounts.yaml"
    path.write_text(STUDY)
    return read_study(path)


@pytest.fixture(scope="module")
def curves(study):
    """Scratch scores 100 on average, and a transfer that plus its number of transitions."""
    rows = []
    for point in study.points:
        for trial, step in product(point.experiment.trials(), (0, 10, 20)):
            varied = point.varied if trial.transfer else {}
            score = 89.5 + step + trial.seed + int(varied.get("source.transitions", 0))
            rows.append(trial.label() | varied | {"step": step, "episode": 0, "score": score})
    return tidy(pd.DataFrame(rows).assign(clock="steps")).drop_duplicates()


@pytest.fixture
def export(root, tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        capfd.readouterr()
        monkeypatch.setattr(sys, "argv", ["export_ar_tables.py", *arguments])
        runpy.run_path(str(root / "analysis" / "export_ar_tables.py"), run_name="__main__")
        printed = capfd.readouterr()
        assert not printed.err
        return printed.out

    return run


def test_a_study_is_one_group_and_gives_its_tables_back(study, curves, server, export, tmp_path):
    out = tmp_path / "study"
    log_study(study, curves[curves["source.transitions"] != "30"], out)
    assert len(server.runs) == 2
    log_study(study, curves, out)
    requests = len(server.requests)
    log_study(study, curves, out)
    assert len(server.requests) == requests

    runs = list(server.runs.values())
    assert len({run.group for run in runs}) == 1 and runs[0].group.startswith("amounts-")
    for run, amount in zip(runs, (10, 20, 30), strict=True):
        assert run.name == f"DQN, CartPole-mod to CartPole-v0, source.transitions={amount}"
        assert run.config["source"]["transitions"] == amount
        assert run.summary["area_ratio"] == pytest.approx(amount / 100)
        assert run.series("score/scratch", "step") == [(0, 90), (10, 100), (20, 110)]
        run.history.clear()

    write_curves(curves, out / "curves.csv")
    export("study", "--out", "local")
    server.requests.clear()
    export("--wandb", "team/lit-ertransfer")
    assert server.requests.count("Runs") == 2
    tables = [path.relative_to(tmp_path / "local") for path in (tmp_path / "local").rglob("*.*")]
    assert len(tables) > 3
    for name in tables:
        remote = tmp_path / "runs" / "wandb-team-lit-ertransfer" / name
        assert remote.read_bytes() == (tmp_path / "local" / name).read_bytes()


def test_a_study_waits_for_a_lost_server_once(
    study, curves, server, tmp_path, monkeypatch, runs_on_disk
):
    monkeypatch.setenv("WANDB_INIT_TIMEOUT", "1")
    server.stop()
    log_study(study, curves, tmp_path)
    assert len(list(tmp_path.glob("wandb/run-*"))) <= 1
    assert [run.summary["area_ratio"] for run in runs_on_disk(tmp_path)] == pytest.approx(
        [0.1, 0.2, 0.3]
    )


def test_a_study_can_check_its_login_before_it_trains(study, server, tmp_path, monkeypatch):
    monkeypatch.setenv("WANDB_MODE", "online")
    check_tracking(study, tmp_path)
    assert not server.runs
    monkeypatch.delenv("WANDB_API_KEY")
    with pytest.raises(UserError, match="wandb login"):
        check_tracking(study, tmp_path)


def test_export_keeps_to_a_sweep_and_names_runs_without_curves(curves, server, export, tmp_path):
    for run_id, sweep, amount in [("a", "s1", "10"), ("b", "s2", "20"), ("c", "s1", None)]:
        run = server.runs[run_id]
        run.id, run.name, run.project, run.sweep = run_id, f"fit-{run_id}", "p", sweep
        if amount:
            write_curves(curves[curves["source.transitions"].isin(["", amount])], tmp_path / "c")
            run.files["curves.csv"] = (tmp_path / "c").read_bytes()
    for place in ("team/p/s1", "team/p/sweeps/s1"):
        assert "no curves: 'fit-c' (c, finished)" in export("--wandb", place, "--out", "tables")
        assert pd.read_csv("tables/area_ratios.csv")["area_ratio"].tolist() == [0.1]


@pytest.mark.parametrize(
    ("place", "message"),
    [("project", "Give ENTITY/PROJECT"), ("team/typo", "typo"), ("team/p/none", "has 0 runs")],
)
def test_export_refuses_a_wrong_place(server, export, place, message):
    server.runs["a"].project = "p"
    with pytest.raises(SystemExit, match=f"Error: .*{re.escape(message)}"):
        export("--wandb", place)


def test_export_needs_a_login_that_the_server_accepts(server, export, monkeypatch):
    server.status = 401
    with pytest.raises(SystemExit, match="Error: Cannot read team/p from W&B"):
        export("--wandb", "team/p")
    monkeypatch.delenv("WANDB_API_KEY")
    with pytest.raises(SystemExit, match="not logged in"):
        export("--wandb", "team/p")


@settings(max_examples=15)
@given(st.lists(st.integers(1, 4), min_size=1, max_size=3))
def test_diverged_runs_count_as_they_do_in_the_report(lengths):
    rows = [
        {"seed": seed, "step": step, "score": -7.0 * step - seed}
        | {"status": "complete" if length == 4 else "diverged"}
        for seed, length in enumerate([4, *lengths])
        for step in range(length)
    ]
    names = {"env": "Acrobot-v1", "agent": "DQN", "variant": "scratch", "clock": "steps"}
    curves = tidy(pd.DataFrame(rows).assign(**names))
    (arm,) = find_arms(curves)
    np.testing.assert_allclose(mean_scores(curves, "step")["scratch"], arm.scores.mean(axis=0))
    no_comparisons = pd.DataFrame(columns=["seeds", "area_ratio"])
    assert summary_of(curves, no_comparisons)["diverged"] == sum(n < 4 for n in lengths)


def test_a_point_waits_for_all_seeds():
    rows = [("a", 0, 0, 1.0), ("a", 0, 5, 9.0), ("a", 1, 0, 2.0), ("b", 0, 5, 4.0)]
    scores = mean_scores(pd.DataFrame(rows, columns=["variant", "seed", "step", "score"]), "step")
    assert scores.stack().dropna().to_dict() == {(0, "a"): 1.5, (5, "b"): 4.0}
