"""JSON files with a format version and a checksum."""

import json
from pathlib import Path
from typing import Any

from lit_ertransfer.files import write_text
from lit_ertransfer.hashing import digest
from lit_ertransfer.storage.formats import check_stamp, damaged, stamp


def write_record(path: Path, kind: str, content: dict[str, Any]) -> None:
    record = {**stamp(kind), **content}
    record["checksum"] = digest({key: record[key] for key in record.keys() - {"checksum"}}, 64)
    write_text(path, json.dumps(record, indent=2) + "\n")


def read_record(path: Path, kind: str) -> dict[str, Any]:
    try:
        record = dict(json.loads(path.read_bytes()))
    except (ValueError, TypeError, RecursionError) as error:
        raise damaged(path, kind, error) from error
    check_stamp(record, kind, path)
    content = {key: value for key, value in record.items() if key != "checksum"}
    if digest(content, 64) != record.get("checksum"):
        raise damaged(path, kind, "its checksum does not match")
    return record
