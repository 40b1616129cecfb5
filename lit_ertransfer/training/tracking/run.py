"""One experiment's W&B run, over all the commands that add to it."""

import math
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pandas as pd

from lit_ertransfer.config.experiment import Experiment
from lit_ertransfer.hashing import digest
from lit_ertransfer.report.curves import CLOCK_COLUMNS
from lit_ertransfer.training.tracking.connection import Connection
from lit_ertransfer.training.tracking.contents import mean_scores, source_artifacts, summary_of
from lit_ertransfer.training.tracking.ledger import Ledger
from lit_ertransfer.training.tracking.logger import STEP, ResumableLogger


class TrackedRun:
    """`name` and `group` are what the run is called, unless the user says otherwise."""

    logger: ResumableLogger

    def __init__(
        self,
        connection: Connection,
        experiment: Experiment,
        run_id: str,
        name: str,
        group: str | None = None,
    ) -> None:
        self.connection, self.experiment = connection, experiment
        self.place = place = connection.place(experiment, run_id, name, group)
        key = digest([connection.defaults.base_url, place.entity, place.project, run_id])
        self._ledger = Ledger(connection.out, key, reached={}, figure="", finished_as="", url="")
        self._clock = CLOCK_COLUMNS[experiment.target.budget.unit]

    @property
    def is_up_to_date(self) -> bool:
        return self._ledger["finished_as"] == self._request()

    @property
    def url(self) -> str:
        return self._ledger["url"]

    @contextmanager
    def opened(self) -> Iterator[bool]:
        """Yield whether the run could start."""
        config = {**self.experiment.settings, "out": str(self.connection.out)}
        run = self.connection.start(self.place, config)
        if run is None:
            yield False
            return
        self.logger = ResumableLogger(run, self.connection.out, self._ledger["reached"])
        self._ledger.update(finished_as="", url=run.url if self.connection.online else self.url)
        self._has_final_results, exit_code = False, 1
        try:
            with self.logger.tolerating_faults():
                for axis in (STEP, self._clock):
                    run.define_metric(axis, hidden=True)
                run.define_metric("*", step_metric=STEP)
            yield True
            exit_code = 0
        finally:
            self.save()
            with self.logger.tolerating_faults():
                run.finish(exit_code)
            if self.logger.fault:
                self.connection.note_fault(self.logger.fault)
            elif self._has_final_results:
                self._ledger["finished_as"] = self._request()
                self.save()

    def save(self) -> None:
        with self.logger.tolerating_faults():
            self._ledger.save()

    def log_scores(self, curves: pd.DataFrame) -> None:
        scores = mean_scores(curves, self._clock).add_prefix("score/")
        for name in scores.columns.difference(list(self.logger.reached)):
            self.logger.experiment.define_metric(name, step_metric=self._clock)
        for point, row in scores.to_dict("index").items():
            known = {name: score for name, score in row.items() if not math.isnan(score)}
            self.logger.log_at(self._clock, int(point), known)

    def log_results(self, curves: pd.DataFrame, comparisons: pd.DataFrame, folder: Path) -> None:
        """`folder` holds their curves.csv, area_ratios.csv and curves.png."""
        run = self.logger.experiment
        with self.logger.tolerating_faults():
            self.log_scores(curves)
            if self._ledger["figure"] != (shown := digest(curves.to_csv())):
                self.logger.log_image("curves", [str(folder / "curves.png")])
                self._ledger["figure"] = shown
            run.summary.update(summary_of(curves, comparisons))
            for name in ("curves.csv", "area_ratios.csv"):
                # Copies, because W&B would make links, which break when `out` moves.
                copy = shutil.copy(folder / name, run.dir)
                run.save(copy, base_path=run.dir, policy="now", glob=False)
            if self.experiment.wandb.log_sources:
                for artifact in source_artifacts(self.experiment):
                    run.log_artifact(artifact)
            self._has_final_results = not (curves["status"] == "stopped").any()

    def _request(self) -> str:
        return digest([self.experiment.settings, self.place.run_group, self.connection.online])
