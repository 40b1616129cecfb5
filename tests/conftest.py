import os
import signal
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest
from hypothesis import settings

from lit_ertransfer.cli import main

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

ROOT = Path(__file__).parents[1]
# Enough to go through every phase of a fit in a second or two.
TINY = [
    *("--budget", "60 steps", "--evaluation.every", "30 steps", "--evaluation.episodes", "2"),
    *("--source.budget", "40 steps", "--source.transitions", "50", "--seeds", "2"),
]


@dataclass
class Result:
    returncode: int
    stdout: str
    stderr: str


@pytest.fixture(scope="session", autouse=True)
def offline_environment(tmp_path_factory):
    """Tests reach no W&B server and see none of the user's logins."""
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("WANDB_")]:
            patch.delenv(name)
        patch.setenv("HOME", str(tmp_path_factory.mktemp("home")))
        patch.setenv("WANDB_MODE", "disabled")
        patch.setenv("WANDB_ERROR_REPORTING", "false")
        for monitor in ("STATS", "META", "MACHINE_INFO"):
            patch.setenv(f"WANDB_X_DISABLE_{monitor}", "true")
        patch.setenv("OMP_NUM_THREADS", "1")
        if "torch" in sys.modules:
            sys.modules["torch"].set_num_threads(1)
        yield


@pytest.fixture(scope="session")
def root():
    return ROOT


@pytest.fixture(scope="session")
def tiny():
    return TINY


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys):
    """Runs a command in this process, in an empty folder."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        handlers = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}
        capsys.readouterr()
        try:
            status = main([str(argument) for argument in arguments])
        except SystemExit as stop:
            status = stop.code
        finally:
            for number, handler in handlers.items():
                signal.signal(number, handler)
        return Result(status, *capsys.readouterr())

    return run


@pytest.fixture
def fit(cli):
    """`fit` on a tiny budget. Later arguments override earlier ones."""

    def run(*arguments, config=ROOT / "conf" / "dqn_cartpole_buffer.yaml"):
        return cli("fit", "--config", config, *TINY, *arguments)

    return run


@pytest.fixture
def spawn(tmp_path):
    """Starts a command in its own process, which costs seconds of imports."""
    started = []

    def start(*arguments, **options):
        command = [sys.executable, "-m", "lit_ertransfer", *map(str, arguments)]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        started.append(subprocess.Popen(command, **{"cwd": tmp_path, **pipes, **options}))
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.wait()


@pytest.fixture
def ok(cli):
    """What a command prints, given that it succeeds."""

    def run(*arguments):
        done = cli(*arguments)
        assert done.returncode == 0, done.stderr
        return done.stdout

    return run
