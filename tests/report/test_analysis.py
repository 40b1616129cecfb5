import runpy
import sys
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from lit_ertransfer.errors import UserError
from lit_ertransfer.report import reference
from lit_ertransfer.report.arms import find_arms, find_pairs
from lit_ertransfer.report.coverage import interval_coverage
from lit_ertransfer.report.thesis import compare_with_thesis, mean_ratio

ANALYSIS = Path(__file__).parents[2] / "analysis"


@pytest.fixture
def script(monkeypatch, capsys):
    def script(name, *arguments):
        monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
        runpy.run_path(str(ANALYSIS / name), run_name="__main__")
        return capsys.readouterr().out

    return script


def thesis_study(arm, mod, gain):
    frames = []
    tasks = [("CartPole-v0", mod), (mod, "CartPole-v0")]
    for (env, source), agent in product(tasks, reference.AGENTS):
        frames.append(arm("scratch", [[100], [100]], env=env, agent=agent))
        scores = [[100 + gain - 2], [100 + gain + 2]]
        frames.append(arm("buffer", scores, env=env, source=source, agent=agent))
    return pd.concat(frames)


@pytest.mark.parametrize(
    ("task", "means"), [("CartPole", [0.22, 0.31, 0.27]), ("Acrobot", [0.00, -0.12, -0.02])]
)
def test_published_values_are_converted(task, means):
    converted = [
        np.mean([reference.published_ratio(task, variant, *cell) for cell in reference.COLUMNS])
        for variant in reference.VARIANTS
    ]
    assert converted == pytest.approx(means, abs=0.005)


def test_both_physics_stand_for_mod_and_are_not_pooled(arm, stored, script, tmp_path):
    consistent = stored("consistent", thesis_study(arm, "CartPole-mod", gain=10))
    literal = stored("literal", thesis_study(arm, "CartPole-mod-literal", gain=20))
    text = script("compare_with_thesis.py", consistent, literal, "--out", tmp_path / "out.md")
    assert (tmp_path / "out.md").read_text(encoding="utf-8") == text
    assert text.count("| buffer, thesis | +0.27 | 0.00 | +0.11 | +0.15 | +0.35 | +0.43 |") == 2
    # All six cells move together with the seed, so pooling them does not shrink the error.
    assert "| all three | buffer | 0.100 ± 0.020 | 0.150 ± 0.015 | -2.0 | 0.22 |" in text
    assert "| all three | buffer | 0.200 ± 0.020 | 0.150 ± 0.015 | +2.0 | 0.22 |" in text
    assert "| CartPole-v0 | DQN | 2 | 100.0 ± 0.0 | 106.0 ± 2.2 | -2.7 |" in text
    assert "the thesis trained for 200 episodes" in text


def test_curves_that_do_not_fit_the_thesis_are_refused(experiment):
    with pytest.raises(UserError, match="none of the thesis's comparisons"):
        compare_with_thesis(experiment.assign(agent="Mine"))
    with pytest.raises(UserError, match="match one cell"):
        compare_with_thesis(pd.concat([experiment, experiment.assign(setup="c3")]))


def test_the_pooled_error_agrees_with_a_bootstrap_over_seeds(arm):
    random = np.random.default_rng(0)
    scratch, buffer, model = random.normal([[[100]], [[120]], [[140]]], 20, (3, 200, 1))
    curves = pd.concat([arm("scratch", scratch), arm("buffer", buffer), arm("model", model)])
    drawn = random.integers(200, size=(4000, 200))
    bootstrap = ((buffer + model) / 2)[drawn].mean(axis=1) / scratch[drawn].mean(axis=1)
    _, error = mean_ratio(find_pairs(find_arms(curves)))
    assert error == pytest.approx(bootstrap.std(), rel=0.05)


def test_coverage_is_nominal_on_normal_areas_and_shows_rare_collapses(arm):
    random = np.random.default_rng(0)
    scratch = random.normal(100, 5, (300, 1))
    collapsing = scratch + random.normal(20, 1, (300, 1))
    collapsing[::10] = 0
    normal = random.normal(120, 10, (300, 1))
    curves = pd.concat([arm("scratch", scratch), arm("buffer", normal), arm("model", collapsing)])
    coverage = interval_coverage(curves).set_index(["variant", "seeds"])["coverage"]
    assert coverage["buffer"].tolist() == pytest.approx([0.95, 0.95], abs=0.015)
    # Five seeds hold no collapse 0.9 ** 5 of the time, and those studies miss.
    assert coverage["model", 5] == pytest.approx(1 - 0.9**5, abs=0.03)
    assert coverage["all", 5] == pytest.approx((coverage["buffer", 5] + coverage["model", 5]) / 2)


def test_the_coverage_script_prints_cells_and_their_mean(experiment, stored, script):
    text = script("interval_coverage.py", stored("fit", experiment), "--resamples", 100)
    assert "| 5 seeds | 30 seeds |" in text and "| DQN | buffer |" in text and "| all |" in text


def test_the_export_script_writes_into_the_first_folder(experiment, stored, script):
    folder = stored("fit", experiment)
    assert "+0.50" in script("export_ar_tables.py", folder)
    assert pd.read_csv(folder / "area_ratios.csv")["area_ratio"].tolist() == [0.5]


def test_the_export_script_replaces_no_other_tables(experiment, stored, script):
    folder, other = stored("fit", experiment), stored("other", experiment)
    script("export_ar_tables.py", folder, "--baseline", "buffer")
    assert (folder / "against-buffer" / "area_ratios.csv").exists()
    assert not (folder / "area_ratios.csv").exists()
    (other / "experiment.json").touch()
    with pytest.raises(SystemExit, match="another experiment's results"):
        script("export_ar_tables.py", folder, "--out", other)


@pytest.mark.parametrize("name", ["export_ar_tables", "compare_with_thesis", "interval_coverage"])
def test_scripts_end_bad_input_with_one_message(script, tmp_path, name):
    with pytest.raises(SystemExit, match=r"Error: .* holds no curves\.csv"):
        script(f"{name}.py", tmp_path)
