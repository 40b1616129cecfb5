"""A callback that times a fit from the inside, so that compiling can be reported apart."""

import json
import time
from pathlib import Path
from typing import Any

from lightning import Callback, Trainer


class Stopwatch(Callback):
    """Everything compiles in the first stretch. The rest, to the fit's end, is the rate."""

    def __init__(self, path: str) -> None:
        self.path = Path(path)
        self.ready: float | None = None

    def on_train_start(self, trainer: Trainer, agent: Any) -> None:
        self.began = time.perf_counter()

    def on_train_batch_end(self, trainer: Trainer, agent: Any, *_: Any) -> None:
        if self.ready is None:
            self.ready, self.early_updates = time.perf_counter(), agent.optimizer.updates.sum()

    def teardown(self, trainer: Trainer, agent: Any, stage: str) -> None:
        timing = {
            "updates": int(agent.optimizer.updates.sum() - self.early_updates),
            "seconds": time.perf_counter() - self.ready,
            "compile_seconds": self.ready - self.began,
        }
        self.path.write_text(json.dumps(timing))
