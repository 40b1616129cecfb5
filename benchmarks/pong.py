"""Times Pong through `fit` beside Stable-Baselines3, with the same settings, on one core (Linux).

Run it on an idle machine. bf16 is timed only on a CPU that has it.
"""

import argparse
import json
import os
import tempfile
from pathlib import Path

from speed import HERE, output_of, peers_python, timed_fit

SETTINGS = {
    "steps": 4_000,
    "lr": 1e-4,
    "buffer_size": 10_000,
    "batch_size": 32,
    "steps_per_update": 4,
    "target_sync": 1_000,
    "epsilon": 0.1,
    "clip_norm": 10,
}
BF16_FLAGS = {"avx512_bf16", "amx_bf16", "bf16"}


def time_ours(precision: str, scratch: Path) -> dict[str, float]:
    model = {name: SETTINGS[name] for name in ("lr", "steps_per_update", "clip_norm")}
    model |= dict.fromkeys(("epsilon_start", "epsilon_end"), SETTINGS["epsilon"])
    model |= {
        "loss": "huber",
        "clip_value": None,
        "target_sync": f"{SETTINGS['target_sync']} steps",
    }
    data = {name: SETTINGS[name] for name in ("buffer_size", "batch_size")}
    config = {
        "model": {"class_path": "lit_ertransfer.DQN", "init_args": model},
        "data": {"env": "PongNoFrameskip-v4", **data},
        "seeds": 1,
        "budget": f"{SETTINGS['steps']} steps",
        "evaluation": {"episodes": 1},
        "trainer.precision": precision,
    }
    return timed_fit(config, scratch)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers", type=Path, default=HERE.parent / ".venv-peers")
    python = peers_python(parser.parse_args().peers)
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})

    script = HERE / "peers" / "time_sb3_pong.py"
    theirs = json.loads(output_of([python, script, json.dumps(SETTINGS)]))
    timings = {"Stable-Baselines3, float32": theirs}
    has_bf16 = BF16_FLAGS & set(Path("/proc/cpuinfo").read_text().split())
    with tempfile.TemporaryDirectory() as scratch:
        timings["lit_ertransfer, float32"] = time_ours("32", Path(scratch))
        if has_bf16:
            timings["lit_ertransfer, bf16-mixed"] = time_ours("bf16-mixed", Path(scratch))
    print("| Library | Updates a second | Ratio | Compiling (s) |\n|---|---|---|---|")
    for name, timing in timings.items():
        rate = timing["updates"] / timing["seconds"]
        ratio = rate * theirs["seconds"] / theirs["updates"]
        print(f"| {name} | {rate:.1f} | {ratio:.2f} | {timing['compile_seconds']:.0f} |")
    if not has_bf16:
        print("\nThis CPU has no bf16.")


if __name__ == "__main__":
    main()
