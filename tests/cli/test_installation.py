import ast
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import tomllib
import zipfile
from importlib.metadata import packages_distributions

import pandas as pd
import pytest
from hatchling.builders.wheel import WheelBuilder

OWN_AGENT = """
from pathlib import Path

import lit_ertransfer

Path("imported from").write_text(lit_ertransfer.__file__, encoding="utf-8")


class Mine(lit_ertransfer.DQV):
    pass
"""


def files_in(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*.*")}


@pytest.fixture(scope="module")
def unpacked(root, tmp_path_factory):
    """A wheel built here, unpacked as pip would."""
    site = tmp_path_factory.mktemp("site")
    builds = WheelBuilder(str(root)).build(directory=str(site), versions=["standard"])
    with zipfile.ZipFile(next(builds)) as wheel:
        wheel.extractall(site)
    return site


def test_init_copies_every_shipped_config(cli, root, tmp_path):
    assert cli("init").returncode == 0
    assert files_in(tmp_path / "conf") == files_in(root / "conf")
    assert {"studies", "sweeps"} < {path.name for path in (tmp_path / "conf").iterdir()}


def test_init_keeps_the_users_files_and_adds_the_missing_ones(cli, tmp_path):
    cli("init")
    edited, deleted = sorted((tmp_path / "conf").glob("*.yaml"))[:2]
    edited.write_text("mine")
    deleted.unlink()
    result = cli("init")
    assert (edited.read_text(), deleted.exists()) == ("mine", True)
    assert result.stdout.count("Kept your") == 1
    assert edited.name in result.stdout


def test_init_refuses_a_file_named_conf(cli, tmp_path):
    (tmp_path / "conf").write_text("mine")
    assert "conf is a file" in cli("init").stderr


def test_the_wheel_holds_the_files_that_are_not_code(unpacked, root):
    package = unpacked / "lit_ertransfer"
    assert files_in(package / "conf") == files_in(root / "conf")
    assert (package / "py.typed").is_file()
    assert (package / "report" / "page.html").is_file()


def test_the_installed_command_inits_and_fits_an_own_agent_quietly(unpacked, tmp_path, tiny):
    script = shutil.which("lit-ertransfer", path=sysconfig.get_path("scripts"))
    (tmp_path / "my_agents.py").write_text(OWN_AGENT)

    def run(*arguments):
        environment = {**os.environ, "PYTHONPATH": str(unpacked)}
        options = {"cwd": tmp_path, "env": environment, "capture_output": True, "encoding": "utf-8"}
        return subprocess.run([script, *arguments], check=True, **options)

    run("init")
    config = ("--config", "conf/dqv_acrobot_buffer.yaml")
    result = run("fit", *config, *tiny, "--model", "my_agents.Mine", "--out", "out")

    assert (tmp_path / "imported from").read_text(encoding="utf-8").startswith(str(unpacked))
    assert list(pd.read_csv(tmp_path / "out" / "area_ratios.csv")["agent"]) == ["Mine"]
    # Libraries write their tips and warnings to stderr, where we put only progress bars.
    assert all("%|" in line for line in result.stderr.splitlines() if line.strip())
    assert not re.search(r"Warning|Tip|GPU|torchrl|wandb:", result.stdout)


def test_python_m_finds_an_own_agent(spawn, tmp_path):
    (tmp_path / "my_agents.py").write_text(OWN_AGENT)
    stdout, stderr = spawn("fit", "--model", "my_agents.Mine", "--print_config").communicate()
    assert ("class_path: my_agents.Mine" in stdout, stderr) == (True, "")


def test_pyproject_names_every_package_that_we_import(root):
    project = tomllib.loads((root / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    extras = project["optional-dependencies"]
    listed = project["dependencies"] + extras["slurm"] + extras["atari"] + extras["minari"]
    declared = {re.match(r"[\w.-]+", each)[0].lower() for each in listed}
    imported = set()
    for file in (root / "lit_ertransfer").rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                names = [getattr(node, "module", None) or alias.name for alias in node.names]
                imported |= {name.partition(".")[0] for name in names}
    owners = packages_distributions()
    foreign = imported - sys.stdlib_module_names - {"lit_ertransfer"}
    assert "torch" in foreign
    assert {name for name in foreign if not declared & set(map(str.lower, owners[name]))} == set()
