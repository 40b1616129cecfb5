"""The blocks of a config file. Their docstrings are `fit --help`."""

from dataclasses import dataclass, field
from typing import Literal

from lightning import Callback
from lightning.pytorch.loggers import Logger

from lit_ertransfer.agents.base import Agent


@dataclass
class FitSettings:
    """The experiment.

    Args:
        model: The agent: DQN, DoubleDQN, DQV, DQV2, or your own as module.Class. Required.
        seeds: A count (5 means 0 to 4) or a list.
        budget: How long each run trains, as "N episodes" or "N steps". The default is the task's.
        out: The results' folder. The default is runs/<config name>-<hash>.
        compile: true, false or auto, which compiles long jobs if there is a C++ compiler.
        threads: CPU threads. Small networks gain little from more than one.
        checkpoint_seconds: The least time between two checkpoints.
        ckpt_path: Go on from this checkpoint.
    """

    model: Agent | None = None
    seeds: int | list[int] = 5
    budget: str | None = None
    out: str | None = None
    compile: bool | Literal["auto"] = "auto"
    threads: int = 1
    checkpoint_seconds: float = 60.0
    ckpt_path: str | None = None


@dataclass
class DataSettings:
    """The target task and its replay buffer.

    Args:
        env: The task to learn: one of ours, such as Acrobot-mod, a Gymnasium id, module:Id for
            one that your module registers, or your class as module.Class. Required.
        physics: Changes to the physics of one of our tasks, such as {length: 0.8}.
        env_kwargs: Arguments for a Gymnasium env, such as {gravity: -5.0}.
        wrappers: Gymnasium wrappers, innermost first, each a class or {class_path, init_args}.
        actions: The actions on offer, by name, where the env names them as Atari does.
        time_limit: The longest episode, in steps. The default is the env's.
        floor: The lowest possible return, from which areas are measured. The default is the env's.
        threshold: The return that counts as solved. The default is the env's.
        buffer_size: How many transitions each run keeps.
        batch_size: How many transitions one update learns from.
    """

    env: str | None = None
    physics: dict[str, float | bool] = field(default_factory=dict)
    env_kwargs: dict[str, object] = field(default_factory=dict)
    wrappers: list[object] = field(default_factory=list)
    actions: list[str] | None = None
    time_limit: int | None = None
    floor: float | None = None
    threshold: float | None = None
    buffer_size: int = 10_000
    batch_size: int = 32


@dataclass
class SourceSettings:
    """Where the transferred experience comes from.

    Args:
        env: The source task. One agent a seed is trained on it at first use, then cached.
        physics: Changes to the source task's physics.
        env_kwargs: Arguments for the source's Gymnasium env.
        wrappers: The source's Gymnasium wrappers.
        actions: The source's actions, by name. The default is data.actions.
        time_limit: The source's longest episode. The default is its env's.
        threshold: The return at which a source stops. The default is its env's; with none, it
            trains for its whole budget.
        model: The source's agent. The default is the target's; settings without a class, such
            as source.model.lr, change a copy of it.
        budget: The longest that a source trains. The default is the task's.
        screen_every: How often a source is tested for success. The default is the task's.
        buffer_size: The source's own replay buffer. The default is data.buffer_size.
        batch_size: The source's own batch size. The default is data.batch_size.
        transitions: How many transitions a source plays. The default is data.buffer_size,
            or all of an imported source.
        path: A stored source to use in place of training one.
        also: Further sources, each with what differs from this one, such as {env: CartPole-v1}.
        cache: The folder that holds trained sources.
    """

    env: str | None = None
    physics: dict[str, float | bool] = field(default_factory=dict)
    env_kwargs: dict[str, object] = field(default_factory=dict)
    wrappers: list[object] = field(default_factory=list)
    actions: list[str] | None = None
    time_limit: int | None = None
    threshold: float | None = None
    model: Agent | None = None
    budget: str | None = None
    screen_every: str | None = None
    buffer_size: int | None = None
    batch_size: int | None = None
    transitions: int | None = None
    path: str | None = None
    also: list[object] = field(default_factory=list)
    cache: str = "runs/sources"


