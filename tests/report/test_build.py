import csv
import html
import re
import shutil
import subprocess
import sys

import pandas as pd
import pytest
from matplotlib.colors import to_hex

from lit_ertransfer.errors import UserError
from lit_ertransfer.report import build, escaping, figures
from lit_ertransfer.report.arms import find_arms
from lit_ertransfer.report.build import write_fit_report, write_report, write_tables
from lit_ertransfer.report.curves import read_curves, write_curves
from lit_ertransfer.report.panels import panel_rows
from lit_ertransfer.report.summary import summarise

ENV = r"../<script>x</script> $\bad{ 模"
AGENT = "=SUM(A1) & 100% #1 ~^"
VARIANT = "[a](b) _c_ | *d* `e` --f"


@pytest.fixture(scope="module")
def odd_report(experiment, tmp_path_factory):
    """A whole report on a study with awkward names, an unsolved source and a failed batch."""
    folder = tmp_path_factory.mktemp("résultats de l'étude")
    curves = experiment.assign(env=ENV, agent=AGENT, threshold=100)
    curves = curves.replace({"variant": {"buffer": VARIANT}})
    curves["source_solved"] = (curves["seed"] != 1).where(curves["source"] != "")
    write_curves(curves, folder / "curves.csv")
    (folder / "missing.csv").write_text(
        "env,source,agent,variant,seed,cause\nCartPole-v0,,DQV,scratch,7,<b>out of memory</b>\n"
    )
    return folder, write_report([folder], folder / "out")


def test_file_names_are_plain_and_stay_in_the_folder(odd_report):
    folder, _ = odd_report
    assert {path.name for path in folder.iterdir()} == {"curves.csv", "missing.csv", "out"}
    names = {p.relative_to(folder / "out").as_posix() for p in (folder / "out").rglob("*.*")}
    assert {"curves.png", "curves.pdf", "figures/forest.png", "figures/forest.pdf"} < names
    plain = r"((tables|figures)/)?[a-z0-9_-]+\.[a-z]+|\.report-files"
    assert all(re.fullmatch(plain, name) for name in names)


def test_the_page_is_self_contained_and_keeps_names_as_text(odd_report):
    page = (odd_report[0] / "out" / "report.html").read_text(encoding="utf-8")
    assert "<script" not in page and "<b>" not in page
    assert {link[:5] for link in re.findall(r'(?:src|href)="([^#][^"]*)"', page)} == {"data:"}
    for text in (ENV, AGENT, VARIANT, "out of memory", "Unsolved source", "1,500", "+0.50"):
        assert text in html.unescape(page)


def test_no_table_holds_a_formula(odd_report):
    cells = [
        cell
        for path in (odd_report[0] / "out").rglob("*.csv")
        for row in csv.reader(path.read_text(encoding="utf-8").splitlines())
        for cell in row
    ]
    assert "'" + AGENT in cells
    assert not [cell for cell in cells if cell.startswith(("=", "+", "@"))]


@pytest.mark.parametrize("name", [ENV, AGENT, VARIANT, "![a](b) &amp; ~~c~~ <http://d>"])
def test_markdown_keeps_names_as_text(name):
    parser = pytest.importorskip("markdown_it").MarkdownIt().enable(["table", "strikethrough"])
    rendered = parser.render(f"| {escaping.markdown(name)} |\n| --- |\n")
    assert f"<th>{html.escape(name, quote=False)}</th>" in rendered


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_latex_compiles(odd_report, arm, stored, tmp_path):
    many = stored("many", *(arm(name, [[10], [20]]) for name in ["scratch", *"([*abcdefghijk"]))
    write_tables([odd_report[0], many], tmp_path)
    assert r"\begin{longtable}" in (tmp_path / "tables.tex").read_text(encoding="utf-8")
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "tables.tex"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True)
    assert result.returncode == 0, result.stdout[-1000:]


def test_the_summary_names_ratio_scores_and_losses(odd_report):
    folder, comparisons = odd_report
    text = summarise(read_curves([folder]), comparisons)
    assert "+0.50" in text
    assert f"scratch 63.2 +/- 41.8, {VARIANT} 100.0 +/- 17.3" in text
    assert "Missing: DQV scratch, CartPole-v0, seed 7. Cause: <b>out of memory</b>" in text
    assert f"Unsolved source: CartPole-mod for {AGENT}, seed 1." in text


def test_an_unsolved_source_is_told_which_threshold_it_has(arm, stored):
    for variant, block in (("buffer", "source"), ("same_task", "data")):
        folder = stored(variant, arm(variant, [[1]], source_solved="false"))
        write_tables([folder], folder)
        assert f"lower {block}.threshold" in (folder / "tables.md").read_text(encoding="utf-8")


