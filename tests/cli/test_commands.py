import re
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import pandas as pd
import pytest

from lit_ertransfer.cli import COMMANDS
from lit_ertransfer.report.build import write_tables

CONF = Path(__file__).parents[2] / "conf"
CONFIGS = sorted(CONF.glob("*_buffer.yaml"))
OTHER_CONFIGS = sorted({*CONF.glob("*.yaml"), *CONF.glob("[dt]*/*.yaml")} - set(CONFIGS))
AGENTS = {"dqn": "DQN", "ddqn": "DoubleDQN", "dqv": "DQV", "dqv2": "DQV2"}
SCRATCH_ONLY = ("--transfer.method", "none", "--out", "out")


def modules_loaded_by(*arguments):
    command = [sys.executable, "-X", "importtime", "-m", "lit_ertransfer", *map(str, arguments)]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    return {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}


@pytest.fixture
def curves(tmp_path):
    rows = [
        f"CartPole-v0,{source},DQN,{variant},{seed},{episode},{episode * 9},{score + seed}"
        for source, variant, score in (("", "scratch", 10), ("CartPole-mod", "buffer", 20))
        for seed in (0, 1)
        for episode in (0, 2)
    ]
    path = tmp_path / "curves.csv"
    path.write_text("\n".join(["env,source,agent,variant,seed,episode,step,score", *rows]))
    return path


def test_the_top_level_help_lists_the_commands_and_loads_no_library(cli):
    assert all(f"  {name} " in cli("--help").stdout for name in COMMANDS)
    loaded = modules_loaded_by("--help")
    assert "lit_ertransfer.cli" in loaded
    assert not loaded & {"torch", "lightning", "numpy", "pandas", "matplotlib", "jsonargparse"}


def test_the_version_is_the_packages(cli):
    assert cli("--version").stdout == version("lit-ertransfer") + "\n"


def test_report_loads_no_torch(curves, tmp_path):
    loaded = modules_loaded_by("report", curves, "--out", tmp_path / "é report")
    assert (tmp_path / "é report" / "report.html").exists()
    assert "pandas" in loaded
    assert not loaded & {"torch", "lightning"}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("", "A command comes first"),
        ("--config x fit", "A command comes first"),
        ("reprot", "Did you mean 'report'?"),
        ("report", "required: DIR"),
        ("report nowhere", "nowhere"),
        ("report . --ou x", "Did you mean '--out'?"),
        ("report . --floor low", "--floor"),
        ("report . --floor nan", "Give a finite number"),
        ("report . --baseline scrach --out x", "Did you mean 'scratch'?"),
        ("report . --out curves.csv", "is a file. Give a folder"),
        ("init elsewhere", "elsewhere"),
        ("init --force", "Unknown option '--force'"),
    ],
)
def test_a_bad_command_line_is_one_message(cli, curves, tmp_path, arguments, message):
    result = cli(*arguments.split())
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (2, "", 1)
    assert message in result.stderr
    assert list(tmp_path.iterdir()) == [curves]


def test_another_baseline_leaves_the_usual_report_alone(cli, curves, monkeypatch):
    monkeypatch.setattr("lit_ertransfer.cli.report.write_report", write_tables)
    assert cli("report", ".").returncode == cli("report", ".", "--baseline=buffer").returncode == 0
    for folder, baseline in ((".", "scratch"), ("against-buffer", "buffer")):
        assert pd.read_csv(f"{folder}/area_ratios.csv")["baseline"].tolist() == [baseline]


@pytest.mark.parametrize("is_terminal", [True, False])
@pytest.mark.parametrize("command", ["fit", "study"])
def test_a_terminal_hears_of_the_start_before_the_imports(cli, monkeypatch, command, is_terminal):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: is_terminal)
    monkeypatch.setattr("lit_ertransfer.cli.import_quickly", lambda _: sys.exit(0))
    assert cli(command).stderr.startswith(f"Starting {command}") == is_terminal


def test_a_failure_of_the_system_ends_with_its_cause(cli, monkeypatch):
    def full_disk(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("shutil.copyfile", full_disk)
    result = cli("init")
    assert result.returncode == 1
    assert re.fullmatch(r"Error: .*No space left on device: \S+\n", result.stderr)


@pytest.mark.parametrize("config", CONFIGS, ids=lambda path: path.stem)
def test_every_shipped_config_runs_what_its_name_says(fit, tmp_path, config):
    assert fit(config=config).returncode == 0
    agent, task, method = config.stem.split("_")
    (row,) = pd.read_csv(next(tmp_path.glob(f"runs/{config.stem}-*/area_ratios.csv"))).itertuples()
    assert (row.agent, row.variant, row.seeds) == (AGENTS[agent], method, 2)
    assert row.env.lower().startswith(task)


@pytest.mark.parametrize("config", OTHER_CONFIGS, ids=lambda path: path.stem)
def test_every_other_config_runs_on_a_tiny_budget(fit, tmp_path, config, monkeypatch):
    monkeypatch.setattr(
        "lit_ertransfer.training.screening.SCREENING_EPISODES", 1
    )  # ROMs load slowly
    result = fit(
        *("--out", "out", "--seeds", 1, "--budget", "8 steps", "--evaluation.episodes", 1),
        *("--data.time_limit", 4, "--source.time_limit", 4, "--source.budget", "4 steps"),
        *("--data.buffer_size", 16, "--data.batch_size", 2, "--source.transitions", 8),
        *("--model.learning_starts", 4),
        config=config,
    )
    assert result.returncode == 0, result.stderr
    curves = pd.read_csv(tmp_path / "out" / "curves.csv")
    assert set(curves["step"]) == {0, 8} and set(curves["status"]) == {"complete"}


def test_method_none_trains_only_scratch_runs_and_says_so(fit, tmp_path):
    result = fit(*SCRATCH_ONLY, "--transfer.keep_head", "true")
    assert "`source` is unused" in result.stdout
    assert "transfer.keep_head is unused" in result.stdout
    curves = pd.read_csv(tmp_path / "out" / "curves.csv")
    assert (set(curves["variant"]), set(curves["seed"])) == ({"scratch"}, {0, 1})
    assert not (tmp_path / "runs").exists()


def test_a_long_warm_up_is_a_notice(fit):
    result = fit(*SCRATCH_ONLY, "--model.learning_starts", "1e6")
    assert result.returncode == 0
    assert "exceeds the buffer" in result.stdout
    assert "exceeds the budget" in result.stdout


def test_a_fits_config_repeats_it_in_folders_with_spaces_and_accents(fit, cli, tmp_path):
    assert fit("--out", "mes résultats", "--source.cache", "déjà vu").returncode == 0
    again = cli("fit", "--config", tmp_path / "mes résultats" / "config.yaml", "--out", "1e5")
    assert "2 reused" in again.stdout
    first, second = (tmp_path / out / "curves.csv" for out in ("mes résultats", "1e5"))
    assert first.read_bytes() == second.read_bytes()
