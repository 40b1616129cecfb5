import re
import signal
import sys
from pathlib import Path

import pytest

from lit_ertransfer.cli import main

BRIEF = [
    *("--model", "DQN", "--seeds", "1", "--transfer.method", "none", "--compile", "false"),
    *("--budget", "10 steps", "--evaluation.every", "10 steps", "--evaluation.episodes", "1"),
    *("--data.buffer_size", "100", "--data.batch_size", "4"),
]


@pytest.fixture(scope="session")
def result(tmp_path_factory):
    """A fit whose buffers have wrapped around, with its family of sources."""
    folder = tmp_path_factory.mktemp("result")
    handlers = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}
    arguments = [
        *("--model", "DQV", "--seeds", "2", "--transfer.method", "buffer", "--budget", "120 steps"),
        *("--data.env", "CartPole-v0", "--data.physics", "{length: 0.7}", "--data.time_limit", 11),
        *("--source.env", "CartPole-mod", "--source.budget", "20 steps", "--source.time_limit", 12),
        *("--source.cache", folder / "sources", "--out", folder / "fit"),
        *("--evaluation.every", "120 steps"),
    ]
    assert main(["fit", *BRIEF, *map(str, arguments)]) == 0
    for number, handler in handlers.items():
        signal.signal(number, handler)
    return folder / "fit"


@pytest.fixture(scope="session")
def family(result):
    (folder,) = (result.parent / "sources").glob("CartPole-mod-*")
    return folder


@pytest.fixture
def refusal(cli):
    def run(*arguments):
        done = cli(*arguments)
        assert done.returncode == 2, done.stdout
        return done.stderr

    return run


@pytest.fixture
def brief_fit(ok):
    return lambda *arguments: ok("fit", *BRIEF, "--out", "out", *arguments)


@pytest.fixture
def own_module(cli, monkeypatch):
    """Writes `mine.py`, which leaves the file `imported` behind when it is imported."""
    monkeypatch.syspath_prepend(Path.cwd())

    def write(code=""):
        Path("mine.py").write_text(f"open('imported', 'w').close()\n{code}")

    yield write
    sys.modules.pop("mine", None)


@pytest.fixture(scope="session")
def example(root):
    """The block of Python in docs/exchange.md that has these words."""
    page = (root / "docs" / "exchange.md").read_text(encoding="utf-8")
    blocks = re.findall(r"```python\n(.*?)```", page, re.S)
    return lambda words: next(block for block in blocks if words in block)
