"""`inspect` and `export` give only what belongs to the runs that they name."""

import shutil
from pathlib import Path

import pytest

from lit_ertransfer.cli import inspect

ELSEWHERE = "from another point in training"


@pytest.fixture(autouse=True)
def no_figures(monkeypatch):
    monkeypatch.setattr(inspect, "draw_coverage", lambda *_: None)
    monkeypatch.setattr(inspect, "render", lambda *_: b"figure")


def test_a_checkpoint_behind_or_ahead_of_the_agents_gives_no_buffer(brief_fit, ok, refusal):
    # No update happens before the warm-up ends, so the weights cannot tell the two apart.
    shorter = ("--data.env", "CartPole-v0", "--data.batch_size", 50)
    longer = (*shorter, "--budget", "20 steps")
    brief_fit(*shorter)
    early_agents = Path("out/agents.safetensors").read_bytes()
    brief_fit(*longer, "--trainer.enable_checkpointing", "false")
    printed = ok("inspect", "out")
    assert ELSEWHERE in printed and "10 transitions" not in printed
    assert ELSEWHERE in refusal("export", "out", "--out", "data.npz")

    brief_fit(*longer)
    assert "Wrote 20 transitions" in ok("export", "out", "--out", "data.npz")
    Path("out/agents.safetensors").write_bytes(early_agents)  # as an interrupted raise leaves it
    assert ELSEWHERE in refusal("export", "out", "--out", "more.npz")


@pytest.mark.parametrize("copy", ["agents.safetensors", "fit/kept.safetensors"])
def test_a_copied_file_of_agents_is_described_by_itself(ok, result, copy):
    shutil.copytree(result, "fit")
    shutil.copy(result / "agents.safetensors", copy)
    printed = ok("inspect", copy)
    assert "scratch, buffer" in printed and "The scores are in" in printed
    assert "transitions" not in printed and "budget" not in printed
