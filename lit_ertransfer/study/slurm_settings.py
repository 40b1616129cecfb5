"""The `slurm:` block of a study file."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from lit_ertransfer.checks import require
from lit_ertransfer.errors import UserError, unknown_name
from lit_ertransfer.study import cost
from lit_ertransfer.study.jobs import Job
from lit_ertransfer.training.devices import wants_gpu

# These are sbatch's options, under submitit's names.
_OPTIONS = (
    *("partition", "time", "gpus_per_node", "gres", "cpus_per_task"),
    *("mem", "mem_per_cpu", "mem_per_gpu", "account", "qos", "constraint"),
    *("nodelist", "exclude", "exclusive", "comment", "mail_type", "mail_user", "wckey"),
)
_COUNTS = {"time": 1, "gpus_per_node": 0, "cpus_per_task": 1}
# What the executor needs for itself, and what would start one batch several times.
_RESERVED = ("array", "chdir", "dependency", "error", "job-name", "nodes", "output", "signal")


def check_settings(settings: Mapping[Any, Any]) -> None:
    for name, value in settings.items():
        if name not in (known := (*_OPTIONS, "setup", "additional_parameters")):
            raise unknown_name("key under `slurm`", str(name), known)
        if value is None:
            continue
        if name == "setup":
            if not (isinstance(value, list) and all(isinstance(line, str) for line in value)):
                raise UserError("slurm.setup must be a list of shell commands.")
        elif name == "additional_parameters":
            _check_additional(value)
        else:
            _check_option(name, value)


def _check_additional(options: Any) -> None:
    if not isinstance(options, dict):
        raise UserError("slurm.additional_parameters must hold `option: value` lines.")
    for name, value in options.items():
        if str(name).replace("_", "-") in _RESERVED:
            raise UserError(f"The study sets sbatch's --{name} itself. Remove it from `slurm`.")
        if (own := str(name).replace("-", "_")) in _OPTIONS:
            raise UserError(f"Move {name} from slurm.additional_parameters to slurm.{own}.")
        _check_option(f"additional_parameters.{name}", value)


def _check_option(name: str, value: Any) -> None:
    if name in _COUNTS and not isinstance(value, str):
        require(f"slurm.{name}", value, at_least=_COUNTS[name])
    if not isinstance(value, str | int) or not str(value).isprintable():
        raise UserError(f"slurm.{name} is {value!r}. Give one line of text or a whole number.")


def unused_gpus(settings: Mapping[str, Any], jobs: Sequence[Job]) -> bool:
    asked = settings.get("gpus_per_node") or "gpu" in str(settings.get("gres"))
    return bool(asked) and not all(
        wants_gpu(job.execution.trainer, job.learner, job.runs) for job in jobs
    )


def sbatch_parameters(settings: Mapping[str, Any], jobs: Sequence[Job]) -> dict[str, Any]:
    """For one array of these jobs, with our defaults where the study file gives none."""
    defaults = {
        # Generous, since the estimate is rough and a cluster's cores may be slow.
        "time": 10 + math.ceil(5 * max(map(cost.seconds, jobs)) / 60),
        "cpus_per_task": max(job.execution.threads for job in jobs),
        "wckey": None,
    }
    given = _switched_on(settings)
    given["additional_parameters"] = _switched_on(given.get("additional_parameters", {}))
    return defaults | given


def _switched_on(options: Mapping[str, Any]) -> dict[str, Any]:
    return {str(k): value for k, value in options.items() if not (value is None or value is False)}
