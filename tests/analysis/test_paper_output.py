"""Tables and figures for a paper: names, formats, facets, and labels that do not touch."""

import itertools
import os
import shutil
import subprocess
import sys
from xml.etree import ElementTree

import numpy as np
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

import termsift
from small_studies import narx
from termsift.presentation.facets import plot_facets
from termsift.presentation.measure_tables import measure_table
from termsift.presentation.numbers import duration
from termsift.store.reading import SELECTOR

INPUTS = {
    "wide, λ ≤ 1": {"distribution": "uniform", "low": -1, "high": 1},
    "[narrow]": {"distribution": "uniform", "low": -0.3, "high": 0.3},
}
METHODS = {r"a_b & 5% \input{x} $1^2$ #~--": {"algorithm": "ols"}, "<b>": {"algorithm": "exchange"}}


@pytest.fixture(scope="module")
def grid():
    sweep = {"input": INPUTS, "samples": [40, 60, 80], "sd": np.geomspace(0.00005, 0.06, 10)}
    study = narx(replications=6, sweep=sweep, methods=METHODS, system__noise__sd="$sd")
    study["system"] |= {"samples": "$samples", "inputs": {"u": "$input"}}
    return termsift.run(study).load()


def test_named_values_label_their_cells_and_change_no_number(grid):
    assert grid.input.values.tolist() == list(INPUTS)
    alone = narx(replications=6, methods=METHODS, system__noise__sd=float(grid.sd[3]))
    alone["system"] |= {"samples": 60, "inputs": {"u": INPUTS["[narrow]"]}}
    named = grid.rss.sel(input="[narrow]", samples=60).isel(sd=3)
    np.testing.assert_array_equal(named, termsift.run(alone).rss)


def test_one_key_sets_several_settings_through_the_fields_of_its_tables():
    sizes = {"small": {"samples": 40, "sd": 0.1}, "large": {"samples": 70, "sd": 0.2}}
    study = narx(
        sweep={"size": sizes}, system__samples="$size.samples", system__noise__sd="$size.sd"
    )
    alone = termsift.run(narx(system__samples=70, system__noise__sd=0.2))
    np.testing.assert_array_equal(termsift.run(study).rss.sel(size="large"), alone.rss)
    with pytest.raises(termsift.TermsiftError, match="Did you mean 'samples'"):
        termsift.run(narx(sweep={"size": sizes}, system__samples="$size.sample"))


@pytest.mark.parametrize("across", ["sd", "method"])
def test_a_table_has_one_measure_for_each_method_and_cell(grid, across):
    part = grid.sel(input="[narrow]", samples=40)
    table = measure_table(part, "model_size", across)
    means = part.model_size.mean("replication").transpose(SELECTOR, "sd").values
    shown = [[float(text.split()[0]) for text in row[1:]] for row in table.rows]
    assert_allclose(shown, means if across == "sd" else means.T, atol=0.051)
    assert table.title.endswith(", input = [narrow], samples = 40")


def test_the_table_command(command, store):
    text = command("table", store, "--measure", "missed", "--format", "markdown")
    assert "| lags | method | 0.1 | 0.3 | 0.4 |" in text


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="LaTeX is not installed")
def test_latex_compiles_and_fits_the_page(grid, tmp_path):
    part = grid.sel(samples=40).isel(sd=slice(4))
    tables = [measure_table(part, name).text("latex") for name in ("recovered", "seconds", "score")]
    start = r"\documentclass{article}\usepackage{booktabs}"
    body = "\n".join([start, r"\begin{document}", *tables, r"\end{document}"])
    (tmp_path / "paper.tex").write_text(body, "utf-8")
    run = ["pdflatex", "-halt-on-error", "-no-shell-escape", "-draftmode", "paper.tex"]
    log = subprocess.check_output(run, cwd=tmp_path, stdin=subprocess.DEVNULL, timeout=120)
    assert b"Overfull" not in log


def test_results_and_tables_show_as_html_in_which_names_stay_text(grid):
    for shown in (measure_table(grid), termsift.summary(grid), termsift.compare(grid)):
        page = ElementTree.fromstring(f"<body>{shown._repr_html_()}</body>")
        assert set(METHODS) <= {cell.text for cell in page.iter("td")}
    assert "&lt;b&gt;" in grid._repr_html_()


