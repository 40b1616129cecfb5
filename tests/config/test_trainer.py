import inspect
import shlex

import pandas as pd
import pytest
import torch
from lightning import Trainer

from lit_ertransfer.config.trainer import HONOURED
from lit_ertransfer.errors import UserError

LIGHTNINGS = {name: each.default for name, each in inspect.signature(Trainer).parameters.items()}
QUICK = ("--transfer.method", "none", "--seeds", "1", "--out", "out")


@pytest.fixture
def trainers(monkeypatch):
    """The Trainers that have fitted."""
    fitted, fit = [], Trainer.fit

    def recording_fit(self, *arguments, **options):
        fitted.append(self)
        fit(self, *arguments, **options)

    monkeypatch.setattr(Trainer, "fit", recording_fit)
    yield fitted
    torch.use_deterministic_algorithms(False)


def test_every_option_that_is_not_honoured_is_refused(read):
    assert set(HONOURED) < LIGHTNINGS.keys()
    for name in LIGHTNINGS.keys() - set(HONOURED):
        with pytest.raises(UserError, match=f"trainer.{name} cannot be honoured"):
            read(f"--trainer.{name}", 7)


def test_a_block_of_lightnings_defaults_is_accepted(read):
    experiment = read(*(f"--trainer.{name}={value}" for name, value in LIGHTNINGS.items()))
    assert experiment.execution.trainer == {}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("gradient_clip_val 1", "Set model.clip_value"),
        ("accelerator tpu", "cpu"),
        ("devices 2", "One fit uses one device"),
        ("devices [0,1]", "`study`, which spreads"),
        ("devices [99]", "asks for GPU 99"),
        ("devices [1,1]", "each GPU once"),
        ("devices -1", "at least 1"),
        ("devices [0] --trainer.accelerator cpu", "trainer.accelerator is cpu"),
        ("precision 16-mixed", "Use 32, 64 or bf16-mixed"),
        ("max_steps 0", "at least 1"),
        ("max_epochs -2", "at least 1"),
        ("max_time soon", "DD:HH:MM:SS"),
        ("log_every_n_steps 0", "at least 1"),
        ("profiler fast", "Give simple, advanced or null"),
        ("logger CSVLogger", "Set trainer.logger.save_dir"),
        ("callbacks EarlyStoping", "Did you mean 'EarlyStopping'?"),
        ("callbacks lit_ertransfer.DQN", "which is no Callback"),
        ("callbacks TQDMProgressBar", "Remove it from trainer.callbacks"),
        ("callbacks LearningRateMonitor", "cannot be honoured"),
        ("callbacks EarlyStopping --trainer.callbacks.monitr score", "callbacks.monitor'?"),
        ("callbacks EarlyStopping --trainer.callbacks.monitor val_loss", "Choose from: score"),
        ("callbacks '{class_path: EarlyStopping, monitor: score, mode: up}'", "mode"),
    ],
)
def test_a_bad_option_is_refused_before_the_sources_train(refusal, arguments, message):
    assert message in refusal(*shlex.split(f"--trainer.{arguments}"))


def test_callbacks_are_appended_as_in_lightning(read):
    arguments = "+=EarlyStopping .monitor=score +=ModelCheckpoint .init_args.save_top_k=-1"
    experiment = read(*(f"--trainer.callbacks{each}" for each in arguments.split()))
    stopper, saver = experiment.execution.trainer["callbacks"]
    assert stopper["class_path"] == "lightning.pytorch.callbacks.EarlyStopping"
    assert (stopper["init_args"]["monitor"], saver["init_args"]["save_top_k"]) == ("score", -1)
    assert experiment.identity() == read().identity()


def test_the_options_that_watch_and_compute_are_honoured(fit, trainers, tmp_path):
    block = {
        "accelerator": "cpu",
        "devices": 1,
        "precision": 64,
        "deterministic": True,
        "enable_checkpointing": False,
        "enable_progress_bar": False,
        "enable_model_summary": True,
        "max_steps": 45,
        "callbacks": [{"class_path": "ModelCheckpoint", "init_args": {"dirpath": "saved"}}],
        "logger": {"class_path": "CSVLogger", "init_args": {"save_dir": "logs"}},
        "log_every_n_steps": 1,
        "profiler": "simple",
    }
    assert {*block, "max_epochs", "max_time"} == set(HONOURED)
    result = fit(*QUICK, "--trainer", block)

    assert (result.returncode, result.stderr) == (0, "")
    (trainer,) = trainers
    assert trainer.lightning_module.q.head.weight.dtype == torch.float64
    assert torch.are_deterministic_algorithms_enabled()
    assert not (tmp_path / "out" / "checkpoint.ckpt").exists()
    assert "Trainable params" in result.stdout
    assert trainer.global_step == 45
    assert list((tmp_path / "saved").glob("*.ckpt"))
    assert pd.read_csv(next(tmp_path.glob("logs/**/metrics.csv")))["loss"].notna().any()
    assert "Profiler Report" in result.stdout


@pytest.mark.parametrize(
    ("option", "value", "steps"), [("max_epochs", 1, 128), ("max_time", "00:00:00:00", 0)]
)
def test_lightnings_limits_stop_the_runs(
    fit, trainers, monkeypatch, tmp_path, option, value, steps
):
    monkeypatch.setattr("lit_ertransfer.data.loader.EPOCH_STRETCHES", 1)
    result = fit(*QUICK, "--budget", "1000 steps", f"--trainer.{option}", value)
    assert result.returncode == 0
    assert steps <= trainers[0].global_step <= 128
    assert set(pd.read_csv(tmp_path / "out" / "curves.csv")["status"]) == {"stopped"}
