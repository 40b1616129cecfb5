import sys

import pytest

from lit_ertransfer.config.experiment import resolve
from lit_ertransfer.config.parser import ExperimentCLI


@pytest.fixture(scope="session")
def parser():
    return ExperimentCLI()


@pytest.fixture(scope="session")
def shipped(root):
    return root / "conf" / "dqn_cartpole_buffer.yaml"


@pytest.fixture(scope="session")
def read(parser, shipped):
    """The checked experiment for a config file and options."""

    def run(*arguments, config=shipped):
        return resolve(parser.read(["--config", str(config), *map(str, arguments)]))

    return run


@pytest.fixture
def refusal(cli, shipped, tmp_path):
    """`fit`'s message, which must be all that it prints or leaves behind."""

    def run(*arguments, config=shipped):
        before = set(tmp_path.rglob("*.*")) | set(tmp_path.iterdir())
        result = cli("fit", *(["--config", config] if config else []), *arguments)
        assert (result.returncode, result.stdout) == (2, "")
        assert result.stderr.startswith("Error: ")
        assert result.stderr.count("\n") == 1
        assert len(result.stderr.replace(str(tmp_path), "")) < 400
        assert set(tmp_path.rglob("*.*")) | set(tmp_path.iterdir()) == before
        return result.stderr

    return run


@pytest.fixture
def write(tmp_path):
    def run(content, name="given.yaml"):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return run


@pytest.fixture
def module(tmp_path, monkeypatch, request):
    """Writes a user's module into the current folder, and returns its unique name."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path])
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    name = f"own_{abs(hash(request.node.nodeid))}"

    def run(code):
        (tmp_path / f"{name}.py").write_text(code, encoding="utf-8")
        return name

    return run
