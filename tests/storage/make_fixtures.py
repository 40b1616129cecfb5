"""Writes `fixtures/<release>/`. Run it once for each release: later ones must open these files."""

import os
import platform
import shutil
import tempfile
from contextlib import chdir
from importlib.metadata import version
from pathlib import Path
from textwrap import indent

from lightning import Trainer

from lit_ertransfer import DQN, Evaluate, TransitionDataModule
from lit_ertransfer.cli import main
from lit_ertransfer.storage import datasets
from lit_ertransfer.study import launch

FIXTURES = Path(__file__).parent.resolve() / "fixtures" / version("lit-ertransfer")
SCHEDULE = """\
seeds: 1
budget: 20 steps
evaluation: {every: 10 steps, episodes: 1}
"""
FITS = {
    "fit": """\
model: {class_path: DQN, init_args: {hidden_sizes: [4], lr: 0.05, target_sync: 10 steps}}
data: {env: CartPole-v0, buffer_size: 16, batch_size: 4}
source: {env: CartPole-mod, budget: 20 steps, screen_every: 10 steps, transitions: 8}
transfer: {method: double}
""",
    "images": """\
model: {class_path: DQN, init_args: {hidden_sizes: [2]}}
data: {env: Catch-wind, buffer_size: 16, batch_size: 4}
source: {env: Catch-v0, budget: 20 steps, screen_every: 10 steps, transitions: 12}
transfer: {method: buffer, baseline: false}
""",
    # Long enough for the method to have judged its source.
    "adaptive": """\
model: {class_path: DQV, init_args: {hidden_sizes: [4]}}
data: {env: CartPole-v0, buffer_size: 80, batch_size: 4}
source: {env: CartPole-mod, budget: 20 steps, screen_every: 10 steps, transitions: 80}
transfer: {method: [adaptive, random], early_updates: 4}
budget: 80 steps
""",
    "gymnasium": """\
model: {class_path: DoubleDQN, init_args: {hidden_sizes: [4]}}
data: {env: FrozenLake-v1, floor: 0, buffer_size: 16, batch_size: 4}
transfer: {method: none}
""",
}
# So that the dataset of images has two parts.
PART_BYTES = 1000
# Locks, logs, and what `report` makes anew from the curves.
LEFT_OUT = (".*", "log.txt", "*.png", "*.pdf", "*.html", "*.md", "area_ratios.*", "tables*")


def plain_fit(budget, resume=None):
    """As docs/python.md trains."""
    trainer = Trainer(
        callbacks=[Evaluate("10 steps", episodes=1)],
        accelerator="cpu",
        logger=False,
        enable_checkpointing=False,
        enable_progress_bar=False,
        enable_model_summary=False,
    )
    data = TransitionDataModule("CartPole-v0", budget=budget, buffer_size=16, batch_size=4)
    trainer.fit(DQN(hidden_sizes=[4]), datamodule=data, ckpt_path=resume, weights_only=True)
    return trainer


def run_here(jobs, on_wait, processes):
    """A study's jobs in this process, so that what is patched holds for them."""
    return {job.name: cause for job in jobs if (cause := job())}


def run(*arguments):
    assert main(list(arguments)) == 0


def write_all():
    usual_part = datasets.PART_BYTES
    Path(".schedule.yaml").write_text(SCHEDULE)
    for name, config in FITS.items():
        datasets.PART_BYTES = PART_BYTES if name == "images" else usual_part
        Path(".fit.yaml").write_text(config)
        run("fit", "--config", ".schedule.yaml", "--config", ".fit.yaml", "--out", name)
    Path("study.yaml").write_text(f"base:\n{indent(FITS['fit'] + SCHEDULE, '  ')}")
    run("study", "study.yaml", "--out", "study", "--jobs", "1")
    shutil.copytree(next(Path("runs").glob("sources/CartPole-mod-DQN-*/seed-0")), "source")
    run("export", "source", "--out", ".data.npz")
    run("import", ".data.npz", "--env", "CartPole-v1", "--out", "imported")
    plain_fit("20 steps").save_checkpoint("plain.ckpt", weights_only=False)


if __name__ == "__main__":
    os.environ["WANDB_MODE"] = "disabled"
    platform.platform = platform.system  # the files need not describe this machine
    launch.run_locally = run_here
    if FIXTURES.exists():
        raise SystemExit(
            f"{FIXTURES} exists. If that version is released, raise the package's and install "
            "it again. If not, delete the folder."
        )
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        write_all()
        shutil.copytree(folder, FIXTURES, ignore=shutil.ignore_patterns(*LEFT_OUT))
