"""Keeping the terminal to our own output."""

import logging
import warnings

_TALKATIVE = (
    "lightning",
    "lightning.pytorch",
    "lightning.fabric",
    "torchrl",
    "torch",
    "matplotlib",
)


def quiet_libraries() -> None:
    warnings.simplefilter("ignore")
    for name in _TALKATIVE:
        logging.getLogger(name).setLevel(logging.ERROR)
