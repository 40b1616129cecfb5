"""The Slurm executor, against a real Slurm without `sacct` that runs on loopback."""

import json
import os
import shutil
import signal
import socket
import subprocess
import tempfile
import threading
from contextlib import ExitStack
from pathlib import Path

import pytest

from lit_ertransfer.data.stream import STRETCH_STEPS
from lit_ertransfer.study import slurm

CONF = """\
ClusterName=test
SlurmctldHost={host}(127.0.0.1)
SlurmctldPort={ports[0]}
SlurmdPort={ports[1]}
CommunicationParameters=NoInAddrAny,NoCtldInAddrAny
AuthInfo=socket={folder}/munge.sock
SlurmUser=root
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0,sched_interval=1
KillWait=300
GresTypes=gpu
NodeName={host} NodeAddr=127.0.0.1 CPUs=2
PartitionName=main Nodes=ALL Default=YES State=UP
PartitionName=other Nodes=ALL State=UP
PartitionName=closed Nodes=ALL State=DOWN
"""
ON_SLURM = ("--executor", "slurm")


def ask(*command):
    return subprocess.run(command, capture_output=True, text=True).stdout


def queued(columns="%i"):
    return ask("squeue", "--noheader", "--array", f"--format={columns}").splitlines()


def free_ports():
    with socket.create_server(("127.0.0.1", 0)) as a, socket.create_server(("127.0.0.1", 0)) as b:
        return a.getsockname()[1], b.getsockname()[1]


@pytest.fixture(scope="module")
def cluster(until):
    programs = ("munged", "slurmctld", "slurmd", "sbatch")
    if not all(map(shutil.which, programs)) or os.geteuid() != 0:
        reason = "needs root, and the packages slurmctld, slurmd, slurm-client and munge"
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(reason)
    with ExitStack() as stack:
        # A socket's path must be short.
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="slurm")))
        for name in ("state", "spool"):
            (folder / name).mkdir()
        (folder / "munge.key").touch(0o600)
        (folder / "munge.key").write_bytes(os.urandom(1024))
        host = socket.gethostname().partition(".")[0]
        (folder / "slurm.conf").write_text(
            CONF.format(host=host, folder=folder, ports=free_ports())
        )
        stack.enter_context(pytest.MonkeyPatch.context()).setenv(
            "SLURM_CONF", f"{folder}/slurm.conf"
        )

        def start(*command):
            log = stack.enter_context((folder / f"{command[0]}.log").open("w"))
            daemon = stack.enter_context(
                subprocess.Popen(command, stdout=log, stderr=log, cwd=folder)
            )
            stack.callback(daemon.terminate)
            return daemon

        files = {"key-file": "key", "socket": "sock", "pid-file": "pid", "seed-file": "seed"}
        options = [f"--{option}={folder}/munge.{suffix}" for option, suffix in files.items()]
        until((folder / "munge.sock").exists, start("munged", "-F", "--force", *options))
        start("slurmctld", "-D")
        until(lambda: "idle" in ask("sinfo", "--noheader"), start("slurmd", "-D"))
        yield
        ask("scancel", "--me", "--full", "--signal=KILL")
        ask("scancel", "--me")
        until(lambda: not queued())


def with_slurm(file, **settings):
    file.write_text(json.dumps(json.loads(file.read_text()) | {"slurm": settings}))
    return file


def test_slurm_gives_the_same_curves_and_trains_nothing_twice_when_the_study_is_killed(
    cluster, reference, study, spawn, small, until, stretches, meanwhile
):
    settings = {"partition": "other", "time": "1:30:00", "setup": ["echo set up"]}
    with_slurm(small, **settings, additional_parameters={"nice": 7})
    arguments = (small, *ON_SLURM, "--jobs", 1, "--out", "my résults")
    Path("hold").touch()
    process = spawn("study", *arguments)
    until(lambda: len(queued()) == 3, process)
    targets = queued("%i %P %l %y %E")
    targets = [line.split() for line in targets if "afterany" in line]
    assert [line[1:4] for line in targets] == [["other", "1:30:00", "7"]] * 2
    assert "ArrayTaskThrottle=1" in ask("scontrol", "show", "job", targets[0][0])

    until(Path("held").exists, process)
    process.kill()
    process.wait()
    # The jobs outlive the study, and its next start waits for them.
    waiting, wait = threading.Event(), slurm._Queue.wait
    meanwhile(waiting.is_set, lambda: os.kill(int(Path("held").read_text()), signal.SIGUSR1))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(slurm._Queue, "wait", lambda *given: (waiting.set(), wait(*given)))
        result = study(*arguments)
    assert result.returncode == 0, result.stderr
    assert "of an earlier start" in result.stdout and "Submitted" not in result.stdout
    assert Path("my résults/curves.csv").read_bytes() == reference
    done, expected = stretches()
    assert done == expected
    assert "set up" in next(Path("my résults/slurm").glob("*_log.out")).read_text()


