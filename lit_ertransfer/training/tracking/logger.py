"""Lightning's W&B logger, made safe to resume and to lose."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from lightning.pytorch.loggers import WandbLogger

from lit_ertransfer.report.wandb_session import cause_of

STEP = "trainer/global_step"


class ResumableLogger(WandbLogger):
    """Logs each metric once at each point of its axis, and notes a fault in place of raising it.

    Args:
        run: A started W&B run.
        out: The folder of the results.
        reached: For each metric, the last point that the run holds. It is updated in place.
    """

    # Lightning would make folders of these, and checkpoints would move with the W&B mode.
    name = version = ""

    def __init__(self, run: Any, out: Path, reached: dict[str, int]) -> None:
        super().__init__(experiment=run, save_dir=out)
        self.reached = reached
        self.fault = ""

    @contextmanager
    def tolerating_faults(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self.fault = self.fault or cause_of(error)

    def log_metrics(self, metrics: Mapping[str, Any], step: int | None = None) -> None:
        with self.tolerating_faults():
            if step is None:
                super().log_metrics(metrics)
            else:
                self.log_at(STEP, step, metrics)

    def log_at(self, axis: str, point: int, metrics: Mapping[str, Any]) -> None:
        new = {name: value for name, value in metrics.items() if self.reached.get(name, -1) < point}
        if new:
            super().log_metrics({**new, axis: point})
            self.reached.update(dict.fromkeys(new, point))
