"""Real processes, killed at random moments.

The suite runs a short version. For twenty kills, with any further arguments of `fit`:

    python tests/training/test_kills.py 20
"""

import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import torch

from lit_ertransfer.storage.archive import read_archive

CONFIG = Path(__file__).parents[2] / "conf" / "dqv_cartpole_buffer.yaml"


def command(*arguments):
    return [sys.executable, "-m", "lit_ertransfer", "fit", *map(str, arguments)]


def saves(folder):
    """Changes whenever a checkpoint is written."""
    try:
        return {path: path.stat().st_mtime_ns for path in folder.rglob("*.ckpt") if kept(path)}
    except FileNotFoundError:  # a draft went away as we looked
        return saves(folder)


def kept(path):
    return not path.parent.name.startswith(".draft-")


def progress(folder):
    """The phase of the latest checkpoint, and its step."""
    path = max(saves(folder).items(), key=lambda item: item[1], default=[None])[0]
    if path is None:
        return "between phases", 0
    step = read_archive(path, "checkpoint")["global_step"]
    return "target" if path.name == "checkpoint.ckpt" else "source", step


def kill_repeatedly(folder, arguments, kills, longest_wait, seed=0):
    """Each kill comes at a random time after that process's first checkpoint."""
    draw = random.Random(seed)
    for _ in range(kills):
        before = saves(folder)
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        with subprocess.Popen(command(*arguments), cwd=folder, **quiet) as process:
            while process.poll() is None and saves(folder).items() <= before.items():
                time.sleep(0.02)
            time.sleep(draw.uniform(0, longest_wait))
            process.kill()
        assert process.returncode != 0, "The fit ended first. Raise its budget."
        yield progress(folder)


def test_killed_processes_end_in_the_undisturbed_results(empty, undisturbed):
    (first,) = kill_repeatedly(empty.path, ["--config", "small.yaml"], kills=1, longest_wait=0.05)
    result = empty.fit()
    assert result.stretches["source"] < undisturbed.result.stretches["source"], first
    empty.assert_same_results(undisturbed)
    assert not empty.leftovers()


def main(kills, *overrides):
    arguments = [
        *("--config", CONFIG, "--transfer.method", "[buffer, double]", "--seeds", 2),
        *("--source.budget", "1500 steps", "--budget", "100 episodes", "--compile", "false"),
        *("--checkpoint_seconds", 0.2, "--wandb.mode", "disabled", "--out", "out", *overrides),
    ]
    with tempfile.TemporaryDirectory() as calm, tempfile.TemporaryDirectory() as killed:
        folders = Path(calm), Path(killed)
        began = time.monotonic()
        subprocess.run(command(*arguments), cwd=calm, check=True, capture_output=True)
        wait = (time.monotonic() - began) / max(kills, 20)
        for number, (phase, step) in enumerate(kill_repeatedly(folders[1], arguments, kills, wait)):
            print(f"Kill {number + 1}: {phase}, saved at step {step}", flush=True)
        subprocess.run(command(*arguments), cwd=killed, check=True, capture_output=True)
        for name in ("curves.csv", "episodes.csv", "area_ratios.csv"):
            assert len({(folder / "out" / name).read_bytes() for folder in folders}) == 1, name
        ends = [read_archive(folder / "out/checkpoint.ckpt", "checkpoint") for folder in folders]
        states = [[end["state_dict"], end["TransitionDataModule"]["buffer"]] for end in ends]
        torch.testing.assert_close(*states, rtol=0, atol=0)
        assert not [*folders[1].rglob(".draft-*"), *folders[1].rglob("training-*")]
    print(f"Curves, episodes, weights and buffers are identical after {kills} kills.")


if __name__ == "__main__":
    main(int(sys.argv[1]), *sys.argv[2:])
