"""`fit`: one experiment."""

from collections.abc import Sequence
from pathlib import Path

from lit_ertransfer.config.experiment import resolve
from lit_ertransfer.config.parser import ExperimentCLI, config_files
from lit_ertransfer.hashing import digest
from lit_ertransfer.report.summary import summarise
from lit_ertransfer.training.experiment import run_experiment
from lit_ertransfer.training.tracking import sweep_suffix

_FILES = {
    "curves.csv": "every evaluation",
    "area_ratios.csv": "the comparisons",
    "curves.png": "the learning curves",
    "config.yaml": "the settings, to repeat this fit",
    "agents.safetensors": "the trained agents, for lit_ertransfer.load_policy",
}


def main(arguments: Sequence[str]) -> int:
    settings = ExperimentCLI().read(arguments)
    experiment = resolve(settings)
    name = next((path.stem for path in config_files(arguments)), "fit")
    default_out = f"runs/{name}-{digest(experiment.identity(), 8)}{sweep_suffix()}"
    out = Path(settings["out"] or default_out).expanduser()
    resume_from = Path(settings["ckpt_path"]).expanduser() if settings["ckpt_path"] else None

    print(f"\n{summarise(*run_experiment(experiment, out, resume_from))}\n")
    for file, holds in _FILES.items():
        print(f"{out}/{file:<20} {holds}")
    return 0
