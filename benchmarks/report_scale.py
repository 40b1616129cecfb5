"""Times the `report` command on 10,000 made-up runs of 101 evaluations."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

from lit_ertransfer.report.curves import write_curves

levels = {
    "agent": ["DQN", "DoubleDQN", "DQV", "DQV2"],
    "model.lr": ["0.0001", "0.0003", "0.001", "0.003", "0.01"],
    "variant": ["scratch", "buffer", "model", "double"],
    "seed": range(125),
    "episode": range(0, 201, 2),
}
curves = pd.MultiIndex.from_product(levels.values(), names=levels).to_frame(index=False)
curves = curves.assign(
    env="CartPole-v0",
    source=np.where(curves["variant"] == "scratch", "", "CartPole-mod"),
    step=curves["episode"] * 100,
    score=np.random.default_rng(0).uniform(0, curves["episode"] + 1).round(1),
    clock="episodes",
    setup="lr" + curves["model.lr"],
)
with tempfile.TemporaryDirectory() as folder:
    write_curves(curves, Path(folder, "curves.csv"))
    began = time.perf_counter()
    command = [sys.executable, "-m", "lit_ertransfer", "report", folder]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    print(f"{len(curves) // 101:,} runs: {time.perf_counter() - began:.0f} s")
