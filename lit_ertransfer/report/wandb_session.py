"""The `wandb` library, set up to print nothing, ask nothing and keep its files in one folder."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from lit_ertransfer.errors import UserError

NO_LOGIN = "you are not logged in"


@contextmanager
def wandb_session(folder: Path, mode: str | None) -> Iterator[Any]:
    """Yield W&B's settings. With no `mode`, that comes from its variables and settings files."""
    import wandb  # slow, so not at the top

    wanted: dict[str, Any] = {"mode": mode} if mode else {}
    files = folder.absolute() / "wandb"
    # W&B's helper process reads these from the environment alone.
    defaults = {
        "WANDB_DIR": str(files),
        "WANDB_CACHE_DIR": str(files / "cache"),
        "WANDB_DATA_DIR": str(files / "data"),
        # W&B's own limits are 90 s and for ever.
        "WANDB_INIT_TIMEOUT": "10",
        "WANDB_FINISH_TIMEOUT": "30",
    }
    with _environment({**defaults, **os.environ, "WANDB_ERROR_REPORTING": "false"}):
        try:
            try:
                settings = wandb.setup(wandb.Settings(silent=True, **wanted)).settings
            except (ValueError, wandb.errors.UsageError) as error:
                raise UserError(
                    f"W&B refuses one of its settings ({cause_of(error)}). "
                    "Correct your WANDB_ variables."
                ) from error
            yield settings
        finally:
            # This ends our process too if the helper process has died.
            with suppress(Exception, SystemExit):
                wandb.teardown()


def login_problem() -> str | None:
    """Why the session cannot go online, judged without the network."""
    import wandb

    try:
        return None if wandb.login(verify=False, prompt=False) else NO_LOGIN
    except wandb.Error as error:
        return cause_of(error)


def cause_of(error: BaseException) -> str:
    """W&B's messages can be pages long."""
    return " ".join(str(error).split())[:200].rstrip(".") or type(error).__name__


@contextmanager
def _environment(variables: dict[str, str]) -> Iterator[None]:
    before = dict(os.environ)
    changed = [name for name, value in variables.items() if before.get(name) != value]
    os.environ.update({name: variables[name] for name in changed})
    try:
        yield
    finally:
        for name in changed:
            del os.environ[name]
        os.environ.update({name: before[name] for name in changed if name in before})
