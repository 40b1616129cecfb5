"""Stable names for settings."""

import json
from hashlib import sha256
from typing import Any


def digest(description: Any, length: int = 12) -> str:
    """A hash of plain data that does not depend on the order of its keys."""
    return sha256(json.dumps(description, sort_keys=True).encode()).hexdigest()[:length]