@dataclass
class TransferSettings:
    """What is transferred, and how it is used. Null means the method's default.

    Args:
        method: none, buffer, model (the weights), double (both) or adaptive; the controls random,
            same_task and equal_updates; your own as module.Class; or a list of them.
        baseline: Also train scratch runs, so that the fit ends with an area ratio.
        amount: How many transitions are transferred in all. The default is source.transitions.
        collection: How the source gathers them: greedy, epsilon (epsilon-greedy), or replay,
            its training buffer.
        epsilon: The source's chance of a random action. Setting it implies collection epsilon.
        part: Which of them are taken: random, the newest, or those of the best episodes.
        share: Keep them for good, as this share of each batch. Otherwise they are the first to
            leave the buffer.
        fade: The duration over which that share falls to 0.
        early_updates: Extra updates, by default before the first step.
        early_sync: After how many extra updates the target network is copied each time.
        early_over: Spread the extra updates over this many first steps.
        keep_head: Keep the source's last layer, which model and double otherwise reset.
        copy_v: Copy the V-network as well as the Q-network.
        freeze_torso: Of the Q-network, only the last layer learns.
        shrink: The factor on the copied weights.
        perturb: Add this much of fresh, initial weights to the copied ones.
    """

    method: object = "buffer"
    baseline: bool = True
    amount: int | None = None
    collection: Literal["greedy", "epsilon", "replay"] | None = None
    epsilon: float | None = None
    part: Literal["random", "newest", "best"] = "random"
    share: float | None = None
    fade: str | None = None
    early_updates: int | None = None
    early_sync: int | None = None
    early_over: str | None = None
    keep_head: bool = False
    copy_v: bool = False
    freeze_torso: bool = False
    shrink: float = 1.0
    perturb: float = 0.0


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


@dataclass
class TrainerSettings:
    """The options of Lightning's Trainer that a fit honours. It refuses the others.

    Args:
        accelerator: cpu, gpu or cuda; auto takes a GPU for images and other large jobs.
        devices: A count of GPUs or a list of their indices. A fit uses one; auto gives a study all.
        precision: 32, 64, or bf16-mixed, which computes the hidden layers in bfloat16.
        deterministic: Allow only PyTorch's deterministic algorithms, or `warn` of the others.
        enable_checkpointing: Save the checkpoints from which a fit goes on.
        enable_progress_bar: Show the progress bars.
        enable_model_summary: Print the target's networks.
        max_steps: Stop the target's runs after this many env steps; -1 for no limit.
        max_epochs: Stop the target's runs after this many of Lightning's epochs.
        max_time: Stop the target's runs after this long, as DD:HH:MM:SS.
        callbacks: Callbacks for the target's runs. They can monitor `score` and `loss`.
        logger: true for W&B, false for none, or Lightning loggers in place of W&B.
        log_every_n_steps: How many of Lightning's batches pass between two logs of the loss.
        profiler: Profile the target's runs: simple or advanced.
    """

    accelerator: Literal["cpu", "gpu", "cuda", "auto"] = "auto"
    devices: int | list[int] | Literal["auto"] = "auto"
    precision: int | str = 32
    deterministic: bool | Literal["warn"] = False
    enable_checkpointing: bool = True
    enable_progress_bar: bool = True
    enable_model_summary: bool = False
    max_steps: int = -1
    max_epochs: int | None = None
    max_time: str | dict[str, int] | None = None
    callbacks: list[Callback] | Callback | None = None
    logger: bool | list[Logger] | Logger = True
    log_every_n_steps: int | None = None
    profiler: Literal["simple", "advanced"] | None = None


BLOCK_CLASSES: dict[str, type] = {
    "data": DataSettings,
    "source": SourceSettings,
    "transfer": TransferSettings,
    "evaluation": EvaluationSettings,
    "wandb": WandbSettings,
    "trainer": TrainerSettings,
}
