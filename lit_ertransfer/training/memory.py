"""How much memory a batch needs."""

from itertools import pairwise

import psutil

from lit_ertransfer.config.trials import Learner
from lit_ertransfer.data.module import DTYPES
from lit_ertransfer.errors import UserError
from lit_ertransfer.replay.storage import row_width

IMPORTS = 700 * 2**20
# Weights, target, two moments, gradient, and the copy of each that a stretch works on.
_COPIES_OF_WEIGHTS = 10
_COPIES_OF_ACTIVATIONS = 4


def layer_sizes(learner: Learner) -> list[int]:
    spaces = learner.task.spaces
    return [*spaces.observation_shape, *learner.agent().settings["hidden_sizes"], spaces.actions]


def bytes_per_run(learner: Learner) -> int:
    """An estimate from the settings alone, since building a huge network would be the harm."""
    spaces, sizes = learner.task.spaces, layer_sizes(learner)
    weights = sum((inputs + 1) * outputs for inputs, outputs in pairwise(sizes))
    working = _COPIES_OF_WEIGHTS * weights + _COPIES_OF_ACTIVATIONS * learner.batch_size * sum(
        sizes
    )
    # A checkpoint holds the buffer a second time, and an agent may have two networks.
    numbers = 2 * (learner.buffer_size * row_width(spaces) + working)
    return numbers * DTYPES[learner.precision].itemsize


def bytes_to_collect(learner: Learner, transitions: int) -> int:
    """A source's dataset is held as steps, stacked, shuffled and as it is written."""
    row = row_width(learner.task.spaces) * DTYPES[learner.precision].itemsize
    return 4 * transitions * row


def check_memory(needed: int, what: str) -> None:
    installed = psutil.virtual_memory().total
    if IMPORTS + needed > installed:
        raise UserError(
            f"{what} would need about {gigabytes(IMPORTS + needed)} of memory, and this machine "
            f"has {gigabytes(installed)}. "
            "Use fewer seeds, fewer transitions, smaller buffers or a smaller network."
        )


def gigabytes(count: float) -> str:
    return f"{count / 2**30:,.1f} GB"
