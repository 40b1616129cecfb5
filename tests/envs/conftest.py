from pathlib import Path

import pytest


@pytest.fixture
def user_envs(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parent)
    return __import__("user_envs")
