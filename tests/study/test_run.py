"""Whole studies, with their jobs in this process."""

import errno
import json
import re
from pathlib import Path

import pandas as pd
import pytest

from lit_ertransfer import versions
from lit_ertransfer.config import trials
from lit_ertransfer.data.stream import STRETCH_STEPS
from lit_ertransfer.report.build import write_report, write_tables
from lit_ertransfer.storage.agents import find_agents
from lit_ertransfer.study import run
from lit_ertransfer.study.jobs import SourceJob
from lit_ertransfer.training.folders import exclusive

ALONE = {"transfer.method": "none"}


def curves(out="out"):
    return pd.read_csv(Path(out, "curves.csv"), keep_default_na=False)


def test_a_study_gives_the_curves_of_the_equivalent_fits(study, cli, write):
    # In float64, rounding cannot flip an action within so few steps.
    base = {"trainer.precision": 64, "budget": "60 steps", "transfer.method": ["buffer", "model"]}
    file = write({"model.lr": [0.01, 0.05], "data.physics.length": [0.5, 0.9]}, base)
    assert study(file).returncode == 0
    Path("fit.yaml").write_text(json.dumps(json.loads(file.read_text())["base"]))
    options = ["--model.lr=0.05", "--data.physics.length=0.9", "--source.cache=own"]
    assert cli("fit", "--config", "fit.yaml", "--out", "fit", *options).returncode == 0

    order = ["variant", "seed", "step"]
    expected, found = curves("fit").sort_values(order, ignore_index=True), curves()
    own = found[(found["model.lr"] == 0.05) & (found["data.physics.length"] == 0.9)]
    own = own[expected.columns].sort_values(order, ignore_index=True)
    pd.testing.assert_frame_equal(own, expected)
    assert len({tuple(rows["score"]) for _, rows in found.groupby("setup")}) == 4


def test_the_report_labels_what_was_varied(study, write):
    grid = {"model.hidden_sizes": [[4], [4, 4]], "source.transitions": [10, 20]}
    result = study(write(grid))
    comparisons = pd.read_csv("out/area_ratios.csv")
    assert sorted(comparisons["label"]) == [
        f"model.hidden_sizes={sizes}, source.transitions={count}"
        for sizes in ("[4, 4]", "[4]")
        for count in (10, 20)
    ]
    assert set(comparisons["seeds"]) == {2}
    assert "model.hidden_sizes=[4], source.transitions=10" in result.stdout
    assert not curves().duplicated(["setup", "transfer_setup", "seed", "step"]).any()


def test_only_what_is_new_trains(study, write, trained):
    file = write()
    study(file)
    first = Path("out/curves.csv").read_bytes()
    assert "Nothing is left to train" in study(file).stdout
    assert not trained

    study(file, "--seeds", 3)
    sources, targets = trained
    assert (sources.runs, [trial.seed for trial in targets.trials]) == (1, [2, 2])
    assert set(first.splitlines()) < set(Path("out/curves.csv").read_bytes().splitlines())

    study(write({"model.lr": [0.001, 0.5]}), "--seeds", 3)
    (targets,) = trained
    assert [trial.target.learner.init_args["lr"] for trial in targets.trials] == [0.5] * 6

    study(write({"model.lr": [0.001, 0.5]}), "--seeds", 1)
    assert not trained
    assert set(curves()["seed"]) == {0}


def test_a_raised_budget_goes_on_to_the_same_curves(reference, study, small, stretches):
    text = small.read_text()
    small.write_text(re.sub(r'"budget": "\d+', f'"budget": "{STRETCH_STEPS}', text))
    study(small)
    small.write_text(text)
    assert study(small).returncode == 0
    assert Path("out/curves.csv").read_bytes() == reference
    done, expected = stretches()
    assert done == expected


def test_budgets_that_are_lowered_or_varied_keep_finished_batches(study, write, trained):
    study(write(base=ALONE | {"budget": "40 steps"}))
    study(write(base=ALONE))
    assert (len(trained), curves()["step"].max()) == (1, 20)
    study(write({"budget": ["20 steps", "40 steps"]}, ALONE))
    assert not trained
    assert curves().groupby("budget")["step"].max().to_dict() == {"20 steps": 20, "40 steps": 40}


def test_failed_batches_are_named_and_tried_again(study, write, trained, monkeypatch):
    monkeypatch.setattr(run, "write_report", write_report)
    cases = [{}, {"model": "study_agents.Broken"}]
    cases += [{"model": "DQV", "source.model": "study_agents.Broken"}]
    file = write({"case": cases})
    Path("broken").touch()
    result = study(file)
    assert result.returncode == 1
    sources, agent, waiting = result.stderr.splitlines()[-3:]
    assert "batch sources-Broken" in sources and "ZeroDivisionError: a fault" in sources
    assert "batch 001-Broken" in agent and "ZeroDivisionError: a fault" in agent
    assert "batch 002-DQV" in waiting and "its sources failed (sources-Broken" in waiting
    assert "Traceback" not in result.stderr
    assert "build_networks" in Path(agent.rpartition(" in ")[2].rstrip(")")).read_text()
    assert set(curves()["agent"]) == {"DQN"}
    assert pd.read_csv("out/missing.csv")["agent"].value_counts().to_dict() == {
        "Broken": 4,
        "DQV": 4,
    }
    assert "a fault of the user" in Path("out/report.html").read_text()

    monkeypatch.setattr(run, "write_report", write_tables)
    Path("broken").unlink()
    assert study(file).returncode == 0
    assert [job.learner.agent_name for job in trained] == ["Broken", "Broken", "DQV"]
    assert set(curves()["agent"]) == {"DQN", "Broken", "DQV"}
    assert not Path("out/missing.csv").exists()
    assert "a fault of the user" not in Path("out/tables.md").read_text()


