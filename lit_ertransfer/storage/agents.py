"""The trained agents of a batch, and loading one of them as a policy."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import pandas as pd
import torch
from numpy.typing import ArrayLike
from torch import nn

from lit_ertransfer.agents.base import Agent
from lit_ertransfer.errors import UserError, unknown_name
from lit_ertransfer.networks.architecture import build_network
from lit_ertransfer.networks.layers import Network
from lit_ertransfer.report.curves import RUN_COLUMNS, read_curves
from lit_ertransfer.runs.run import SCRATCH, Run
from lit_ertransfer.runs.spaces import Spaces
from lit_ertransfer.storage.archive import read_archive, write_archive

AGENTS = "agents.safetensors"


def write_agents(folder: Path, agent: Agent, labels: Sequence[Mapping[str, Any]]) -> None:
    """`labels` names each run as `curves.csv` does."""
    hidden_sizes, spaces = agent.settings["hidden_sizes"], agent.spaces
    usual = build_network(agent.runs[:1], "q", spaces, hidden_sizes, spaces.actions)
    content = {
        "runs": labels,
        "tasks": [
            {"env": run.env, "physics": run.physics, "options": run.options} for run in agent.runs
        ],
        "spaces": asdict(spaces),
        "hidden_sizes": hidden_sizes if _layout(agent.q) == _layout(usual) else None,
        **{name: network.state_dict() for name, network in agent.online_networks().items()},
    }
    write_archive(folder / AGENTS, "agents", content)


def _layout(network: Network) -> list[Any]:
    return [repr(network), *(tensor.shape[1:] for tensor in network.state_dict().values())]


class Policy(nn.Module):
    """Call it with an observation, or a batch of them, for the greedy action."""

    def __init__(self, q: Network, spaces: Spaces) -> None:
        super().__init__()
        self.q, self.spaces = q, spaces

    @torch.no_grad()
    def q_values(self, observation: ArrayLike) -> torch.Tensor:
        weight = self.q.head.weight
        dtype = torch.uint8 if self.spaces.is_image else weight.dtype
        tensor = torch.as_tensor(observation).to(weight.device, dtype)
        shape = self.spaces.observation_shape
        if tensor.shape[-len(shape) :] != shape:
            raise UserError(f"This policy has {self.spaces}; got shape {tuple(tensor.shape)}.")
        return self.q(tensor.reshape(1, -1, *shape)).reshape(*tensor.shape[: -len(shape)], -1)

    def forward(self, observation: ArrayLike) -> Any:
        actions = self.q_values(observation).argmax(-1)
        actions += self.spaces.first_action
        return actions.item() if actions.ndim == 0 else actions.cpu().numpy()


def load_policy(
    out: Path | str,
    variant: str = SCRATCH,
    seed: int = 0,
    *,
    like: Agent | None = None,
    **columns: Any,
) -> Policy:
    """One run's trained Q-network, from the folder of a fit or a study.

    Args:
        out: The folder, or its `agents.safetensors`.
        variant: The run's variant.
        seed: The run's seed.
        like: A new agent of your own class, needed only if that has its own kind of network.
        columns: In a study, further columns of `curves.csv` that single out the run, such as
            `env`, `agent` or a varied setting.
    """
    out, wanted = Path(out).expanduser(), {"variant": variant, "seed": seed, **columns}
    paths = (
        [out] if out.is_file() else [*out.glob(AGENTS), *sorted(out.glob(f"batches/*/{AGENTS}"))]
    )
    named = _named_in_curves(out, wanted) if wanted.keys() - set(RUN_COLUMNS) else [wanted]
    found = [
        (content, row)
        for content in (read_archive(path, "agents") for path in paths)
        for row, label in enumerate(content["runs"])
        if any(name.items() <= label.items() for name in named)
    ]
    if len(found) != 1:
        raise UserError(
            f"{out} holds {len(found)} trained runs with {wanted}. "
            "Name exactly one, by the columns of its curves.csv."
        )
    content, row = found[0]
    runs = [Run(content["runs"][row]["env"], seed)]
    spaces = Spaces.from_record(content["spaces"])
    if like is not None:
        like.bind(runs, spaces)
        q = like.q
    elif content["hidden_sizes"] is not None:
        q = build_network(runs, "q", spaces, content["hidden_sizes"], spaces.actions)
    else:
        raise UserError("This agent has its own kind of network. Pass `like=YourAgent(...)`.")
    weights = {name: all_runs[[row]] for name, all_runs in content["q"].items()}
    if not all(tensor.isfinite().all() for tensor in weights.values()):
        raise UserError(f"The run with {wanted} diverged, so it has no policy. Choose another.")
    try:
        q.load_state_dict(weights, assign=True)
    except RuntimeError as error:
        raise UserError(
            "`like` has other layers than the stored agent. Give it the settings of the fit."
        ) from error
    return Policy(q, spaces)


def _named_in_curves(out: Path, wanted: Mapping[str, Any]) -> list[dict[Any, Any]]:
    """The labels of the runs that have these values, which only `curves.csv` holds."""
    rows = read_curves([out.parent if out.is_file() else out])
    for name, value in wanted.items():
        if name not in rows:
            raise unknown_name("column", name, rows.columns)
        column = (
            rows[name] if isinstance(value, str) else pd.to_numeric(rows[name], errors="coerce")
        )
        rows = rows[column == value]
    return rows[RUN_COLUMNS].drop_duplicates().to_dict("records")
