"""The blocks of a config file. Their docstrings are `fit --help`."""

from dataclasses import dataclass, field
from typing import Literal

from lit_ertransfer.agents.base import Agent

Method = Literal["none", "buffer", "model", "double"]


@dataclass
class DataSettings:
    """The target task and its replay buffer.

    Args:
        env: The task to learn, such as CartPole-v0 or Acrobot-mod.
        physics: Changes to the task's physics, such as {length: 0.8}.
        buffer_size: How many transitions each run keeps.
        batch_size: How many transitions one update learns from.
    """

    env: str
    physics: dict[str, float] = field(default_factory=dict)
    buffer_size: int = 10_000
    batch_size: int = 32


@dataclass
class SourceSettings:
    """Where the transferred experience comes from.

    Args:
        env: The source task. One agent a seed is trained on it at first use, then cached.
        physics: Changes to the source task's physics.
        model: The source's agent. The default is the target's.
        budget: The longest that a source trains. The default is the task's.
        screen_every: How often a source is tested for success. The default is the task's.
        buffer_size: The source's own replay buffer. The default is data.buffer_size.
        batch_size: The source's own batch size. The default is data.batch_size.
        transitions: How many greedy transitions to transfer. The default is data.buffer_size,
            or with `path`, all that are stored.
        path: A stored source to use in place of training one.
        cache: The folder that holds trained sources.
    """

    env: str | None = None
    physics: dict[str, float] = field(default_factory=dict)
    model: Agent | None = None
    budget: str | None = None
    screen_every: str | None = None
    buffer_size: int | None = None
    batch_size: int | None = None
    transitions: int | None = None
    path: str | None = None
    cache: str = "runs/sources"


@dataclass
class TransferSettings:
    """What is transferred.

    Args:
        method: none, buffer, model (the weights) or double (both), or a list of them.
        baseline: Also train scratch runs, so that the fit ends with an area ratio.
        keep_head: Keep the source's last layer, which model and double otherwise reset.
        copy_v: Copy the V-network as well as the Q-network.
    """

    method: Method | list[Method] = "buffer"
    baseline: bool = True
    keep_head: bool = False
    copy_v: bool = False


@dataclass
class EvaluationSettings:
    """The greedy tests that make the learning curves.

    Args:
        every: The interval, in the budget's unit. The default is the task's.
        episodes: How many episodes one score averages.
    """

    every: str | None = None
    episodes: int = 10


@dataclass
class WandbSettings:
    """Logging to Weights & Biases.

    Args:
        mode: auto logs online if you are logged in, and otherwise offline.
        project: The W&B project.
        entity: The W&B user or team.
        group: The W&B group.
        log_sources: Also store the sources as artifacts.
    """

    mode: Literal["auto", "online", "offline", "disabled"] = "auto"
    project: str | None = None
    entity: str | None = None
    group: str | None = None
    log_sources: bool = False
