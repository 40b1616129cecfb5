"""Short fits in a plain Trainer, for the tests of the parts."""

import logging
from contextlib import contextmanager
from io import StringIO

import torch
from lightning import Callback, Trainer

from lit_ertransfer import Run, TransitionDataModule
from lit_ertransfer.envs.tensor.cartpole import CartPole

QUIET = {
    "accelerator": "cpu",
    "logger": False,
    "enable_progress_bar": False,
    "enable_model_summary": False,
}


def fit(agent, data, *callbacks, resume=None, **options):
    saves = any(hasattr(callback, "best_model_path") for callback in callbacks)
    options = {**QUIET, "enable_checkpointing": saves, **options}
    trainer = Trainer(callbacks=list(callbacks), **options)
    trainer.fit(agent, datamodule=data, ckpt_path=resume, weights_only=True)
    return trainer


def cartpole(budget, **settings):
    settings = {"compile": False, **settings}
    return TransitionDataModule(settings.pop("runs", "CartPole-v0"), budget=budget, **settings)


def bound(agent, runs=1, spaces=CartPole.spaces, dtype=torch.float32):
    """The agent as it is before training. `runs` is a list, or a number of seeds."""
    if isinstance(runs, int):
        runs = [Run("CartPole-v0", seed) for seed in range(runs)]
    agent.bind(runs, spaces, dtype)
    agent.configure_optimizers()
    return agent


def weights(module, run=slice(None)):
    return torch.cat([layer.detach().flatten(1) for layer in module.parameters()], 1)[run]


@contextmanager
def notices():
    """What the package logs, however an earlier command in this process set up logging."""
    logger, handler = logging.getLogger("lit_ertransfer"), logging.StreamHandler(StringIO())
    handlers, level = logger.handlers, logger.level
    logger.handlers = [handler]
    logger.setLevel(logging.INFO)
    try:
        yield handler.stream
    finally:
        logger.handlers = handlers
        logger.setLevel(level)


class AtStart(Callback):
    """Calls `action(agent, data)` after any transfer and before the first step."""

    def __init__(self, action):
        self.action = action

    def on_train_start(self, trainer, pl_module):
        with torch.no_grad():
            self.action(pl_module, trainer.datamodule)
