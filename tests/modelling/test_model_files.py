"""What `select` and `apply` write, and the pictures."""

import json

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from typer.testing import CliRunner

import termsift
from dynamic_data import record
from termsift.cli import app

NAME = "=1+<script>$x_$"
SELECT = ["select", "old.csv", "--output", NAME, "--input", "u", "--output-lags", "2"]
SELECT += ["--degree", "2", "--algorithm", "ols"]
U, Y = record(sd=0.05, samples=200)


def command(*arguments):
    return CliRunner().invoke(app, arguments, catch_exceptions=False).stdout


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pd.DataFrame({"u": U, NAME: Y}).to_csv("old.csv", index=False)


def test_select_writes_what_the_estimator_gives(tmp_path):
    files = "--save m.json --predictions p.csv --report r.html --export plant.py --export plant.tex"
    printed = command(*SELECT, *files.split(), "--held-out", "50", "--trust", "40")
    assert "If the model were true: 40 replications" in printed
    narx, table = termsift.NARX.load("m.json"), pd.read_csv("p.csv")
    assert (tmp_path / "plant.py").read_text() == narx.export("python", "plant")
    assert not table.columns.str.startswith("=").any()
    assert table["row"].tolist() == list(range(2, 202))
    assert table["held_out"].tolist() == 150 * [False] + 50 * [True]
    expected = {"one_step": narx.predict(U, Y), "free_run_high": narx.simulate_band(U, Y).high}
    for kind, values in expected.items():
        np.testing.assert_allclose(table[f"'{NAME}_{kind}"][2:], values[2:])
    page = (tmp_path / "r.html").read_text()
    assert (page.count("<img"), page.count("<script")) == (3, 0)
    assert "If the model were true" in page
    np.testing.assert_allclose(narx.coef_.copy(), narx.fit(U[:150], Y[:150]).coef_)


def test_no_file_is_replaced_unasked(tmp_path):
    (tmp_path / "m.json").write_text("mine")
    refused = {
        "--export new.c --save m.json": "add --overwrite",
        "--predictions old.csv --overwrite": "is read by this command",
        "--export my-plant.m": "cannot name a function",
        "--export plant.txt": "should end in",
    }
    for arguments, message in refused.items():
        with pytest.raises(termsift.TermsiftError, match=message):
            command(*SELECT, *arguments.split())
    assert sorted(path.name for path in tmp_path.iterdir()) == ["m.json", "old.csv"]
    assert (tmp_path / "m.json").read_text() == "mine"
    command(*SELECT, "--save", "m.json", "--overwrite")
    assert termsift.NARX.load("m.json").max_lag_ == 2


def test_a_penalised_method_names_no_criterion():
    printed = command(*SELECT[:-1], "lasso")
    assert "lasso, tuned by cross-validation, chose among 15" in printed
    assert "It assumes white noise inside the equation, with sd 0.05" in printed
    assert json.loads(command(*SELECT[:-1], "lasso", "--json"))["criterion"] is None


def test_the_pictures_show_the_run_and_the_step_response():
    u, y = record({"y[t-1]": 0.8, "u[t-2]": 2}, sd=0.01)
    narx = termsift.NARX(2, 2, 1, "ols", n_terms=2).fit(u, pd.Series(y, name=NAME))
    run, errors, inputs = narx.plot(u, y, Figure()).axes
    np.testing.assert_array_equal(inputs.lines[0].get_ydata(), u)
    np.testing.assert_allclose(run.lines[1].get_ydata()[2:], narx.simulate(u, y)[2:])
    np.testing.assert_allclose(errors.lines[0].get_ydata()[2:], (y - narx.simulate(u, y))[2:])
    samples, up = narx.plot_step_response(Figure()).axes[0].lines[1].get_data()
    expected = 10 * (u.max() - u.mean()) * (1 - 0.8 ** np.maximum(samples - 1, 0))
    np.testing.assert_allclose(up, expected, rtol=0.01, atol=1e-9)
    assert up[-1] == pytest.approx(10 * (u.max() - u.mean()), rel=0.02)
    page = narx._repr_mimebundle_()["text/html"]
    assert "&lt;script&gt;" in page
    assert "<script" not in page
    assert "NARX" in termsift.NARX()._repr_html_()


def test_a_saved_model_is_applied_to_a_new_file_and_exported(tmp_path):
    command(*SELECT, "--save", "m.json")
    narx, (u, y) = termsift.NARX.load("m.json"), record(sd=0.05, samples=100, seed=1)
    pd.DataFrame({NAME: y, "spare": u**2, "u": u}).to_csv("new.csv", index=False)
    command("apply", "m.json", "new.csv", "--predictions", "p.csv")
    run = pd.read_csv("p.csv")[f"'{NAME}_free_run"]
    np.testing.assert_allclose(run[2:], narx.simulate(u, y)[2:])
    pd.DataFrame({"u": u}).to_csv("inputs.csv", index=False)
    command("apply", "m.json", "inputs.csv", "--initial", "0.1", "--predictions", "q.csv")
    run = pd.read_csv("q.csv")[f"'{NAME}_free_run"]
    np.testing.assert_allclose(run[2:], narx.simulate(u, [0.1, 0.1])[2:])
    with pytest.raises(termsift.TermsiftError, match="script"):
        command("apply", "m.json", "inputs.csv")
    command("export-model", "m.json", "plant.c")
    assert (tmp_path / "plant.c").read_text() == narx.export("c", "plant")
