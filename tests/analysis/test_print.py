"""Tables and facets for print, against SciPy's tests and NumPy's quantiles."""

import re
import shutil
import subprocess

import matplotlib.pyplot as plt
import numpy as np
import pytest
from scipy import stats

import termsift
from termsift import TermsiftError
from termsift.cli import app

METHODS = {
    "ols": {},
    "same_again": {"algorithm": "frols"},
    "forward_selection": {"algorithm": "fsp"},
    "by_aic": {"algorithm": "ols", "criterion": "aic"},
    "by_ebic": {"algorithm": "ols", "criterion": "ebic"},
    "one_term": {"algorithm": "ols", "n_terms": 1},
    "four_terms": {"algorithm": "ols", "n_terms": 4},
}
STUDY = {
    "sweep": {"rows": [200, 30, 60], "snr": [8, 0.5]},
    "system": {"rows": "$rows", "columns": 8, "coefficients": 3, "snr": "$snr"},
    "methods": METHODS,
}


@pytest.fixture(scope="module")
def results():
    return termsift.run(STUDY, replications=80)


def marked(table):
    return [[(row, 2 + m) in table.bold for m in range(len(METHODS))] for row in range(6)]


def undistinguished(p_values):
    """By Holm's steps."""
    kept = np.ones(len(p_values), bool)
    for step, place in enumerate(np.argsort(p_values)):
        if p_values[place] * (len(p_values) - step) >= 0.05:
            break
        kept[place] = False
    return kept.tolist()


@pytest.mark.parametrize(("measure", "sign"), [("relative_test_error", 1), ("recovered", -1)])
def test_bold_is_the_best_and_what_a_paired_test_cannot_tell_from_it(results, measure, sign):
    table, expected = termsift.measure_table(results, measure, "method"), []
    assert [row[:2] for row in table.rows[:3]] == [("30", "0.5"), ("30", "8"), ("60", "0.5")]
    for values in results[measure].sortby(["rows", "snr"]).values.reshape(6, len(METHODS), -1):
        best = (sign * values).mean(axis=1).argmin()
        p_values = []
        for own in np.delete(values, best, axis=0) - values[best]:
            if np.allclose(own, 0):
                p_values.append(1)
            elif measure == "recovered":
                p_values.append(stats.binomtest((own > 0).sum(), (own != 0).sum()).pvalue)
            else:
                p_values.append(stats.ttest_1samp(own, 0).pvalue)
        expected.append(np.insert(undistinguished(p_values), best, True).tolist())
    assert marked(table) == expected and 8 < np.sum(expected) < 36
    assert table.text("markdown").count("**") == 2 * table.text("html").count("<strong>") - 2
    assert not termsift.measure_table(results, measure, bold=False).bold


@pytest.mark.parametrize(("statistic", "share"), [("median", 0.5), ("q90", 0.9)])
def test_quantiles_have_their_errors(results, statistic, share):
    table = termsift.measure_table(results, "coefficient_error", "method", statistic)
    values = results.coefficient_error.sel(rows=30, snr=8, selector="by_aic").values
    figure, error = map(float, table.rows[1][5].split(" ± "))
    assert figure == pytest.approx(np.quantile(values, share), abs=error / 5)
    again = np.quantile(np.random.default_rng(0).choice(values, (2000, 80)), share, axis=1)
    assert 0.5 < error / again.std() < 2
    assert all(row[0] == row[1] and any(row) for row in marked(table)) and not marked(table)[5][5]
    with pytest.raises(TermsiftError, match="recovered is a rate"):
        termsift.measure_table(results, "recovered", statistic=statistic)


def test_methods_are_the_columns_of_one_table_that_fits_the_page(results, tmp_path):
    table = termsift.measure_table(results.sel(snr=8), ["recovered", "f1"], "method")
    assert [row[:2] for row in table.rows[:2]] == [("30", "recovered"), ("30", "f1")]
    text = table.text("latex")
    assert text.count(r"\begin{tabular}") == 1 and text.count(r"\textbf") == len(table.bold)
    if not shutil.which("pdflatex"):
        pytest.skip("pdflatex is not installed")
    page = "\\documentclass{article}\\usepackage{booktabs}\\begin{document}%s\\end{document}"
    (tmp_path / "page.tex").write_text(page % text, "utf-8")
    words = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "page.tex"]
    done = subprocess.run(words, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0 and "Overfull" not in done.stdout, done.stdout


def test_facets_rise_and_zoom_to_their_data(results):
    some = results.sel(selector=["ols", "by_ebic"], snr=[8])
    figure = termsift.plot_facets(some, "f1", columns="rows", x="snr")
    assert [ax.get_title() for ax in figure.axes] == ["rows = 30", "rows = 60", "rows = 200"]
    rows = termsift.summary(some).measures.xs("f1", level="measure")
    low, high = figure.axes[0].get_ylim()
    assert 0.8 < low < rows["low"].min() and rows["high"].max() < high < 1.04
    plt.close(figure)


def test_a_merged_study_shows_what_each_figure_rests_on(tmp_path, capsys):
    for name, count in (("ols", 20), ("fsp", 200)):
        termsift.run({"preset": "S1", "methods": {name: {}}}, tmp_path / name, count)
    merged = termsift.merge([tmp_path / "ols", tmp_path / "fsp"], tmp_path / "both")
    assert re.findall(r"\(of (\d+)\)", str(termsift.measure_table(merged, "mse"))) == ["20", "200"]
    app(["status", str(tmp_path / "both")], standalone_mode=False)
    assert "'ols' has 20, 'fsp' has 200" in capsys.readouterr().out


def test_the_oracle_does_not_compete():
    system = {"rows": 30, "columns": 8, "coefficients": 3, "snr": 1}
    results = termsift.run({"system": system, "methods": {"oracle": {}, "ols": {}}}, None, 40)
    assert termsift.measure_table(results, "f1").bold == {(1, 1)}
