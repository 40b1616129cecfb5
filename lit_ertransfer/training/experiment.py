"""One experiment, from its settings to its area ratio."""

import logging
import secrets
from pathlib import Path

import pandas as pd
from ruamel.yaml import YAML

from lit_ertransfer.config.experiment import Experiment
from lit_ertransfer.errors import UserError
from lit_ertransfer.files import atomic
from lit_ertransfer.report.build import write_fit_report
from lit_ertransfer.storage.records import write_record
from lit_ertransfer.training.checkpointing import (
    CHECKPOINT,
    check_budget,
    check_checkpoint,
    differences,
)
from lit_ertransfer.training.folders import earlier_record, exclusive
from lit_ertransfer.training.memory import bytes_per_run, check_memory
from lit_ertransfer.training.progress import ShowProgress
from lit_ertransfer.training.sources import make_sources, source_orders
from lit_ertransfer.training.targets import train_trials
from lit_ertransfer.training.tracking import Tracker

log = logging.getLogger(__name__)


def run_experiment(
    experiment: Experiment, out: Path, resume_from: Path | None = None
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Train what `out` does not hold yet, and return the curves and the comparisons."""
    trials, execution, identity = experiment.trials(), experiment.execution, experiment.identity()
    orders = source_orders(trials)
    check_memory(len(trials) * bytes_per_run(experiment.target.learner), f"{len(trials):,} runs")
    if orders:
        check_memory(len(orders) * bytes_per_run(orders[0].recipe.learner), "The sources")
    if resume_from is not None:
        check_checkpoint(resume_from, identity, experiment.target.budget)
    earlier_record(out, "experiment")
    for notice in experiment.notices:
        log.warning(notice)

    def progress(phase: str) -> list[ShowProgress]:
        return [ShowProgress(phase)] if execution.trainer.get("enable_progress_bar", True) else []

    with exclusive(out), Tracker(experiment, out, _claim(experiment, out)) as tracker:
        if orders:
            recipe = orders[0].recipe
            trained = make_sources(orders, execution, progress(f"Sources on {recipe.env}"))
            log.info(
                "Sources: %d trained, %d reused, in %s", trained, len(orders) - trained, recipe.path
            )
        if resume_from or (out / CHECKPOINT).exists():
            log.info("Going on from %s", resume_from or out / CHECKPOINT)
        curves = train_trials(
            trials,
            execution,
            out,
            identity,
            watchers=[
                *progress(f"Training on {experiment.target.learner.env}"),
                *tracker.callbacks,
            ],
            logger=tracker.logger,
            resume_from=resume_from,
        )
        comparisons = write_fit_report(curves, out)
        tracker.log_results(curves, comparisons)
    return curves, comparisons


def _claim(experiment: Experiment, out: Path) -> str:
    """Mark `out` as this experiment's, and return the id of its W&B run."""
    identity, budget = experiment.identity(), experiment.target.budget
    earlier = earlier_record(out, "experiment")
    if earlier:
        if conflict := differences(earlier["identity"], identity):
            raise UserError(f"{out} holds another experiment: {conflict}. Choose another --out.")
        # A budget that never got as far as a checkpoint or a result binds nobody.
        if (out / CHECKPOINT).exists():
            check_checkpoint(out / CHECKPOINT, identity, budget)
        elif (out / "curves.csv").exists():
            check_budget(out, earlier["budget"], budget)
    run_id = earlier["wandb_id"] if earlier else secrets.token_hex(6)
    record = {"identity": identity, "budget": str(budget), "wandb_id": run_id}
    write_record(out / "experiment.json", "experiment", record)
    with atomic(out / "config.yaml") as draft:
        writer = YAML(pure=True)
        writer.dump({**experiment.settings, "out": None, "ckpt_path": None}, draft)
    return run_id
