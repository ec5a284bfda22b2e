"""The report, in a parser and in a browser, and its plots."""

import base64
import html
import os
import re
import shutil
import subprocess
import sys
from xml.etree import ElementTree

import numpy as np
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

import termsift
from small_studies import narx
from termsift.presentation.drawing import draw_heat_map

pytestmark = pytest.mark.filterwarnings("error")

BROWSER = shutil.which("chromium") or shutil.which("chromium-browser")
BROWSER_OPTIONS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync --allow-file-access-from-files --dump-dom"
)
# The report forbids scripts, so a page around it does the measuring.
PHONE = """<iframe src="page.html" width="360" height="700" onload="
    const page = this.contentDocument, root = page.documentElement;
    document.body.textContent = [
        page.title,
        [...page.images].filter(image => image.naturalWidth > 0).length,
        root.scrollWidth <= root.clientWidth,
    ].join('|')"></iframe>"""

FUNCTION_STUDY = """
name = "own"
replications = 3
data = { dataset = "hald_cement", output = "y" }
candidates = { family = "columns" }
methods.own = { function = "own_method:choose" }
"""
ANALYSE = """
import sys, termsift
termsift.open_results("own.zarr").load()
termsift.report("own.zarr", "own.html")
print([name for name in sys.modules if "own_method" in name])
"""


def pictures(page):
    return [base64.b64decode(url) for url in re.findall(r'src="data:[^,]*,([^"]*)"', page)]


def headings(page):
    return re.findall("<h2>(.*)</h2>", page)


def new_axes():
    return Figure().subplots()


@pytest.fixture(scope="module")
def hostile_page(hostile, tmp_path_factory):
    return termsift.report(hostile, tmp_path_factory.mktemp("page") / "page.html")


def test_names_stay_text_in_the_page_and_its_plots(hostile_page):
    page = hostile_page.read_text("utf-8")
    assert not re.search("<(script|b|i)>|<img src=x", page)
    assert ">&lt;b&gt;温度&lt;/b&gt;</td>" in page
    assert "{{ 7 * 7 }}" in page
    assert "stability" in page
    texts = {text for svg in pictures(page) for text in ElementTree.fromstring(svg).itertext()}
    assert {r"$\input{x}$ & 5%", "<b>温度</b>", r"_$\oops$\x1b[2J"} <= texts


@pytest.mark.skipif(not BROWSER, reason="Chromium is not installed")
def test_a_browser_shows_every_plot_within_a_phones_width(hostile_page, tmp_path):
    phone = hostile_page.with_name("phone.html")
    phone.write_text(PHONE)
    options = [*BROWSER_OPTIONS.split(), f"--user-data-dir={tmp_path}"]
    options += ["--no-sandbox"] * (os.geteuid() == 0)
    shown = subprocess.check_output([BROWSER, *options, phone.as_uri()], text=True, timeout=120)
    count = len(pictures(hostile_page.read_text("utf-8")))
    assert count > 3
    assert f"</title><img src=x>: termsift report|{count}|true" in html.unescape(shown)


def test_a_selection_of_an_unfinished_study_with_its_figures(results, tmp_path):
    path = termsift.report(results.sel(sd=0.4, lags=2), tmp_path / "page.html", tmp_path / "plots")
    page = path.read_text("utf-8")
    assert headings(page) == ["Results", "Comparisons", "Terms", "Paths", "Convergence", "Study"]
    assert "Unfinished: 600 of 800 runs" in page
    assert "no luck" in page
    saved = {file.stem: file.read_bytes() for file in (tmp_path / "plots").iterdir()}
    assert {"recovered", "terms", "r2", "generations", "success"} <= set(saved)
    assert len(saved) == len(pictures(page))
    assert all(content.startswith(b"%PDF") for content in saved.values())


def test_nothing_finished_yet(results, tmp_path):
    waiting = results.isel(replication=slice(150, None))
    page = termsift.report(waiting, tmp_path / "page.html").read_text("utf-8")
    assert "0 of 1,200 runs are finished" in page
    for analyse in (termsift.summary, termsift.compare, termsift.convergence):
        assert "0 of 1,200 runs are finished" in analyse(waiting).text()
    assert termsift.export(waiting).empty


def test_a_papers_study_has_its_printed_figures(tmp_path):
    page = termsift.report(termsift.run("hald"), tmp_path / "page.html").read_text("utf-8")
    assert "Table 1: FSP (agrees to every printed digit)" in page


def test_a_store_that_names_a_function_never_runs_it(tmp_path):
    (tmp_path / "study.toml").write_text(FUNCTION_STUDY)
    module = tmp_path / "own_method.py"
    module.write_text("def choose(X, y, rng):\n    return [0]\n")
    termsift.run(tmp_path / "study.toml", tmp_path / "own.zarr")
    module.write_text("raise SystemExit('imported')\n")
    assert (
        subprocess.check_output([sys.executable, "-c", ANALYSE], cwd=tmp_path, text=True) == "[]\n"
    )


def test_the_recovery_plot_shows_the_summarys_values_in_order(summary):
    ax = termsift.plot_recovery(summary, new_axes(), where={"lags": 1})
    assert [text.get_text() for text in ax.get_legend().get_texts()] == summary.methods
    rows = summary.measures.xs((1, "ols", "recovered"), level=[1, 2, 3]).sort_index()
    assert_allclose(ax.lines[1].get_data(), [rows.index, 100 * rows["mean"]])
    band = ax.collections[1].get_paths()[0].vertices[:, 1]
    assert_allclose([band.min(), band.max()], [100 * rows["low"].min(), 100 * rows["high"].max()])


def test_the_heat_map_shows_frequencies_and_always_the_true_terms(results):
    cell = results.sel(sd=0.4, lags=2)
    ax = termsift.plot_terms(cell, new_axes(), most=3)
    terms = [text.get_text() for text in ax.get_yticklabels()]
    assert terms == ["y[t-1]", "u[t-1]", "y[t-1]^2"]
    expected = 100 * cell.selected.sel(term=terms).mean("replication").T
    assert_allclose(ax.collections[0].get_array(), expected, rtol=1e-5)


@pytest.mark.parametrize(("largest", "texts"), [(2, ["<.01", "2.00"]), (0.02, ["0.0015", "0.02"])])
def test_a_heat_map_spells_out_tiny_values_only_among_small_ones(largest, texts):
    ax = Figure().subplots()
    draw_heat_map(ax, np.array([[0.0015, largest]]), ["a"], ["b", "c"], "error", percent=False)
    assert [text.get_text() for text in ax.texts] == texts


def test_a_swept_key_may_be_called_x():
    study = narx(sweep={"x": [60, 40]}, system__samples="$x")
    line = termsift.plot_recovery(termsift.run(study), Figure().subplots()).lines[0]
    assert list(line.get_xdata()) == [40, 60]


def test_one_variable_is_not_taken_for_results():
    with pytest.raises(termsift.TermsiftError, match="Pass the dataset"):
        termsift.plot_recovery(termsift.run(narx()).recovered, Figure().subplots())
