"""Files that an earlier build wrote still open, and files that are not as written are refused."""

import json
import pickle
import sys
from pathlib import Path

import pandas as pd
import pytest
import torch
from safetensors import safe_open
from safetensors.torch import load_file, save_file

from lit_ertransfer import load_policy
from lit_ertransfer.errors import UserError
from lit_ertransfer.storage.archive import read_archive, write_archive
from lit_ertransfer.storage.formats import VERSIONS, check_stamp, stamp
from lit_ertransfer.storage.records import read_record, write_record
from lit_ertransfer.storage.sources import Dataset, Source
from lit_ertransfer.training.folders import earlier_record

# Each kind's file, and how the product opens it.
KINDS = {
    "agents": ("fit/agents.safetensors", load_policy),
    "batch": ("study/batches/*/finished.json", lambda path: read_record(path, "batch")),
    "checkpoint": ("fit/checkpoint.ckpt", lambda path: read_archive(path, "checkpoint")),
    "dataset": (
        "source/greedy-8.safetensors",
        lambda path: Source(path.parent).check_dataset(Dataset("greedy", 8)),
    ),
    "experiment": ("fit/experiment.json", lambda path: earlier_record(path.parent, "experiment")),
    "source": ("source/manifest.json", lambda path: Source(path.parent)),
    "study": ("study/study.json", lambda path: earlier_record(path.parent, "study")),
    "weights": ("source/weights.safetensors", lambda path: Source(path.parent).weights()),
}
RESUME = ("fit", "--config", "fit/config.yaml", "--out", "fit", "--budget", "30 steps")


def test_every_format_has_a_fixture_and_a_section_in_the_docs(root, release):
    manual = (root / "docs" / "formats.md").read_text()
    assert release.is_dir() and KINDS.keys() == VERSIONS.keys()
    assert all(f"`lit_ertransfer/{kind}`" in manual for kind in VERSIONS)


def test_the_stored_agents_are_those_of_the_checkpoint(release):
    weights = load_file(release / "fit" / "checkpoint.ckpt")
    names = ("torso.0.weight", "torso.0.bias", "head.weight", "head.bias")
    first, bias, head, head_bias = (weights[f"state_dict/q.{name}"][1] for name in names)
    observations = torch.linspace(-1, 1, 12).view(3, 4)
    expected = (observations @ first + bias).relu() @ head + head_bias
    policy = load_policy(release / "fit", "double")
    torch.testing.assert_close(policy.q_values(observations), expected)


def test_a_sound_file_of_another_kind_is_not_called_damaged(release):
    with pytest.raises(UserError, match="holds no trained agent"):
        load_policy(release / "fit" / "curves.csv")


def test_the_stored_source_opens(release):
    source = Source(release / "source")
    assert (source.manifest["env"], source.manifest["cost"]["steps"]) == ("CartPole-mod", 20)
    assert source.weights()["q.head.weight"].shape == (4, 2)
    (data,) = source.read(source.dataset_for())
    assert data.observation.shape == (8, 4) and data.reward.tolist() == [[1]] * 8


@pytest.mark.parametrize("kind", KINDS)
def test_a_later_release_does_not_refuse_an_earlier_version(stored, kind, monkeypatch):
    monkeypatch.setitem(VERSIONS, kind, VERSIONS[kind] + 1)
    name, open_it = KINDS[kind]
    (path,) = stored.glob(name)
    open_it(path)
    with pytest.raises(UserError, match="damaged"):
        check_stamp({**stamp(kind), "version": "0"}, kind, path)


def truncate(path):
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 3 // 4])


def empty(path):
    path.write_bytes(b"")


def alter(path):
    content = path.read_bytes()
    if path.suffix == ".json":
        path.write_bytes(content.replace(b"20 steps", b"21 steps"))
    else:
        path.write_bytes(content[:-1] + bytes([content[-1] ^ 1]))


def make_newer(path):
    newer = max(VERSIONS.values()) + 1
    if path.suffix == ".json":
        path.write_text(json.dumps({**json.loads(path.read_text()), "version": newer}))
        return
    with safe_open(path, "pt") as file:
        header = {**file.metadata(), "version": str(newer)}
    save_file({name: tensor.clone() for name, tensor in load_file(path).items()}, path, header)


class LeavesMark:
    """Shows whether it was ever unpickled."""

    def __init__(self, mark):
        self.mark = mark

    def __reduce__(self):
        return Path.touch, (self.mark,)


def replace_with_pickle(path):
    path.write_bytes(pickle.dumps(LeavesMark(path.with_name("mark"))))


def replace_with_torch_file(path):
    torch.save({"state_dict": LeavesMark(path.with_name("mark"))}, path)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    "harm", [truncate, empty, alter, make_newer, replace_with_pickle, replace_with_torch_file]
)
def test_a_file_that_is_not_as_written_is_named_and_refused(stored, kind, harm):
    name, open_it = KINDS[kind]
    (path,) = stored.glob(name)
    open_it(path)
    harm(path)
    with pytest.raises(UserError, match="Upgrade" if harm is make_newer else "damaged") as caught:
        open_it(path)
    assert str(path) in str(caught.value)
    assert not list(stored.rglob("mark"))


@pytest.mark.parametrize("name", ["checkpoint.ckpt", "experiment.json"])
def test_a_fit_refuses_a_pickle_in_its_folder_and_changes_nothing(stored, cli, name):
    replace_with_torch_file(stored / "fit" / name)
    before = {path: path.read_bytes() for path in (stored / "fit").iterdir()}
    result = cli(*RESUME)
    assert result.returncode == 2 and f"{name} is damaged" in result.stderr
    assert {path: path.read_bytes() for path in before} == before
    assert not list(stored.rglob("mark"))


def test_a_class_that_a_stored_file_names_is_never_imported(stored, cli, monkeypatch):
    (stored / "named_module.py").write_text("from lit_ertransfer import DQN as Agent\n")
    monkeypatch.syspath_prepend(stored)
    named = "named_module.Agent"

    path = stored / "source" / "manifest.json"
    manifest = read_record(path, "source")
    write_record(path, "source", {**manifest, "agent": {"class_path": named}, "env": named})
    arguments = ("--config", "fit/config.yaml", "--source.path", "source", "--out", "new")
    assert cli("fit", *arguments).returncode == 0
    assert set(pd.read_csv(stored / "new" / "curves.csv")["source"].dropna()) == {named}

    path = stored / "fit" / "checkpoint.ckpt"
    settings = {"_class_path": named, "class_path": named, "_instantiator": named}
    checkpoint = {**read_archive(path, "checkpoint"), "hyper_parameters": settings}
    write_archive(stored / "given.ckpt", "checkpoint", checkpoint)
    path.unlink()
    assert cli(*RESUME, "--ckpt_path", "given.ckpt").returncode == 0
    assert "named_module" not in sys.modules
