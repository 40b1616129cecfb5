"""The `trainer:` block: which of Lightning's options we honour."""

from typing import Any

from lightning import Trainer
from lightning.pytorch.cli import LightningArgumentParser

from lit_ertransfer.errors import UserError

HONOURED = (
    "accelerator",
    "callbacks",
    "deterministic",
    "devices",
    "enable_checkpointing",
    "enable_model_summary",
    "enable_progress_bar",
    "log_every_n_steps",
    "logger",
    "max_epochs",
    "max_steps",
    "max_time",
    "precision",
    "profiler",
)
_REMEDIES = {
    "accumulate_grad_batches": "Raise data.batch_size instead.",
    "default_root_dir": "Set `out` instead.",
    "gradient_clip_algorithm": "Set model.clip_value or model.clip_norm instead.",
    "gradient_clip_val": "Set model.clip_value or model.clip_norm instead.",
    "num_nodes": "A study spreads its batches over machines.",
    "strategy": "A study spreads its batches over processes.",
}
_PRECISIONS = {"32": "32-true", "32-true": "32-true", "64": "64-true", "64-true": "64-true"}


def check_trainer(options: dict[str, Any]) -> None:
    for name in options:
        if name not in HONOURED:
            remedy = _REMEDIES.get(name, f"Remove it; we honour {', '.join(HONOURED)}.")
            raise UserError(f"trainer.{name} cannot be honoured. {remedy}")
    devices = options.get("devices", 1)
    if not (len(devices) == 1 if isinstance(devices, list) else str(devices) == "1"):
        raise UserError("One fit uses one device. Set trainer.devices to 1, or run a study.")


def precision_of(options: dict[str, Any]) -> str:
    precision = str(options.get("precision", 32))
    if precision not in _PRECISIONS:
        raise UserError(f"trainer.precision {precision} cannot be honoured. Use 32 or 64.")
    return _PRECISIONS[precision]


def own_callbacks(options: dict[str, Any]) -> list[dict[str, Any]]:
    """The callbacks that are not Lightning's."""
    given = options.get("callbacks") or []
    listed = given if isinstance(given, list) else [given]
    return [each for each in listed if not each["class_path"].startswith("lightning.")]


def instantiate(options: dict[str, Any]) -> dict[str, Any]:
    """The same options, with their callbacks, loggers and profiler as objects."""
    if not options:
        return {}
    parser = LightningArgumentParser(exit_on_error=False)
    parser.add_lightning_class_args(Trainer, "trainer")
    built = parser.instantiate(parser.parse_object({"trainer": options})).trainer
    return {name: built[name] for name in options}
