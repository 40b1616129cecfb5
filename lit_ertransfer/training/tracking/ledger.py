"""Small files in `out` that say what W&B holds already, which W&B cannot say offline."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any

from lit_ertransfer.errors import UserError
from lit_ertransfer.files import write_text


class Ledger(dict[str, Any]):
    """Starts from `blank` where there is no file yet."""

    def __init__(self, out: Path, name: str, **blank: Any) -> None:
        # Not in wandb/, which people delete once it is uploaded.
        self.path = out / ".logged" / f"{name}.json"
        super().__init__(version=1, **blank)
        if self.path.exists():
            stored = {}
            with suppress(ValueError, TypeError):
                stored = dict(json.loads(self.path.read_bytes()))
            if stored.get("version") != self["version"] or _shape(stored) != _shape(self):
                raise UserError(
                    f"{self.path} is damaged or from a newer release. Delete it, "
                    "and W&B will get everything again."
                )
            self.update(stored)

    def save(self) -> None:
        write_text(self.path, json.dumps(self) + "\n")


def _shape(content: dict[str, Any]) -> dict[str, type]:
    return {name: type(value) for name, value in content.items()}
