"""Small files in `out` that say what W&B holds already, which W&B cannot say offline."""

import json
from pathlib import Path
from typing import Any

from lit_ertransfer.files import write_text
from lit_ertransfer.storage.formats import damaged


class Ledger(dict[str, Any]):
    """Starts from `blank` where there is no file yet."""

    def __init__(self, out: Path, name: str, **blank: Any) -> None:
        # Not in wandb/, which people delete once it is uploaded.
        self.path = out / ".logged" / f"{name}.json"
        super().__init__(version=1, **blank)
        if self.path.exists():
            try:
                stored = dict(json.loads(self.path.read_bytes()))
            except (ValueError, TypeError) as error:
                raise damaged(self.path, error) from error
            if stored.get("version") != self["version"] or _shape(stored) != _shape(self):
                raise damaged(self.path, "it has another version or other fields")
            self.update(stored)

    def save(self) -> None:
        write_text(self.path, json.dumps(self) + "\n")


def _shape(content: dict[str, Any]) -> dict[str, type]:
    return {name: type(value) for name, value in content.items()}
