import json
import shutil
from pathlib import Path

import pytest

from lit_ertransfer import versions

RELEASES = sorted((Path(__file__).parent / "fixtures").glob("*/"))


@pytest.fixture(params=RELEASES, ids=lambda folder: folder.name)
def release(request, monkeypatch):
    """With that release's learning version, so that its formats are tested whatever ours is."""
    record = json.loads((request.param / "fit" / "experiment.json").read_text())
    monkeypatch.setattr(versions, "LEARNING_VERSION", record["identity"]["learning_version"])
    return request.param


@pytest.fixture
def stored(release, tmp_path):
    return shutil.copytree(release, tmp_path, dirs_exist_ok=True)
