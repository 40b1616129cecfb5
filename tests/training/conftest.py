import shutil
import signal
from contextlib import chdir, redirect_stderr, redirect_stdout
from functools import cache
from io import StringIO
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch

from lit_ertransfer.cli import fit, main
from lit_ertransfer.data.module import data_of
from lit_ertransfer.report import figures
from lit_ertransfer.storage.archive import read_archive
from lit_ertransfer.training import checkpointing

# Both phases take several stretches, the buffers wrap, and runs end at different steps.
CONFIG = """
model:
  class_path: lit_ertransfer.DQV
  init_args: {hidden_sizes: [8], lr: 0.02, target_sync: 3 episodes, steps_per_update: 8}
data: {env: CartPole-v0, buffer_size: 100, batch_size: 8}
source: {env: CartPole-mod, budget: 270 steps, screen_every: 90 steps, transitions: 60}
transfer: {method: double}
seeds: 2
budget: 16 episodes
evaluation: {every: 4 episodes, episodes: 2}
checkpoint_seconds: 0
compile: false
out: out
"""
cached_parser = cache(fit.ExperimentCLI)


class Folder:
    """A working folder in which `fit` runs in this process and saves after every stretch."""

    def __init__(self, path):
        self.path, self.out = path, path / "out"
        path.mkdir(exist_ok=True)
        (path / "small.yaml").write_text(CONFIG)

    def fit(self, *arguments, config="small.yaml", status=0, on_stretch=None, thrifty=False):
        """`on_stretch(trainer, role)` runs as each stretch begins. `thrifty` saves as usual."""
        result = SimpleNamespace(stretches={"source": 0, "target": 0})

        def begin_stretch(_, trainer, *__):
            role = data_of(trainer).runs[0].role
            result.stretches[role] += 1
            if on_stretch:
                on_stretch(trainer, role)

        handlers = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}
        stdout, stderr = StringIO(), StringIO()
        with pytest.MonkeyPatch.context() as patch, chdir(self.path):
            if not thrifty:
                patch.setattr(checkpointing, "_WAIT_PER_SAVE", 0)
            patch.setattr(checkpointing.KeepProgress, "on_train_batch_start", begin_stretch)
            # These take longer than the training.
            patch.setattr(fit, "ExperimentCLI", cached_parser)
            patch.setattr(figures, "draw_curves", lambda *_: None)
            patch.setattr(figures, "render", lambda *_: b"figure")
            try:
                with redirect_stdout(stdout), redirect_stderr(stderr):
                    ended = main(["fit", "--config", str(config), *map(str, arguments)])
            finally:
                for number, handler in handlers.items():
                    signal.signal(number, handler)
        result.stdout, result.stderr, result.status = stdout.getvalue(), stderr.getvalue(), ended
        assert status is None or ended == status, result.stderr
        return result

    def source(self, seed=0):
        (folder,) = self.path.glob(f"runs/sources/*/seed-{seed}")
        return folder

    def copy_to(self, path):
        shutil.copytree(self.path, path)
        return Folder(path)

    def files(self, under="."):
        paths = (self.path / under).rglob("*")
        return {path: path.read_bytes() for path in paths if path.is_file()}

    def leftovers(self):
        hidden = [path for path in self.path.rglob(".*") if path.name != ".lock"]
        return [*hidden, *self.path.rglob("training-*")]

    def assert_same_results(self, other, out="out", others_out="out"):
        """Bit for bit: tables, weights, optimiser, buffers, envs and random streams."""
        ours, theirs = self.path / out, other.path / others_out
        for name in ("curves.csv", "episodes.csv", "area_ratios.csv"):
            assert (ours / name).read_text() == (theirs / name).read_text(), name
        states = [_state(folder) for folder in (ours, theirs)]
        torch.testing.assert_close(*states, rtol=0, atol=0, equal_nan=True)


def _state(out: Path):
    checkpoint = read_archive(out / "checkpoint.ckpt", "checkpoint")
    data, agents = (
        checkpoint["TransitionDataModule"],
        read_archive(out / "agents.safetensors", "agents"),
    )
    return {
        "agent": checkpoint["state_dict"],
        "optimiser": checkpoint["optimizer_states"][0]["state"],
        "stored": agents["q"],
        **{name: data[name] for name in ("buffer", "env")},
    }


@pytest.fixture(scope="session")
def undisturbed(tmp_path_factory):
    """The finished experiment. Tests only read it."""
    folder = Folder(tmp_path_factory.mktemp("undisturbed"))
    folder.result = folder.fit()
    return folder


@pytest.fixture
def empty(tmp_path):
    return Folder(tmp_path / "empty")


@pytest.fixture
def finished(undisturbed, tmp_path):
    return undisturbed.copy_to(tmp_path / "finished")


@pytest.fixture
def cached(finished):
    """Holds the sources and no results."""
    shutil.rmtree(finished.out)
    return finished


@pytest.fixture(scope="session")
def parser():
    return cached_parser()
