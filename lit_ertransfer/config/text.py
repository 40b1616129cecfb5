"""Reading YAML as people and sweep agents write it."""

from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, YAMLError
from ruamel.yaml.error import MarkedYAMLError

from lit_ertransfer.errors import UserError

LARGEST_FILE = 2**20


def read_value(text: str | bytes) -> Any:
    return _tidy(YAML(typ="safe", pure=True).load(text))


def read_mapping(path: Path) -> dict[str, Any]:
    """The settings in a config or study file."""
    if not path.is_file():
        raise UserError(f"There is no file {path}. Check the path, or run `lit-ertransfer init`.")
    if path.stat().st_size > LARGEST_FILE:
        raise UserError(f"{path} is over the limit of 1 MB for settings. Check the path.")
    try:
        content = read_value(path.read_bytes())
    except YAMLError as error:
        cause = str(error).splitlines()[0]
        if isinstance(error, MarkedYAMLError) and error.problem_mark:
            cause = f"line {error.problem_mark.line + 1}: {error.problem}"
        raise UserError(f"{path} is not valid YAML ({cause}). Correct it.") from error
    if not isinstance(content, dict) or not content:
        raise UserError(f"{path} holds no settings. Write them as `key: value` lines.")
    return content


def _tidy(value: Any) -> Any:
    """`1e5` serves where a whole number is wanted, and a sweep agent spells null as `None`."""
    if isinstance(value, dict):
        return {key: _tidy(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_tidy(item) for item in value]
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
        return int(value)
    return None if value == "None" else value
