"""Fetching the complete curves that are stored with W&B runs. Their history is only a sample."""

import re
from dataclasses import dataclass, field
from pathlib import Path

from lit_ertransfer.errors import UserError
from lit_ertransfer.hashing import digest
from lit_ertransfer.report.escaping import file_stem
from lit_ertransfer.report.wandb_session import cause_of, login_problem, wandb_session

_PLACE = re.compile(r"([^/]+)/([^/]+)(?:/(?:sweeps/)?([^/]+))?/?")


@dataclass
class Download:
    files: list[Path] = field(default_factory=list)
    runs_without_curves: list[str] = field(default_factory=list)


def download_curves(place: str, out: Path) -> Download:
    """Fetch each run's curves.csv into `out`. `place` is ENTITY/PROJECT or ENTITY/PROJECT/SWEEP."""
    import wandb

    if not (match := _PLACE.fullmatch(place)):
        raise UserError(f"--wandb is {place!r}. Give ENTITY/PROJECT or ENTITY/PROJECT/SWEEP.")
    entity, project, sweep = match.groups()
    download = Download()
    with wandb_session(out, "online"):
        if problem := login_problem():
            raise UserError(f"Cannot read from W&B, as {problem}. Run `wandb login`.")
        try:
            api = wandb.Api({"entity": entity})
            for run in api.runs(f"{entity}/{project}", {"sweep": sweep} if sweep else None):
                # Asked for a file that it lacks, the server lists an empty one.
                if stored := [file for file in run.files(["curves.csv"]) if file.size]:
                    folder = out / "downloads" / f"{file_stem(run.id)}-{digest(run.id, 4)}"
                    stored[0].download(str(folder), replace=True).close()
                    download.files.append(folder / "curves.csv")
                else:
                    download.runs_without_curves.append(f"{run.name!a} ({run.id}, {run.state})")
        except Exception as error:  # the client's errors have no common base
            raise UserError(
                f"Cannot read {place} from W&B ({cause_of(error)}). "
                "Check the name, your login and the connection."
            ) from error
    if not download.files:
        raise UserError(
            f"{place} has {len(download.runs_without_curves)} runs, and none with a curves.csv. "
            "Check the name, let a fit finish, or upload offline runs with `wandb sync`."
        )
    return download
