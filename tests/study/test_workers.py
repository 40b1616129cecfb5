"""Studies with real worker processes."""

import os
import re
import signal
from pathlib import Path

import psutil
import pytest

pytestmark = pytest.mark.usefixtures("no_figures")


def has_ended(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_two_jobs_give_the_same_curves_and_print_nothing(reference, cli, small):
    result = cli("study", small, "--jobs", 2, "--out", "out")
    assert result.returncode == 0
    assert Path("out/curves.csv").read_bytes() == reference
    assert "chatter" not in result.stdout + result.stderr
    assert "chatter from C" in next(Path("out/batches").glob("000-*/log.txt")).read_text()


@pytest.mark.skipif(os.name != "posix", reason="needs signals")
def test_one_job_stopped_in_every_way_ends_with_the_same_curves(
    reference, study, spawn, small, until, stretches
):
    held = Path("held")
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGKILL):
        Path("hold").touch()
        process = spawn("study", small, "--jobs", 1, "--out", "out", start_new_session=True)
        until(held.exists, process)
        worker = int(held.read_text())
        held.unlink()
        assert "Another process" in study(small).stderr
        # A terminal sends Ctrl-C to the workers too.
        (os.killpg if number == signal.SIGINT else os.kill)(process.pid, number)
        output = "".join(process.communicate(timeout=300))
        assert process.returncode == (-number if number == signal.SIGKILL else 128 + number)
        assert not re.search("Traceback|Warning|chatter", output)
        until(lambda: has_ended(worker))  # noqa: B023

    assert study(small).returncode == 0
    assert Path("out/curves.csv").read_bytes() == reference
    # Only the stretch that kill -9 cut short is trained again.
    done, expected = stretches()
    assert done == sorted([*expected, "target 0.01 2"])


def test_a_dead_worker_is_replaced(cli, write):
    Path("broken").touch()
    cases = [{"model": "study_agents.Dying", "budget": "40 steps"}, {}]
    file = write({"case": cases}, {"transfer.method": "none"})
    result = cli("study", file, "--jobs", 1, "--out", "out")
    assert result.returncode == 1
    assert "batch 000-Dying" in result.stderr and "ended with status 7" in result.stderr
    assert "Dying" in Path("out/missing.csv").read_text()
    assert ",DQN," in Path("out/curves.csv").read_text()
