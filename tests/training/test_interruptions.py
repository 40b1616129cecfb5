"""However a fit is cut short, the same command ends in the same results."""

import errno
import os
import shutil
import signal
from pathlib import Path

import pandas as pd
import pytest

from lit_ertransfer.data import loader
from lit_ertransfer.storage.archive import read_archive
from lit_ertransfer.training import checkpointing, evaluation, sources, targets


def send_at(number, phase, step):
    def on_stretch(trainer, role):
        if role == phase and trainer.global_step >= step:
            signal.raise_signal(number)

    return on_stretch


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_saves_and_exits_non_zero_in_every_phase(empty, undisturbed, number, monkeypatch):
    rarely = ("--checkpoint_seconds", 1000)
    stopped = {"status": 128 + number}

    def signal_before(module, name):
        with monkeypatch.context() as patch:
            patch.setattr(module, name, lambda *_: signal.raise_signal(number))
            return empty.fit(*rarely, **stopped)

    results = [
        empty.fit(*rarely, **stopped, on_stretch=send_at(number, "source", 128)),
        signal_before(sources, "fill"),
        empty.fit(*rarely, **stopped, on_stretch=send_at(number, "target", 128)),
        signal_before(targets, "write_curves"),
        empty.fit(*rarely),
    ]
    assert "The same command goes on" in results[0].stderr
    assert results[0].stretches["source"] == results[2].stretches["target"] == 2
    for role, needed in undisturbed.result.stretches.items():
        assert sum(result.stretches[role] for result in results) == needed
    assert sum("Transfer (" in result.stdout for result in results) == 1
    empty.assert_same_results(undisturbed)
    assert not empty.leftovers()


class Killed(BaseException):
    pass


def fail_at_each_write(monkeypatch, fail):
    """Calls `fail` once for each file before it takes its place; a checkpoint's second time."""
    replace, failed = Path.replace, []

    def failing_replace(draft, path):
        name = "/".join(path.parts[-2:])
        if name not in failed and (path.exists() or path.suffix != ".ckpt"):
            failed.append(name)
            fail()
        return replace(draft, path)

    monkeypatch.setattr(Path, "replace", failing_replace)
    return failed


def test_a_kill_at_any_write_loses_nothing(empty, undisturbed, tmp_path, monkeypatch):
    """A copy of the folder, taken during the write, is what `kill -9` would leave."""
    folders = [empty]

    def kill():
        folders.append(folders[-1].copy_to(tmp_path / f"after-{len(folders)}"))
        assert list(folders[-1].path.rglob(".draft-*"))
        raise Killed

    failed = fail_at_each_write(monkeypatch, kill)
    for _ in range(40):
        try:
            folders[-1].fit()
            break
        except Killed:
            pass
    written = {"/".join(path.parts[-2:]) for path in undisturbed.files()}
    assert {name for name in written if not name.endswith((".lock", "small.yaml"))} < set(failed)
    folders[-1].assert_same_results(undisturbed)
    assert not folders[-1].leftovers()


def test_a_full_disk_is_named_and_loses_nothing(empty, undisturbed, monkeypatch):
    fsync, room = os.fsync, []

    def fsync_while_there_is_room(descriptor):
        if not room:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        room.pop()
        fsync(descriptor)

    monkeypatch.setattr(os, "fsync", fsync_while_there_is_room)
    messages = []
    for files in (3, 6, 6, 5, 5, 6, 7):
        room[:] = range(files)
        result = empty.fit(status=None)
        if result.status == 0:
            break
        messages.append(result.stderr.splitlines()[-1])
        assert os.strerror(errno.ENOSPC) in messages[-1] and "Traceback" not in result.stderr
        assert not list(empty.path.rglob(".draft-*"))
    for name in ("training-", "seed-", "checkpoint.ckpt"):
        assert any(name in message for message in messages), messages
    room[:] = range(100)
    empty.fit()
    empty.assert_same_results(undisturbed)


def test_a_resumed_fit_needs_no_source(cached, undisturbed):
    cached.fit(status=143, on_stretch=send_at(signal.SIGTERM, "target", 128))
    checkpoint = read_archive(cached.out / "checkpoint.ckpt", "checkpoint")
    assert checkpoint["callbacks"]["Evaluate"]["queue"], "evaluations should be waiting"
    shutil.rmtree(cached.path / "runs")
    assert cached.fit().stretches["source"] == 0
    cached.assert_same_results(undisturbed)


def test_sources_given_up_leave_no_checkpoint_once_others_made_them(empty):
    empty.fit(status=130, on_stretch=send_at(signal.SIGINT, "source", 0))
    assert empty.leftovers()
    empty.fit("--seeds", 3, "--budget", "1 episodes", "--out", "other")
    assert not empty.leftovers()


SCRATCH = ("--transfer.method", "none", "--evaluation.every", "64 steps")
STOPPER = (
    "[{class_path: lightning.pytorch.callbacks.EarlyStopping,"
    " init_args: {monitor: score, mode: max, min_delta: 1000, patience: %d}}]"
)


def test_early_stopping_ends_at_the_same_step_after_any_resume(empty, monkeypatch):
    for module in (loader, evaluation):
        monkeypatch.setattr(module, "EPOCH_STRETCHES", 2)
    arguments = (*SCRATCH, "--budget", "2000 steps", "--trainer.callbacks", STOPPER % 2)
    assert empty.fit(*arguments, "--out", "whole").stretches["target"] == 6

    always = send_at(signal.SIGINT, "target", 0)
    attempts = [empty.fit(*arguments, status=None, on_stretch=always) for _ in range(5)]
    assert sum(attempt.stretches["target"] for attempt in attempts) == 6
    assert attempts[-1].status == 0 and "EarlyStopping ended this fit" in attempts[-1].stdout
    empty.assert_same_results(empty, others_out="whole")
    assert set(pd.read_csv(empty.out / "curves.csv")["status"]) == {"stopped"}

    with_less_patience = (*arguments[:-1], STOPPER % 1)
    assert empty.fit(*with_less_patience).stretches["target"] == 4


def test_without_checkpoints_a_signal_still_stops_the_fit(cached, undisturbed):
    arguments = ("--trainer.enable_checkpointing", "false")
    cached.fit(*arguments, status=130, on_stretch=send_at(signal.SIGINT, "target", 0))
    assert cached.fit(*arguments).stretches == {**undisturbed.result.stretches, "source": 0}
    assert not list(cached.path.rglob("*.ckpt"))
    assert "cannot become" in cached.fit("--budget", "8 episodes", status=2).stderr


@pytest.mark.parametrize(
    ("seconds", "save_takes", "saves_at"),
    [(250, 0.1, [300, 600.1, 800.2]), (0, 4, [100, 404, 708, 812])],
)
def test_saves_follow_the_clock_and_wait_for_their_own_cost(
    empty, monkeypatch, seconds, save_takes, saves_at
):
    """A stretch takes 100 s here. After a save of 4 s, 240 s must pass: 1.6% at most."""
    now, saves = [0.0], []

    def pass_time(trainer, role):
        trainer.save_checkpoint = save
        now[0] += 100

    def save(*_, **__):
        saves.append(now[0])
        now[0] += save_takes

    monkeypatch.setattr(checkpointing, "monotonic", lambda: now[0])
    arguments = ("--budget", "1024 steps", "--model.steps_per_update", 1000, "--seeds", 1)
    empty.fit(
        *SCRATCH, *arguments, "--checkpoint_seconds", seconds, on_stretch=pass_time, thrifty=True
    )
    assert saves == pytest.approx(saves_at)
    assert 1 / checkpointing._WAIT_PER_SAVE < 0.02