def test_tables_are_laid_out_as_in_the_thesis(arm, stored):
    back = {"env": "CartPole-mod", "source": "CartPole-v0"}
    folder = stored(
        "study",
        *[arm("model", [[13]], agent="DQV"), arm("scratch", [[10]], agent="DQV")],
        *[arm("buffer", [[8]], **back), arm("scratch", [[10]], env="CartPole-mod")],
        *[arm("buffer", [[11]]), arm("scratch", [[10]])],
    )
    write_tables([folder], folder)
    assert (folder / "tables" / "area-ratio-cartpole.csv").read_text().splitlines() == [
        "Transfer,DQN mod to v0,DQN v0 to mod,DQV mod to v0",
        "buffer,0.1,-0.2,",
        "model,,,0.3",
    ]


def test_tables_do_not_depend_on_the_order_of_rows_or_files(experiment, stored, tmp_path):
    curves = pd.concat([experiment.assign(setup=setup) for setup in ("a1", "c3")])
    curves["score"] /= 7
    shuffled = curves.sample(frac=1, random_state=0)
    parts = [stored(f"seed{n}", shuffled[shuffled["seed"] == n]) for n in (2, 0, 1)]
    write_tables([stored("whole", curves)], tmp_path / "a")
    write_tables(parts, tmp_path / "b")
    a, b = ({p.name: p.read_bytes() for p in (tmp_path / n).rglob("*.*")} for n in "ab")
    assert len(a) > 10 and a == b


def test_a_fit_and_a_report_write_the_same_ratios(experiment, stored, tmp_path):
    folder = stored("fit", experiment)
    assert write_fit_report(experiment, folder)["area_ratio"].tolist() == [0.5]
    write_tables([folder], tmp_path)
    assert (folder / "area_ratios.csv").read_bytes() == (tmp_path / "area_ratios.csv").read_bytes()
    assert (folder / "curves.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize("variant", ["scratch", "buffer"])
def test_one_variant_needs_no_floor(arm, tmp_path, variant):
    maze = {"env": "Maze", "floor": None}
    diverged = arm(variant, [[1]], first_seed=1, status="diverged", **maze)
    curves = pd.concat([arm(variant, [[1, 2]], **maze), diverged])
    comparisons = write_fit_report(curves, tmp_path)
    assert comparisons.empty and pd.read_csv(tmp_path / "area_ratios.csv").empty
    assert "No area ratio" in summarise(curves, comparisons)


def test_a_report_without_comparisons_says_what_it_left_undrawn(arm, stored, monkeypatch):
    monkeypatch.setattr(build, "MOST_CURVE_FIGURES", 1)
    folder = stored("fits", arm("scratch", [[1, 2]]), arm("scratch", [[3, 4]], setup="c3"))
    assert write_report([folder], folder).empty
    assert "first 1 of 2 figures" in (folder / "report.html").read_text(encoding="utf-8")


def test_lines_are_means_in_the_thesis_colours(experiment):
    figure = figures.draw_curves(panel_rows(find_arms(experiment)), figures.variant_colours([]))
    lines = {to_hex(line.get_color()): line.get_ydata()[-1] for line in figure.axes[0].lines}
    assert lines == pytest.approx({"#1f77b4": 189.5 / 3, "#ff7f0e": 100, "#666666": 195})


def test_an_input_is_never_overwritten(experiment, tmp_path):
    write_curves(experiment, tmp_path / "area_ratios.csv")
    with pytest.raises(UserError, match="another --out"):
        write_tables([tmp_path / "area_ratios.csv"], tmp_path)
    assert len(read_curves(tmp_path.iterdir())) == len(experiment)


def test_bad_options_are_refused(experiment, stored):
    folder = stored("fit", experiment)
    with pytest.raises(UserError, match="Did you mean 'buffer'"):
        write_report([folder], folder, baseline="bufer")
    with pytest.raises(UserError, match="Cannot write"):
        write_tables([folder], folder / "curves.csv")


def test_the_report_imports_no_torch():
    code = (
        "import sys; from lit_ertransfer.report import build, coverage, summary, thesis; "
        "sys.exit('torch' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_a_new_report_removes_the_old_ones_files_and_no_others(experiment, stored, tmp_path):
    acrobot = experiment.assign(env="Acrobot-v1")
    out, folders = tmp_path / "out", [stored("a", experiment), stored("b", acrobot)]
    write_report(folders, out)
    assert list(out.glob("tables/*acrobot*"))
    (out / "tables" / "mine.tex").touch()
    write_report(folders[:1], out)
    assert not list(out.glob("*/*acrobot*"))
    assert (out / "tables" / "mine.tex").exists()
