"""What the `source` block means: which stored data is read, and which settings are in vain."""

from dataclasses import asdict

import pytest

from lit_ertransfer.config.experiment import resolve
from lit_ertransfer.envs.tasks import find_task
from lit_ertransfer.errors import UserError
from lit_ertransfer.storage.sources import UNTRAINED, Dataset, Source


@pytest.fixture
def holding(tmp_path):
    """Adds datasets to a source, whose options it returns. Settings are checked by name alone."""
    spaces = asdict(find_task("CartPole-mod", {}).spaces)
    task = {"env": "CartPole-mod", "physics": {}, "options": {}, "spaces": spaces}
    Source.write(tmp_path, {**task, "seed": 0, "recipe": "r", **UNTRAINED})

    def add(kind, size):
        Dataset(kind, size).path(tmp_path).touch()
        return "--source.path", tmp_path, "--source.env", "null", "--data.buffer_size", 200

    return add


def test_a_command_keeps_its_data_when_a_source_gains_datasets(read, holding):
    options = holding("greedy", 200)
    before = read(*options)
    holding("greedy", 400), holding("greedy", 100)
    assert read(*options).identity() == before.identity()
    assert before.transfers[0].transitions == 200


@pytest.mark.parametrize("given", [(), ("--source.transitions", 300)])
def test_no_larger_dataset_stands_in_for_one_that_could_be_added(read, holding, given):
    options = holding("greedy", 400)
    with pytest.raises(UserError, match=r"Set source\.transitions to 400"):
        read(*options, *given)
    assert read(*options, "--source.transitions", 400).transfers[0].transitions == 400


def test_an_import_gives_all_it_has_and_leaves_other_methods_alone(read, holding):
    experiment = read(*holding("imported", 70), "--transfer.method", "[buffer, same_task]")
    assert [recipe.transitions for recipe in experiment.transfers] == [70, 200]


def test_the_remedy_for_a_missing_kind_works(read, holding):
    options = (*holding("greedy", 200), "--transfer.method", "adaptive")
    with pytest.raises(UserError, match=r"transfer\.collection to greedy, .* remove source\.path"):
        read(*options)
    assert read(*options, "--transfer.collection", "greedy").transfers[0].collection == "greedy"


@pytest.mark.parametrize(
    ("method", "options", "notices"),
    [
        ("[buffer, same_task]", "threshold 5", ["takes data.threshold in place of source.thr"]),
        ("[buffer, same_task]", "time_limit 5", ["takes data.time_limit"]),
        ("same_task", "physics {length:0.3} batch_size 4", ["unused: source.env, source.physics."]),
        ("random", "model.lr 0.5 threshold 3", ["unused: source.threshold, source.model."]),
        ("random", "also [{batch_size:4}]", ["unused: source.also.batch_size."]),
        ("random", "time_limit 5", []),
        ("[buffer, random]", "model.lr 0.5 threshold 3", []),
        ("[random, same_task]", "model.lr 0.5", []),
    ],
)
def test_source_settings_without_an_effect_get_a_notice(read, parser, method, options, notices):
    words = [word.replace(":", ": ") for word in options.split()]
    words[::2] = [f"--source.{name}" for name in words[::2]]
    experiment = read("--transfer.method", method, *words)
    assert len(experiment.notices) == len(notices)
    assert all(part in said for part, said in zip(notices, experiment.notices, strict=True))
    assert resolve(parser.read_settings(experiment.settings)).notices == experiment.notices


def test_beside_a_stored_source_only_same_task_uses_the_budget(read, holding):
    options = (*holding("greedy", 200), "--source.budget", "9 steps")
    assert "unused: source.budget." in read(*options).notices[0]
    assert read(*options, "--transfer.method", "[buffer, same_task]").notices == []


@pytest.mark.parametrize("setting", ["--transfer.amount", "--source.transitions"])
def test_adaptive_needs_a_batch_of_the_source(read, setting):
    with pytest.raises(UserError, match=r"a batch of 32 .* gets 31"):
        read("--transfer.method", "adaptive", setting, 31)
    assert read("--transfer.method", "adaptive", setting, 32).transfers[0].settings["amount"] == 32
