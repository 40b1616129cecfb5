"""Keeping the terminal to our own output."""

import logging
import sys
import threading
import warnings

from tqdm import tqdm

_TALKATIVE = (
    "lightning",
    "lightning.pytorch",
    "lightning.fabric",
    "torchrl",
    "torch",
    "matplotlib",
)
# These parts of Lightning speak only when a `trainer:` option asks them to.
_ASKED_FOR = (
    "lightning.pytorch.callbacks.early_stopping",
    "lightning.pytorch.callbacks.model_summary",
    "lightning.pytorch.profilers",
)


def quiet_libraries() -> None:
    warnings.simplefilter("ignore")
    # tqdm's own lock is a semaphore, which Python reports as leaked when a process is killed.
    tqdm.set_lock(threading.RLock())
    for name in _TALKATIVE:
        logging.getLogger(name).setLevel(logging.ERROR)


def show_our_messages() -> None:
    for name in ("lit_ertransfer", *_ASKED_FOR):
        logger = logging.getLogger(name)
        logger.handlers, logger.propagate = [logging.StreamHandler(sys.stdout)], False
        logger.setLevel(logging.INFO)
