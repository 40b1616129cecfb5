"""Times `fit` beside Stable-Baselines3 and rejax, with the same settings, on one core (Linux).

The peers get their own virtual environment at first use. Run it on an idle machine.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import venv
from pathlib import Path
from typing import Any

HERE = Path(__file__).parent.resolve()
SETTINGS = {
    "hidden_sizes": [32, 32],
    "lr": 1e-3,
    "gamma": 0.99,
    "buffer_size": 10_000,
    "batch_size": 32,
    "target_sync": 200,
    "epsilon_start": 0.9,
    "epsilon_end": 0.01,
    "epsilon_steps": 1_000,
}
# Runs and steps. Each takes about ten seconds or more, and fills the buffer.
SIZES = {
    "Stable-Baselines3": {1: 12_000},
    "rejax": {1: 100_000, 8: 12_000, 64: 10_000},
    "lit_ertransfer": {1: 60_000, 10: 40_000, 64: 20_000},
}
PEER_SCRIPTS = {"Stable-Baselines3": "time_sb3.py", "rejax": "time_rejax.py"}


def peers_python(folder: Path) -> Path:
    python, ready = folder / "bin" / "python", folder / "ready"
    if not ready.exists():
        venv.create(folder, with_pip=True)
        install = [python, "-m", "pip", "install", "--quiet"]
        subprocess.run([*install, "-r", HERE / "peers" / "requirements.txt"], check=True)
        # rejax asks for gymnax 1.x and then fails with it.
        subprocess.run([*install, "--no-deps", "gymnax==0.0.9"], check=True)
        ready.touch()
    return python


def output_of(command: list[Any], **environment: str) -> str:
    done = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(done.stderr)
    return done.stdout


def time_fit(settings: dict[str, Any], scratch: Path) -> dict[str, float]:
    shared = ("hidden_sizes", "lr", "gamma", "epsilon_start", "epsilon_end")
    model = {name: settings[name] for name in shared}
    model["target_sync"] = f"{settings['target_sync']} steps"
    model["epsilon_decay"] = f"{settings['epsilon_steps']} steps"
    config = {
        "model": {"class_path": "lit_ertransfer.DQN", "init_args": model},
        "data": {name: settings[name] for name in ("env", "buffer_size", "batch_size")},
        "seeds": settings["runs"],
        "budget": f"{settings['steps']} steps",
        "evaluation": {"every": "4000 steps"},
    }
    return timed_fit(config, scratch)


def timed_fit(config: dict[str, Any], scratch: Path) -> dict[str, float]:
    """The real command, with evaluation, W&B (offline) and checkpoints on."""
    timing = scratch / "timing.json"
    stopwatch = {"class_path": "stopwatch.Stopwatch", "init_args": {"path": str(timing)}}
    config = {
        **config,
        "transfer": {"method": "none"},
        "wandb": {"mode": "offline"},
        "trainer": {"callbacks": [stopwatch]},
        "out": tempfile.mkdtemp(dir=scratch),
    }
    (scratch / "fit.yaml").write_text(json.dumps(config))
    output_of(
        [sys.executable, "-m", "lit_ertransfer", "fit", "--config", scratch / "fit.yaml"],
        PYTHONPATH=str(HERE),
        TORCHINDUCTOR_CACHE_DIR=str(scratch / "compiled"),  # cold for the first fit only
    )
    return json.loads(timing.read_text())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--env", default="CartPole-v1", choices=["CartPole-v1", "Acrobot-v1"])
    parser.add_argument("--peers", type=Path, default=HERE.parent / ".venv-peers")
    given = parser.parse_args()
    python = peers_python(given.peers)
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})

    rates = {}
    print("| Library | Runs | Updates a second | Compiling (s) |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        for library, sizes in SIZES.items():
            for runs, steps in sizes.items():
                settings = {**SETTINGS, "env": given.env, "runs": runs, "steps": steps}
                if library in PEER_SCRIPTS:
                    script = HERE / "peers" / PEER_SCRIPTS[library]
                    timing = json.loads(output_of([python, script, json.dumps(settings)]))
                else:
                    timing = time_fit(settings, Path(scratch))
                rate = rates[library, runs] = timing["updates"] / timing["seconds"]
                print(f"| {library} | {runs} | {rate:,.0f} | {timing['compile_seconds']:.0f} |")

    best_rejax = max(rate for (library, _), rate in rates.items() if library == "rejax")
    print(f"\n64 runs: {rates['lit_ertransfer', 64] / best_rejax:.1f}x rejax's best")
    print(f"1 run: {rates['lit_ertransfer', 1] / rates['Stable-Baselines3', 1]:.1f}x SB3")


if __name__ == "__main__":
    main()
