"""Logging to Weights & Biases. Local files are the record, so no fault here stops a fit."""

from lit_ertransfer.training.tracking.tracker import Tracker, sweep_suffix

__all__ = ["Tracker", "sweep_suffix"]
