"""One experiment, from its settings to its area ratio."""

import logging
import secrets
from collections.abc import Sequence
from io import StringIO
from pathlib import Path
from typing import Any

import pandas as pd
from ruamel.yaml import YAML

from lit_ertransfer.config.experiment import Experiment
from lit_ertransfer.errors import UserError
from lit_ertransfer.files import write_text
from lit_ertransfer.report.build import write_fit_report
from lit_ertransfer.report.runs import grouped
from lit_ertransfer.runs.duration import Duration
from lit_ertransfer.storage.records import write_record
from lit_ertransfer.training.checkpointing import CHECKPOINT
from lit_ertransfer.training.devices import place
from lit_ertransfer.training.folders import earlier_record, exclusive
from lit_ertransfer.training.memory import (
    bytes_per_run,
    bytes_to_collect,
    check_memory,
    protected_by,
)
from lit_ertransfer.training.progress import ShowProgress
from lit_ertransfer.training.resuming import (
    Terms,
    check_budget,
    check_given,
    differences,
    furthest_checkpoint,
)
from lit_ertransfer.training.sources import SourceOrder, make_sources, source_orders
from lit_ertransfer.training.targets import CURVES, train_trials
from lit_ertransfer.training.tracking import Tracker
from lit_ertransfer.versions import check_learning

log = logging.getLogger(__name__)

RECORD = "experiment.json"
_STOPPING_OPTIONS = {"max_steps", "max_epochs", "max_time", "callbacks"}


def run_experiment(
    experiment: Experiment, out: Path, resume_from: Path | None = None
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Train what `out` does not hold yet, and return the curves and the comparisons."""
    trials, execution = experiment.trials(), experiment.execution
    orders = source_orders(trials)
    terms = Terms(experiment.identity(), experiment.target.budget, execution.trainer)
    # What can be refused without the lock leaves no folder behind.
    needed = len(trials) * bytes_per_run(experiment.target.learner, protected_by(trials))
    check_memory(needed, f"{len(trials):,} runs")
    place(execution.trainer, experiment.target.learner, len(trials), needed)
    _check_source_memory(orders, execution.trainer)
    if resume_from is not None:
        check_given(resume_from, terms, CHECKPOINT)
    earlier_record(out, "experiment")
    for notice in experiment.notices:
        log.warning(notice)

    with exclusive(out):
        record = _record_for(experiment, out)
        start = furthest_checkpoint(out / CHECKPOINT, resume_from, terms)
        may_stop_short = execution.trainer.keys() & _STOPPING_OPTIONS
        if start is None and record["budget"] and may_stop_short:
            raise UserError(
                f"{out} holds finished results and no checkpoint. trainer.{min(may_stop_short)} "
                "could replace them with shorter ones, so choose another --out."
            )
        write_record(out / RECORD, "experiment", record)
        _write_config(experiment, out)
        with Tracker(experiment, out, record["wandb_id"]) as tracker:
            if start is not None:
                log.info("Going on from %s", start)
            # A checkpoint holds the transfer, so going on needs no source.
            if orders and (start is None or experiment.wandb.log_sources):
                _provide_sources(experiment, orders)
            phase = f"Training on {experiment.target.learner.env}"
            curves = train_trials(
                trials,
                execution,
                out,
                terms.identity,
                watchers=[*_progress(experiment, phase), *tracker.callbacks],
                logger=tracker.logger,
                resume_from=start,
            )
            if (curves["status"] == "complete").any():
                write_record(out / RECORD, "experiment", {**record, "budget": str(terms.budget)})
            comparisons = write_fit_report(curves, out)
            tracker.log_results(curves, comparisons)
    if (out / "report.html").exists():
        log.warning("%s is older than these curves. Run `report` again.", out / "report.html")
    return curves, comparisons


def _check_source_memory(orders: Sequence[SourceOrder], options: dict[str, Any]) -> None:
    """Only for what the cache lacks: a larger machine may have made the rest."""
    for missing in _batches([order for order in orders if not order.is_filled()]):
        learner = missing[0].recipe.learner
        size = max((dataset.size for dataset in missing[0].datasets), default=0)
        untrained = sum(order.recipe.trains and not order.is_trained() for order in missing)
        training, playing = untrained * bytes_per_run(learner), bytes_to_collect(learner, size)
        check_memory(training, "The sources")
        check_memory(playing, f"source.transitions of {size:,}")
        place(options, learner, untrained, max(training, playing))


def _progress(experiment: Experiment, phase: str) -> list[ShowProgress]:
    is_shown = experiment.execution.trainer.get("enable_progress_bar") is not False
    return [ShowProgress(phase)] if is_shown else []


def _provide_sources(experiment: Experiment, orders: Sequence[SourceOrder]) -> None:
    for batch in _batches(orders):
        names = " and ".join(dict.fromkeys(order.recipe.env for order in batch))
        made = make_sources(
            batch, experiment.execution, _progress(experiment, f"Sources on {names}")
        )
        paths = " and ".join(dict.fromkeys(str(order.recipe.path) for order in batch))
        what, how = ("Sources", "trained") if batch[0].recipe.trains else ("Random play", "new")
        log.info("%s: %d %s, %d reused, in %s", what, made, how, len(batch) - made, paths)


def _batches(orders: Sequence[SourceOrder]) -> list[list[SourceOrder]]:
    keys = {order.recipe.path: order.recipe for order in orders}
    batch_keys = {path: recipe.batch_key() for path, recipe in keys.items()}
    return list(grouped(orders, lambda order: batch_keys[order.recipe.path]).values())


def _record_for(experiment: Experiment, out: Path) -> dict[str, Any]:
    """What marks `out` as this experiment's. Its `budget` is the last one completed, if any."""
    identity = experiment.identity()
    earlier = earlier_record(out, "experiment")
    if earlier is None:
        return {"identity": identity, "budget": None, "wandb_id": secrets.token_hex(6)}
    stored = earlier["identity"]
    check_learning(stored, out, "choose another --out")
    if not any((out / name).exists() for name in (CHECKPOINT, CURVES)):
        # Nothing is computed yet, so a fit that failed to compile may be tried without.
        stored = {**stored, **experiment.execution.identity()}
    if conflict := differences(stored, identity):
        raise UserError(f"{out} holds another experiment: {conflict}. Choose another --out.")
    if earlier["budget"] is not None:
        before = Duration.parse(earlier["budget"])
        check_budget(out, before, experiment.target.budget, before.count)
    return {"identity": identity, "budget": earlier["budget"], "wandb_id": earlier["wandb_id"]}


def _write_config(experiment: Experiment, out: Path) -> None:
    """Without `out` and `ckpt_path`, so that a fit from this file starts anew elsewhere."""
    text = StringIO()
    YAML(pure=True).dump({**experiment.settings, "out": None, "ckpt_path": None}, text)
    write_text(out / "config.yaml", text.getvalue())
