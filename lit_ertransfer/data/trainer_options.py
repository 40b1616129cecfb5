"""What a `Trainer` may ask of a stream that has no validation and no end but its budget."""

from typing import Any

import torch
from lightning.pytorch.callbacks import LearningRateMonitor, ModelCheckpoint

from lit_ertransfer.errors import UserError

DTYPES = {"32-true": torch.float32, "64-true": torch.float64, "bf16-mixed": torch.float32}
# Where the hidden layers compute in another type than their weights have.
COMPUTE_DTYPES = {"bf16-mixed": torch.bfloat16}

ONE_DEVICE = (
    "One fit uses one device. Give it one, or use `study`, which spreads its batches over several."
)
_SHORTEN = "Lower the budget or set max_steps."
_LENGTHEN = "Raise the budget, or the patience of EarlyStopping."


def refuse_unsupported(trainer: Any) -> None:
    """`trainer` is a `Trainer`, whose class does not declare most of these attributes."""
    whole_epochs = (
        isinstance(trainer.limit_train_batches, float) and trainer.limit_train_batches == 1
    )
    asked = {
        f"precision {trainer.precision}": (
            trainer.precision not in DTYPES,
            "Use 32, 64 or bf16-mixed.",
        ),
        "accelerator mps": (trainer.strategy.root_device.type == "mps", "Use cpu."),
        "devices": (trainer.num_devices > 1, ONE_DEVICE),
        "num_nodes": (trainer.num_nodes > 1, ONE_DEVICE),
        "overfit_batches": (trainer.overfit_batches, "Every minibatch is drawn anew. Remove it."),
        "limit_train_batches": (not (whole_epochs or trainer.fast_dev_run), _SHORTEN),
        "min_steps": (trainer.min_steps, _LENGTHEN),
        "min_epochs": (trainer.min_epochs, _LENGTHEN),
        "gradient_clip_val": (
            trainer.gradient_clip_val,
            "Set the agent's clip_value or clip_norm.",
        ),
        "accumulate_grad_batches": (trainer.accumulate_grad_batches > 1, "Raise batch_size."),
        "reload_dataloaders_every_n_epochs": (
            trainer.reload_dataloaders_every_n_epochs,
            "The stream is always fresh. Remove it.",
        ),
    }
    for option, (is_set, remedy) in asked.items():
        if is_set:
            _call_off_other_processes(trainer)
            raise UserError(f"trainer.{option} cannot be honoured. {remedy}")
    for callback in trainer.callbacks:
        # Under manual optimisation, Lightning would never save and not say so.
        if isinstance(callback, ModelCheckpoint) and callback._train_time_interval is not None:
            raise UserError(
                "ModelCheckpoint's train_time_interval cannot be honoured. Set every_n_train_steps."
            )
        if isinstance(callback, LearningRateMonitor):
            raise UserError(
                "LearningRateMonitor cannot be honoured: each run has its own, constant rate. "
                "Remove it."
            )


def _call_off_other_processes(trainer: Any) -> None:
    """Lightning starts them before any hook, and would kill this process when they fail."""
    started = getattr(trainer.strategy.launcher, "procs", [])
    while started:
        process = started.pop()
        process.kill()
        process.wait()
