import json
import logging
import pickle
import shutil
import threading
import time
from pathlib import Path

import pytest

from lit_ertransfer.data.stream import STRETCH_STEPS
from lit_ertransfer.report.build import write_tables
from lit_ertransfer.study import launch as command
from lit_ertransfer.study import run

BASE = {
    "model": "lit_ertransfer.DQN",
    "data.env": "CartPole-v0",
    "data.buffer_size": 200,
    "data.batch_size": 8,
    "source.env": "CartPole-mod",
    "source.model": "lit_ertransfer.DQN",
    "source.budget": "20 steps",
    "source.transitions": 20,
    "budget": "20 steps",
    "evaluation.every": "20 steps",
    "evaluation.episodes": 2,
    "seeds": 2,
}
# One batch of sources, and two of targets that train for three stretches.
LONG = f"{2 * STRETCH_STEPS + 12} steps"
SMALL = {
    "base": BASE | {"model": "study_agents.Noisy", "budget": LONG, "checkpoint_seconds": 0},
    "grid": {"model.lr": [0.01, 0.03]},
}


@pytest.fixture(autouse=True)
def user_folder(tmp_path, monkeypatch):
    shutil.copy(Path(__file__).with_name("study_agents.py"), tmp_path)
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)


@pytest.fixture
def write(tmp_path):
    """Writes a study file, whose base is a tiny experiment with these changes."""

    def write(grid=None, base=None, **keys):
        path = tmp_path / "s.yaml"
        path.write_text(json.dumps({"base": BASE | (base or {}), "grid": grid or {}, **keys}))
        return path

    return write


@pytest.fixture
def small(write):
    return write(**SMALL)


@pytest.fixture
def no_figures(monkeypatch):
    monkeypatch.setattr(run, "write_report", write_tables)


@pytest.fixture
def trained():
    """The jobs that the last call of `study` ran."""
    return []


@pytest.fixture
def study(cli, monkeypatch, trained, no_figures):
    """`study` into `out`, with its jobs in this process, since a worker's imports take seconds."""

    def run_here(jobs, on_wait, processes):
        trained.extend(jobs)
        causes = {job.name: pickle.loads(pickle.dumps(job))() for job in jobs}
        on_wait(set(causes))
        return {name: cause for name, cause in causes.items() if cause is not None}

    def call(*arguments):
        trained.clear()
        with monkeypatch.context() as patch:
            patch.setattr(command, "run_locally", run_here)
            return cli("study", "--out", "out", *arguments)

    yield call
    logging.getLogger("lit_ertransfer").handlers = []


@pytest.fixture(scope="session")
def references():
    return {}


@pytest.fixture
def reference(references, study, write):
    """The small study's curves.csv, undisturbed and from its own sources."""
    if not references:
        base = SMALL["base"] | {"source.cache": "reference/sources"}
        file = write(SMALL["grid"], base).rename("reference.yaml")
        assert study(file, "--out", "reference/out").returncode == 0
        references.update(curves=Path("reference/out/curves.csv").read_bytes())
        Path("trace.txt").unlink()
        write(**SMALL)
    return references["curves"]


@pytest.fixture
def stretches():
    """What the traced agents have trained, and what they train for the small study."""
    expected = sorted(f"target {lr} {step}" for lr in (0.01, 0.03) for step in range(3))
    return lambda: (sorted(Path("trace.txt").read_text().splitlines()), expected)


@pytest.fixture(scope="session")
def until():
    def until(condition, process=None, seconds=300):
        deadline = time.monotonic() + seconds
        while not condition():
            assert process is None or process.poll() is None, process.communicate()
            assert time.monotonic() < deadline, "The condition never came true."
            time.sleep(0.1)

    return until


@pytest.fixture
def meanwhile(until):
    """Does something once a condition holds, while the study runs in the main thread."""
    threads = []

    def start(condition, action):
        threads.append(threading.Thread(target=lambda: (until(condition), action()), daemon=True))
        threads[-1].start()

    yield start
    for thread in threads:
        thread.join(timeout=10)