def test_a_cancelled_job_saves_and_is_named_and_a_failed_one_gives_its_cause(
    cluster, study, write, meanwhile
):
    cases = [{"model": "study_agents.Traced"}, {"model": "study_agents.Broken"}]
    file = write(
        {"case": cases}, {"transfer.method": "none", "budget": f"{STRETCH_STEPS + 1} steps"}
    )
    Path("hold").touch()
    Path("broken").touch()
    meanwhile(Path("held").exists, lambda: ask("scancel", *[i for i in queued() if i[-2:] == "_0"]))
    result = study(file, *ON_SLURM)
    assert result.returncode == 1
    cancelled, failed = result.stderr.splitlines()[-2:]
    assert "000-Traced" in cancelled and "ended as CANCELLED" in cancelled
    assert "001-Broken" in failed and "ZeroDivisionError" in failed

    Path("broken").unlink()
    assert study(file).returncode == 0
    assert Path("trace.txt").read_text().split()[2::3] == ["0", "1"]


def test_jobs_that_never_start_do_not_hang_the_study(cluster, study, small, meanwhile):
    meanwhile(lambda: len(queued()) == 3, lambda: ask("scancel", "--me"))
    result = study(with_slurm(small, partition="closed"), *ON_SLURM)
    assert result.returncode == 1
    assert result.stderr.count("failed: Slurm job") == 3


def test_stopping_the_study_cancels_its_jobs(cluster, study, small, meanwhile, monkeypatch):
    monkeypatch.setattr(slurm, "LONGEST_ARRAY", 1)
    warned = threading.Event()
    monkeypatch.setattr(slurm.log, "warning", lambda *a: "PartitionDown" in a and warned.set())
    dependencies = []

    def stop():
        dependencies.extend(queued("%E"))
        os.kill(os.getpid(), signal.SIGTERM)

    meanwhile(warned.is_set, stop)
    result = study(with_slurm(small, partition="closed"), *ON_SLURM)
    assert (result.returncode, queued()) == (128 + signal.SIGTERM, [])
    assert len({text for text in dependencies if "afterany" in text}) == 2


@pytest.mark.parametrize(
    ("settings", "words"),
    [({"partition": "absent"}, "invalid partition"), ({"gpus_per_node": 1}, "node configuration")],
)
def test_what_slurm_refuses_gets_one_message(cluster, study, small, settings, words):
    result = study(with_slurm(small, **settings), *ON_SLURM)
    assert (result.returncode, queued()) == (2, [])
    assert "Slurm refused" in result.stderr.splitlines()[-1]
    assert words in result.stderr.splitlines()[-1]


def test_a_controller_that_does_not_answer_is_waited_for_but_not_for_ever(monkeypatch):
    answers = iter(
        [(1, ""), (0, "4_0|RUNNING|None"), (1, ""), (0, "4_0|TIMEOUT|TimeLimit"), (0, "")]
    )

    def squeue(command, **_):
        return subprocess.CompletedProcess(command, *next(answers, (1, "")), stderr="no contact")

    monkeypatch.setattr(slurm.subprocess, "run", squeue)
    monkeypatch.setattr(slurm.time, "sleep", lambda seconds: None)
    queue = slurm._Queue("name")
    queue.wait(lambda: None)
    assert (queue.refresh(), queue.last_seen) == (set(), {"4_0": "TIMEOUT"})
    monkeypatch.setattr(slurm, "SECONDS_WITHOUT_ANSWER", 0)
    with pytest.raises(slurm.UserError, match="no contact"):
        queue.wait(lambda: None)


def test_without_submitit_or_sbatch_there_is_one_message(cli, small, monkeypatch):
    monkeypatch.setenv("PATH", "")
    result = cli("study", small, *ON_SLURM)
    assert (result.returncode, result.stderr.count("\n")) == (2, 1)
    assert "no `sbatch`" in result.stderr
    monkeypatch.setattr(slurm, "find_spec", lambda name: None)
    assert "pip install submitit" in cli("study", small, *ON_SLURM).stderr
    assert not Path("runs").exists()