def test_after_a_full_disk_the_same_command_goes_on(reference, study, small, monkeypatch):
    def fsync_until_full(_):
        if Path("trace.txt").exists() and "target 0.01 1" in Path("trace.txt").read_text():
            raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr("os.fsync", fsync_until_full)
        result = study(small)
    assert result.returncode == 1
    assert "batch 000-Noisy" in result.stderr and "No space left" in result.stderr
    assert study(small).returncode == 0
    assert Path("out/curves.csv").read_bytes() == reference
    assert Path("trace.txt").read_text().count("target 0.01 0") == 1


def test_a_folder_with_other_results_is_left_alone(study, fit, write):
    study(write(base=ALONE))
    assert fit("--transfer.method", "none", "--out", "fitted").returncode == 0

    def contents():
        files = [*Path("out").rglob("*"), *Path("fitted").rglob("*")]
        return {file: file.read_bytes() for file in files if file.is_file()}

    before = contents()
    other = write(base=ALONE | {"model.lr": 0.5})
    for result, words in [
        (study(other), "holds another study: model.lr was 0.001 and is now 0.5."),
        (study(other, "--out", "fitted"), "not from this study"),
        (study(other, "--out", "s.yaml"), "is a file"),
        (fit("--out", "out"), "study.json"),
    ]:
        assert result.returncode == 2
        assert words in result.stderr
    assert contents() == before


def test_two_studies_do_not_both_get_one_folder(study, write, trained):
    with exclusive(Path("out")):
        result = study(write())
    assert (result.returncode, trained) == (2, [])
    assert "Another process is working in out" in result.stderr


def test_a_job_that_another_process_finished_is_not_trained_again(study, small, trained, stretches):
    study(small)
    assert [job() for job in trained] == [None] * 3
    done, expected = stretches()
    assert done == expected
    assert [job.log.read_text().count("INFO Training") for job in trained] == [1] * 3


@pytest.mark.parametrize("name", ["study.json", "batches/*/finished.json", "batches/*/curves.csv"])
def test_an_altered_file_is_named_and_refused(study, write, name):
    file = write(base=ALONE)
    study(file)
    whole = Path("out/curves.csv").read_bytes()
    (altered,) = Path("out").glob(name)
    altered.write_text("".join(altered.read_text().splitlines(keepends=True)[:-1]))
    result = study(file)
    assert result.returncode == 2
    assert str(altered) in result.stderr
    if name != "study.json":
        altered.unlink()
        assert study(file).returncode == 0
    assert Path("out/curves.csv").read_bytes() == whole


def test_an_agent_that_was_edited_while_its_job_waited_does_not_train(
    study, write, trained, monkeypatch
):
    study(write(base=ALONE))
    monkeypatch.setattr(versions, "LEARNING_VERSION", -1)
    assert "code has changed" in trained[0]()


def test_a_batchs_warnings_are_shown_once(study, write):
    result = study(write({"model": ["DQN", "DQV"]}, ALONE | {"model.learning_starts": 100}))
    assert result.stdout.count("The warm-up exceeds the budget") == 1


@pytest.mark.parametrize("name", ["thesis", "thesis_literal"])
def test_the_shipped_studies_run_and_end_with_a_table(study, root, trained, name):
    base = {"budget": "4 steps", "source.budget": "4 steps", "source.transitions": 4}
    base |= {"evaluation.episodes": 1, "data.buffer_size": 32}
    content = {"extends": str(root / f"conf/studies/{name}.yaml"), "base": base}
    Path("tiny.yaml").write_text(json.dumps(content | {"grid": {"model": ["DQV"]}}))
    result = study("tiny.yaml", "--seeds", 1)
    assert result.returncode == 0
    assert sum(job.runs for job in trained if isinstance(job, SourceJob)) == 4
    rows = [line.split()[1:] for line in result.stdout.splitlines() if line.startswith("  DQV")]
    shown = [float(cell.replace("n/a", "nan")) for row in rows for cell in row]
    ratios = pd.read_csv("out/area_ratios.csv")["area_ratio"].tolist()
    assert (len(rows), shown) == (4, pytest.approx(ratios, abs=0.0051, nan_ok=True))
    assert "allowing for 12 comparisons: helps 0, hurts 0, not resolved 12" in result.stdout


def test_logging_and_checkpoint_options_make_no_other_study(study, write, trained):
    assert study(write(base=ALONE | {"trainer.precision": 64})).returncode == 0
    options = {"precision": "64-true", "logger": False, "enable_checkpointing": False}
    assert study(write(base=ALONE | {"trainer": options})).returncode == 0
    assert not trained
    assert "another study" in study(write(base=ALONE | {"trainer.max_steps": 5})).stderr


def test_after_a_lower_budget_the_agents_are_those_of_the_curves(study, write):
    for budget in ("40 steps", "20 steps"):
        assert study(write(base=ALONE | {"budget": budget})).returncode == 0
    (agent,) = find_agents(Path("out"), {"seed": 0})
    assert {agent.label["setup"]} == set(curves()["setup"])


def test_a_callback_that_was_edited_while_its_job_waited_does_not_train(study, write, trained):
    code = Path("edited_callback.py")
    code.write_bytes(b"import lightning\nclass Own(lightning.Callback): ...\n")
    file = write(base=ALONE | {"trainer.callbacks": ["edited_callback.Own"]})
    assert study(file).returncode == 0
    code.write_bytes(code.read_bytes().replace(b"\n", b"\r\n"))
    trials.forget_users_code()
    assert trained[0]() is None
    code.write_bytes(code.read_bytes() + b"STRENGTH = 2\n")
    trials.forget_users_code()
    assert "code has changed" in trained[0]()
