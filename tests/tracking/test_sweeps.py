"""The shipped sweeps, through the real `wandb sweep` and `wandb agent`."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from ruamel.yaml import YAML

from lit_ertransfer.config.experiment import resolve
from lit_ertransfer.config.parser import ExperimentCLI
from lit_ertransfer.training.tracking import sweep_suffix

WANDB = [sys.executable, "-m", "wandb"]
AWKWARD = {
    "model.lr": 1e-05,
    "data.buffer_size": 100000.0,
    "model.hidden_sizes": [8, 4],
    "model.clip_value": None,
    "wandb.group": None,
    "transfer.method": ["none", "buffer"],
    "transfer.keep_head": True,
    "trainer.enable_progress_bar": False,
}


def extremes(sweep):
    """The first and the last value of every parameter."""
    ranges = {
        name: each.get("values") or [float(each["min"]), float(each["max"])]
        for name, each in sweep["parameters"].items()
    }
    return [{name: values[end] for name, values in ranges.items()} for end in (0, -1)]


@pytest.mark.parametrize("name", ["grid", "bayes"])
def test_a_sweeps_runs_share_the_sources_of_its_config(root, monkeypatch, name):
    monkeypatch.chdir(root)
    sweep, cli = YAML(typ="safe").load(Path(f"conf/sweeps/{name}.yaml")), ExperimentCLI()
    assert (sweep["method"], sweep["metric"]) == (name, {"name": "area_ratio", "goal": "maximize"})
    fixed = sweep["command"][sweep["command"].index("fit") + 1 : -1]
    calls = [[*fixed, *(f"--{k}={v}" for k, v in point.items())] for point in extremes(sweep)]
    experiments = [resolve(cli.read(arguments)) for arguments in [fixed[:1], *calls]]
    assert experiments[1].identity() != experiments[2].identity()
    assert len({experiment.transfers[0].sources[0].path for experiment in experiments}) == 1


def test_only_a_sweep_changes_the_default_folder(monkeypatch):
    monkeypatch.setenv("WANDB_RUN_ID", "abc")
    assert sweep_suffix() == ""
    monkeypatch.setenv("WANDB_SWEEP_ID", "sweep")
    assert sweep_suffix() == "-abc"


def test_a_sweep_may_lower_the_budget_from_run_to_run(fit, tmp_path, monkeypatch):
    monkeypatch.setenv("WANDB_SWEEP_ID", "sweep")
    for run_id, steps in [("one", 60), ("two", 30)]:
        monkeypatch.setenv("WANDB_RUN_ID", run_id)
        assert fit("--transfer.method=none", f"--budget={steps} steps").returncode == 0
        (curves,) = tmp_path.glob(f"runs/*-{run_id}/curves.csv")
        assert pd.read_csv(curves)["step"].max() == steps


@pytest.mark.parametrize(("name", "run_ids"), [("grid", ["one", "two"]), ("bayes", ["one"])])
def test_agents_run_a_shipped_sweep(server, root, tiny, tmp_path, monkeypatch, name, run_ids):
    """One agent for each run, all at once and with the same parameters."""
    shutil.copytree(root / "conf", tmp_path / "conf")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    subprocess.run([*WANDB, "sweep", f"conf/sweeps/{name}.yaml"], check=True, timeout=600)

    small = {flag.removeprefix("--"): v for flag, v in zip(tiny[::2], tiny[1::2], strict=True)}
    given = extremes(YAML(typ="safe").load(server.sweeps["sweep0"]))[-1] | small
    given |= AWKWARD if name == "grid" else {}
    server.assignments["sweep0"] = [(run_id, given) for run_id in run_ids]
    command = [*WANDB, "agent", "--count", "1", "team/lit-ertransfer/sweep0"]
    agents = [subprocess.Popen(command) for _ in run_ids]
    try:
        assert [agent.wait(timeout=600) for agent in agents] == [0] * len(agents)
    finally:
        for agent in agents:
            agent.kill()

    assert len(list(tmp_path.glob("runs/sources/CartPole*"))) == 1
    for run_id in run_ids:
        run, (out,) = server.runs[run_id], tmp_path.glob(f"runs/*-{run_id}")
        assert (run.sweep, run.project, run.exit_code) == ("sweep0", "lit-ertransfer", 0)
        ratios = pd.read_csv(out / "area_ratios.csv")
        assert run.summary["area_ratio"] == pytest.approx(ratios["area_ratio"].mean())
    if name == "grid":
        used = YAML(typ="safe").load(out / "config.yaml")
        model = used["model"]["init_args"]
        assert (model["lr"], model["hidden_sizes"], model["clip_value"]) == (1e-5, [8, 4], None)
        assert repr(used["data"]["buffer_size"]) == "100000" and used["wandb"]["group"] is None
        assert used["transfer"]["method"] == ["none", "buffer"]
        assert used["transfer"]["keep_head"] is True
        assert used["trainer"]["enable_progress_bar"] is False
        assert run.config["model"] == used["model"]
