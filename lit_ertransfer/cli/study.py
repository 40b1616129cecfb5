"""`study`: a grid of experiments, then its report."""

import argparse
import sys
from collections.abc import Callable, Iterator, Sequence
from functools import partial

from lit_ertransfer.checks import given_folder, given_path, require
from lit_ertransfer.cli.arguments import CommandParser, count
from lit_ertransfer.config.trainer import PLACEMENT, allowed_gpus, try_trainer
from lit_ertransfer.errors import UserError
from lit_ertransfer.hashing import digest
from lit_ertransfer.runs.run import seed_list
from lit_ertransfer.study import cost, slurm, slurm_settings
from lit_ertransfer.study.arms import Arm, arms_of, kinds_of
from lit_ertransfer.study.description import Study, read_study
from lit_ertransfer.study.jobs import Executor, Job
from lit_ertransfer.study.local import processes_that_fit, run_locally
from lit_ertransfer.study.overview import describe, memory_text
from lit_ertransfer.study.placement import device_notices, most_at_once, placed
from lit_ertransfer.study.plan import Plan, make_plan
from lit_ertransfer.study.run import run_study
from lit_ertransfer.study.summary import summarise_study
from lit_ertransfer.training.memory import IMPORTS, check_memory


def main(arguments: Sequence[str]) -> int:
    given = _parse(arguments)
    local = given.executor == "local"
    if not (local or given.dry_run):
        slurm.check_available()
    study = read_study(given_path("FILE", given.file), given.seeds)
    slurm_settings.check_settings(study.slurm)
    arms, repeats = arms_of(study)
    _try_trainers(arms, local)
    out = given_folder("--out", given.out or f"runs/{study.name}-{digest(kinds_of(arms), 8)}")
    plan = make_plan(study, arms, out)

    executor: Executor
    at_once = given.jobs or (processes_that_fit(plan.jobs) if local else len(plan.jobs))
    at_once = max(1, min(at_once, most_at_once(plan.jobs) if local else len(plan.jobs)))
    if local:
        needed = cost.peak_memory([cost.memory(job) for job in plan.jobs], at_once) - IMPORTS
        check_memory(needed, "One batch" if at_once == 1 else f"With --jobs {at_once}, the study")
        executor = partial(_run_here, processes=at_once)
    else:
        executor = partial(slurm.run_on_slurm, out=out, settings=study.slurm, processes=at_once)
    for notice in _notices(study, plan, repeats, local):
        print(notice)
    print(describe(plan, at_once, local=local, every_batch=given.dry_run))
    print(f"Results go to {out}", flush=True)
    if given.dry_run:
        return 0

    failures: dict[str, str] = {}
    try:
        if results := run_study(study, arms, out, executor, at_once, failures.__setitem__):
            print(f"\n{summarise_study(*results)}\n")
            print(f"The report is {out / 'report.html'}, and the curves are {out / 'curves.csv'}")
    finally:
        sys.stdout.flush()
        if failures:
            print("These batches failed. The same command tries them again.", file=sys.stderr)
        for name, cause in failures.items():
            print(f"Error: batch {name} failed: {cause}", file=sys.stderr)
    return 1 if failures else 0


def _run_here(
    jobs: Sequence[Job], on_wait: Callable[[set[str]], None], processes: int
) -> dict[str, str]:
    return run_locally(placed(jobs), on_wait, processes=processes)


def _parse(arguments: Sequence[str]) -> argparse.Namespace:
    parser = CommandParser("study", "Run a grid of experiments, then its report.")
    add = parser.add_argument
    add("file", metavar="FILE", help="the study, such as conf/studies/thesis.yaml")
    add("--seeds", type=count, help="how many seeds, in place of the file's")
    add("--out", help="the results' folder (default: runs/<study name>-<hash>)")
    add(
        "--jobs", type=count, help="batches at once (default: as cores and memory, or Slurm, allow)"
    )
    add("--executor", choices=["local", "slurm"], default="local", help="where batches run")
    add("--dry-run", action="store_true", help="print the plan, and train and write nothing")
    given = parser.read(arguments)
    if given.jobs is not None:
        require("--jobs", given.jobs, at_least=1)
    if given.seeds is not None:
        seed_list(given.seeds)
    return given


def _try_trainers(arms: Sequence[Arm], local: bool) -> None:
    distinct = [(arm.execution.trainer, arm.example.target.learner.class_path) for arm in arms]
    for options, class_path in {repr(pair): pair for pair in distinct}.values():
        if local:  # a login node need not have the devices of the nodes that train
            allowed_gpus(options)
        elif options.get("devices", 1) != 1:
            raise UserError(
                "Slurm gives each batch its GPU. Remove trainer.devices, and set "
                "slurm.gpus_per_node to 1."
            )
        try_trainer({k: v for k, v in options.items() if k not in PLACEMENT}, class_path)


def _notices(study: Study, plan: Plan, repeats: int, local: bool) -> Iterator[str]:
    yield from study.notices
    if repeats:
        yield f"Experiments that only repeat the runs of others, which train once: {repeats:,}."
    if (largest := max(map(cost.memory, plan.jobs), default=0)) > study.batch_bytes:
        yield (
            f"A batch needs {memory_text(largest)}, which is over batch_gigabytes. "
            "It has one run, or was begun earlier, and so cannot be split."
        )
    if local:
        yield from device_notices(plan.jobs)
    if local and study.slurm:
        yield "The `slurm` block is unused without --executor slurm."
    if not local and slurm_settings.unused_gpus(study.slurm, plan.jobs):
        yield (
            "The `slurm` block asks for GPUs, which batches that train on the CPU leave idle. "
            "Ask for none, or set trainer.accelerator to gpu."
        )