def test_each_facet_shows_its_own_cells_on_shared_axes(grid):
    figure = plot_facets(grid, "model_size", rows="input", columns="samples", figure=Figure())
    means = grid.model_size.mean("replication").transpose("input", "samples", SELECTOR, "sd")
    drawn = [[line.get_ydata() for line in ax.lines] for ax in figure.axes]
    assert_allclose(drawn, means.values.reshape(6, 2, 10), rtol=1e-6)
    assert [ax.get_title() for ax in figure.axes[:3]] == [f"samples = {n}" for n in (40, 60, 80)]
    assert len({ax.axis() for ax in figure.axes}) == len(figure.legends) == 1


def test_the_report_draws_a_grid_for_two_further_keys(grid, tmp_path):
    part = grid[["status", "recovered", "fitted_rows"]]
    page = termsift.report(part, tmp_path / "page.html", tmp_path, "svg").read_text("utf-8")
    assert page.count('class="facets"') == page.count("<img") == 1
    texts = set(ElementTree.parse(tmp_path / "recovered.svg").getroot().itertext())
    assert {"samples = 80", "input = [narrow]"} <= texts


def test_a_column_of_facets_is_not_flattened_by_another(grid):
    steep = grid.assign(own=grid.model_size * grid.samples**6.0)
    figure = plot_facets(steep, "own", rows="input", columns="samples", figure=Figure())
    limits = [ax.get_ylim() for ax in figure.axes]
    assert limits[:3] == limits[3:]
    assert len(set(limits)) == 3


def test_the_summary_command_ends_with_a_papers_figures(command):
    termsift.run("hald", "hald.zarr")
    assert "Table 1: FSP (agrees to every printed digit)" in command("summary", "hald.zarr")


def test_facets_are_all_logarithmic_if_one_needs_to_be(grid):
    wide = grid.assign(seconds=(grid.samples == 40) * grid.sd + 1e-4 + 0 * grid.seconds)
    figure = plot_facets(wide, "seconds", figure=Figure())
    FigureCanvasAgg(figure).draw()
    for ax in figure.axes:
        low, middle, high = ax.transData.transform([(1e-3, y) for y in (1e-4, 1e-3, 1e-2)])[:, 1]
        assert high - middle == pytest.approx(middle - low)
        assert "1 ms" in [text.get_text() for text in ax.get_yticklabels()]


def test_facets_of_another_plot_leave_an_unfinished_cell_empty(grid):
    part = grid.isel(sd=[0])
    part["status"] = part.status.where((part.samples != 60) | (part.input != "[narrow]"), 0)
    figure = plot_facets(part, termsift.plot_r2, figure=Figure())
    assert [bool(ax.lines) for ax in figure.axes] == [True] * 4 + [False, True]


@pytest.mark.parametrize("inches", [2.6, 4.4])
def test_no_numbers_touch(grid, inches):
    tables = termsift.summary(grid.sel(input="[narrow]", samples=80).isel({SELECTOR: 1}))
    for plot in (termsift.plot_recovery, termsift.plot_terms):
        figure = Figure((inches, 3), layout="constrained")
        ax = plot(tables, figure.subplots())
        FigureCanvasAgg(figure).draw()
        upright = [text for text in ax.get_xticklabels() if text.get_rotation() in (0, 90)]
        boxes = [text.get_window_extent() for text in (*upright, *ax.texts) if text.get_visible()]
        assert len(boxes) > (50 if inches > 4 and plot is termsift.plot_terms else 1)
        assert not any(a.overlaps(b) for a, b in itertools.combinations(boxes, 2))


def test_times_are_in_readable_units():
    times = [2.5e-8, 1.234e-5, 0.00099996, 0.5, 12, 90, 9000]
    expected = ["25 ns", "12.3 µs", "1 ms", "500 ms", "12 s", "1.5 min", "2.5 h"]
    assert list(map(duration, times)) == expected


def test_only_an_acronym_is_in_capitals(grid):
    assert set(termsift.summary(grid).criteria.values()) == {"MDL", "graded"}


def test_an_ascii_locale_gets_aligned_tables_and_whole_files(hostile):
    script = (
        "import sys, termsift; from termsift.cli import main\n"
        "print(termsift.summary(sys.argv[1]), end='END')\n"
        "sys.argv[1:] = ['summary', sys.argv[1], '--format', 'markdown']; main()"
    )
    ascii_only = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    output = subprocess.check_output([sys.executable, "-c", script, hostile], env=ascii_only)
    table, _, markdown = output.partition(b"END")
    lines = table.decode("ascii").splitlines()[1:6]
    assert "+/-" in "".join(lines)
    assert len(set(map(len, lines))) == 1
    assert "温度" in markdown.decode("utf-8")
