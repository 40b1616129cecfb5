"""Times DQV and DQV2 through `fit` on one core (Linux), with 64 runs, and counts their weights."""

import os
import tempfile
from pathlib import Path

from speed import timed_fit

import lit_ertransfer
from lit_ertransfer import Run, Spaces

RUNS, STEPS = 64, 8_000

if __name__ == "__main__":
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    print("| Agent | Weights that learn | With targets | Updates a second |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        for name in ("DQV", "DQV2"):
            agent = getattr(lit_ertransfer, name)()
            agent.bind([Run("CartPole-v0")], Spaces((4,), 2))
            learning = sum(each.numel() for each in agent.parameters() if each.requires_grad)
            held = sum(each.numel() for each in agent.parameters())
            config = {"model": name, "data.env": "CartPole-v0", "seeds": RUNS, "compile": True}
            config |= {"budget": f"{STEPS} steps", "evaluation.every": "4000 steps"}
            timing = timed_fit(config, Path(scratch))
            rate = timing["updates"] / timing["seconds"]
            print(f"| {name} | {learning:,} | {held:,} | {rate:,.0f} |")
