"""The trained agents of a batch, and finding one in a result or among sources."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
from torch import Tensor

from lit_ertransfer.agents.base import Agent
from lit_ertransfer.errors import UserError, unknown_name
from lit_ertransfer.networks.architecture import build_network
from lit_ertransfer.networks.layers import Network
from lit_ertransfer.report.curves import RUN_COLUMNS, read_curves
from lit_ertransfer.runs.run import SCRATCH, Run
from lit_ertransfer.runs.spaces import Spaces
from lit_ertransfer.storage.archive import read_archive, write_archive
from lit_ertransfer.storage.policy import Policy
from lit_ertransfer.storage.sources import MANIFEST, Source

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
        "elapsed": agent.clock.elapsed.tolist(),
        "spaces": asdict(spaces),
        "hidden_sizes": hidden_sizes if _layout(agent.q) == _layout(usual) else None,
        **{name: network.state_dict() for name, network in agent.online_networks().items()},
    }
    write_archive(folder / AGENTS, "agents", content)


def _layout(network: Network) -> list[Any]:
    return [repr(network), *(tensor.shape[1:] for tensor in network.state_dict().values())]


@dataclass(frozen=True)
class StoredAgent:
    """One run of a result, or one source.

    Args:
        folder: That of its fit, its batch or itself.
        row: Its place on the run axis of that folder's files.
        label: Its columns in `curves.csv`. A source has `env`, `agent`, `seed` and `setup`.
        task: Its `env`, `physics` and `options`, which may name modules: do not trust them.
        hidden_sizes: None if it may have its own kind of network.
        weights: Reads its Q-network, with a run axis of length 1.
        elapsed: The steps and episodes that a run had trained for.
        is_renamed: Whether its file is a renamed copy, so that those beside it are not its own.
    """

    folder: Path
    row: int
    label: Mapping[str, Any]
    task: Mapping[str, Any]
    spaces: Spaces
    hidden_sizes: Sequence[int] | None
    weights: Callable[[], dict[str, Tensor]]
    elapsed: Sequence[int] = ()
    is_renamed: bool = False

    def has_diverged(self) -> bool:
        return not all(tensor.isfinite().all() for tensor in self.weights().values())

    def policy(self, like: Agent | None = None) -> Policy:
        runs = [Run(self.label["env"], self.label["seed"])]
        if like is not None:
            like.bind(runs, self.spaces)
            q = like.q
        elif self.hidden_sizes is not None:
            q = build_network(runs, "q", self.spaces, self.hidden_sizes, self.spaces.actions)
        else:
            raise UserError(
                "This agent may have its own kind of network. Pass `like=YourAgent(...)`."
            )
        if self.has_diverged():
            named = {name: self.label[name] for name in ("variant", "seed") if name in self.label}
            raise UserError(f"The run with {named} diverged, so it has no policy. Choose another.")
        try:
            q.load_state_dict(self.weights(), assign=True)
        except RuntimeError as error:
            raise UserError(
                "The agent given has other layers than the stored one. "
                "Give it the settings of the fit."
            ) from error
        return Policy(q, self.spaces)


def load_policy(
    out: Path | str,
    variant: str | None = None,
    seed: int | None = None,
    *,
    like: Agent | None = None,
    **columns: Any,
) -> Policy:
    """One run's trained Q-network, from the folder of a fit, a study or a source.

    Args:
        out: The folder, or an `agents.safetensors`.
        variant: The run's variant. The default is scratch. A source has none.
        seed: The run's seed. The default is 0, or that of a single source.
        like: A new agent of your own class, needed for its own kind of network and for a source.
        columns: In a study, further columns of `curves.csv` that single out the run, such as
            `env`, `agent` or a varied setting.
    """
    out = Path(out).expanduser()
    wanted: dict[str, Any] = {} if sources_in(out) else {"variant": SCRATCH}
    wanted |= {} if (out / MANIFEST).is_file() else {"seed": 0}
    given = {"variant": variant, "seed": seed, **columns}
    wanted |= {name: value for name, value in given.items() if value is not None}
    found = find_agents(out, wanted)
    if len(found) != 1:
        raise UserError(
            f"{out} holds {len(found)} trained runs with {wanted}. "
            "Name exactly one, by its seed and the columns of its curves.csv."
        )
    return found[0].policy(like)


def sources_in(path: Path) -> list[Source]:
    """The source at `path`, or those of its seeds in order."""
    if (path / MANIFEST).is_file():
        return [Source(path)]
    folders = [manifest.parent for manifest in path.glob(f"seed-*/{MANIFEST}")]
    return [Source(each) for each in sorted(folders, key=lambda f: (len(f.name), f.name))]


def find_agents(path: Path, wanted: Mapping[str, Any]) -> list[StoredAgent]:
    """The agents under `path` that have these values in their labels or in `curves.csv`."""
    named = [wanted]
    if sources := sources_in(path):
        agents = list(map(_of_source, sources))
        for name in wanted.keys() - agents[0].label.keys():
            raise UserError(f"{path} holds sources, which have no {name}. Choose one by its seed.")
    else:
        agents = [agent for file in _agent_files(path) for agent in _of_batch(file)]
        # A study keeps the runs of its earlier seeds and budgets. Its curves say which are meant.
        is_gathered = (path / "batches").is_dir() and (path / "curves.csv").is_file()
        if is_gathered or wanted.keys() - set(RUN_COLUMNS):
            named = _named_in_curves(path, wanted)
    columns = sorted({name for each in named for name in each})
    keys = {tuple(str(each[name]) for name in columns) for each in named}
    return [agent for agent in agents if tuple(str(agent.label[c]) for c in columns) in keys]


def _agent_files(path: Path) -> list[Path]:
    if path.is_file() and path.suffix == ".safetensors":
        return [path]
    if files := [*path.glob(AGENTS), *sorted(path.glob(f"batches/*/{AGENTS}"))]:
        return files
    problem = "holds no trained agent" if path.exists() else "does not exist"
    raise UserError(f"{path} {problem}. Give the folder of a finished fit, a study or a source.")


def _of_batch(file: Path) -> Iterator[StoredAgent]:
    """Weights are read again when wanted, so that those of a study are never all in memory."""
    content = read_archive(file, "agents")
    spaces, hidden_sizes = Spaces.from_record(content["spaces"]), content["hidden_sizes"]
    for row, (label, task) in enumerate(zip(content["runs"], content["tasks"], strict=True)):
        weights = partial(_run_weights, file, row)
        elapsed, is_renamed = content["elapsed"][row], file.name != AGENTS
        yield StoredAgent(
            file.parent, row, label, task, spaces, hidden_sizes, weights, elapsed, is_renamed
        )


def _run_weights(file: Path, row: int) -> dict[str, Tensor]:
    return {name: all_runs[[row]] for name, all_runs in read_archive(file, "agents")["q"].items()}


def _of_source(source: Source) -> StoredAgent:
    manifest = source.manifest
    if (agent := manifest["agent"]) is None:
        raise UserError(f"{source.folder} holds transitions and no agent. Give a trained source.")
    module, _, name = agent["class_path"].rpartition(".")
    label = {"env": manifest["env"], "agent": name, "seed": manifest["seed"]}
    # Weights alone do not show what a user's class does between its layers.
    hidden_sizes = agent["init_args"]["hidden_sizes"] if module == "lit_ertransfer" else None

    def weights() -> dict[str, Tensor]:
        named = source.weights().items()
        return {key.removeprefix("q."): one[None] for key, one in named if key.startswith("q.")}

    task = {key: manifest[key] for key in ("env", "physics", "options")}
    label["setup"] = manifest["recipe"]
    return StoredAgent(source.folder, 0, label, task, source.spaces, hidden_sizes, weights)


def _named_in_curves(out: Path, wanted: Mapping[str, Any]) -> list[Mapping[Any, Any]]:
    """The labels of the runs that have these values, which only `curves.csv` holds."""
    rows = read_curves([out.parent if out.is_file() else out])
    for name, value in wanted.items():
        if name not in rows:
            raise unknown_name("column", name, rows.columns)
        numbers = pd.to_numeric(rows[name], errors="coerce")
        is_that_number = numbers == pd.to_numeric(str(value), errors="coerce")
        rows = rows[(rows[name].astype(str) == str(value)) | is_that_number]
    return list(rows[RUN_COLUMNS].drop_duplicates().to_dict("records"))
