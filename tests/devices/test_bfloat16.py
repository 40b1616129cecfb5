import pandas as pd
import torch

from lit_ertransfer import load_policy
from lit_ertransfer.storage.archive import read_archive

BF16 = ("--trainer.precision", "bf16-mixed", "--transfer.method", "double", "--seeds", 1)


def test_bf16_mixed_multiplies_in_bfloat16_and_keeps_float32(fit, monkeypatch, tmp_path):
    products, bmm = set(), torch.bmm

    def noted(first, second):
        products.add((first.dtype, 2 in (*first.shape[1:], *second.shape[1:])))
        return bmm(first, second)

    monkeypatch.setattr(torch, "bmm", noted)
    monkeypatch.setattr("lit_ertransfer.report.figures.draw_curves", lambda *_: None)
    monkeypatch.setattr("lit_ertransfer.report.figures.render", lambda *_: b"figure")
    arguments = (*BF16, "--evaluation.episodes", 3, "--trainer.accelerator", "cpu", "--out", "out")
    assert fit(*arguments).returncode == 0
    # Only the head has an axis of CartPole's two actions.
    assert products == {(torch.bfloat16, False), (torch.float32, True)}

    before = load_policy("out", "double").q.torso[0].weight
    assert "Going on" in fit(*arguments, "--budget", "90 steps").stdout
    after = load_policy("out", "double").q.torso[0].weight
    assert after.isfinite().all() and 0 < (after - before).abs().max() < 30 * 3e-3
    checkpoint = read_archive(tmp_path / "out" / "checkpoint.ckpt", "checkpoint")
    moments = checkpoint["optimizer_states"][0]["state"][0]
    assert moments["exp_avg"].dtype == checkpoint["state_dict"]["q.torso.0.weight"].dtype
    assert moments["exp_avg"].dtype == torch.float32
    assert set(pd.read_csv("out/curves.csv")["status"]) == {"complete"}
    assert "precision was bf16-mixed" in fit(*arguments, "--trainer.precision", 32).stderr
