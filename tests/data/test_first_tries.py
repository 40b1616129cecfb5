"""What a newcomer to the Python interface is likely to try."""

import numpy as np
import pytest
import torch
from lightning import Trainer

from lit_ertransfer import DQN, Evaluate, make_env
from lit_ertransfer.errors import UserError
from tests.data.fitting import QUIET, AtStart, cartpole, fit


def test_a_fit_takes_one_thread_and_gives_the_others_back():
    during = []
    torch.set_num_threads(2)
    try:
        fit(DQN(), cartpole("1 steps"), AtStart(lambda *_: during.append(torch.get_num_threads())))
        assert (during, torch.get_num_threads()) == ([1], 2)
    finally:
        torch.set_num_threads(1)


def test_a_reused_evaluation_holds_only_its_last_fit():
    evaluate = Evaluate("2 steps", episodes=1)
    for seeds in (3, 1):
        fit(DQN(), cartpole("2 steps", seeds=seeds), evaluate)
    assert evaluate.curves()[["run", "step"]].values.tolist() == [[0, 0], [0, 2]]


def test_an_agent_without_runs_says_where_they_come_from(tmp_path):
    with pytest.raises(UserError, match="datamodule="):
        Trainer(**QUIET, enable_checkpointing=False).fit(DQN())
    fit(DQN(), cartpole("1 steps")).save_checkpoint(tmp_path / "last.ckpt")
    with pytest.raises(UserError, match="load_policy"):
        DQN.load_from_checkpoint(tmp_path / "last.ckpt")


def test_a_name_makes_an_env_and_an_array_makes_seeds():
    assert make_env("Acrobot-v1").reset()["observation"].shape == (1, 6)
    assert [run.seed for run in cartpole("1 steps", seeds=np.arange(3, 5)).runs] == [3, 4]
