import json

import pandas as pd
import pytest
from typer.testing import CliRunner

import termsift
from dynamic_data import SAMAD, record
from termsift.cli import app
from termsift_studies import bundled_data

HALD = bundled_data()["hald_cement"]
LAGS = ["--input", "u", "--output-lags", 2, "--degree", 2]
U, Y = record(sd=0.05)


def select(file, *arguments):
    command = ["select", *map(str, (file, "--output", "y", *arguments))]
    printed = CliRunner().invoke(app, command, catch_exceptions=False).stdout
    return json.loads(printed) if "--json" in arguments else printed


@pytest.fixture
def series(tmp_path):
    pd.DataFrame({"u": U, "y": Y}).to_csv(tmp_path / "series.csv", index=False)
    return tmp_path / "series.csv"


def test_without_lags_it_chooses_among_the_columns():
    found = select(HALD, "--n-terms", 3, "--constant", "forced", "--json")
    assert (found["terms"], round(found["rss"], 3)) == (["1", "x1", "x2"], 57.904)
    # The published PRESS of this model is 93.88.
    press = 13 * found["validation"]["training"]["leave_one_out_rmse"] ** 2
    assert press == pytest.approx(93.88, abs=0.01)
    steps = select(HALD, "--algorithm", "fsp", "--json")["steps"]
    assert [step["term"] for step in steps] == ["x4", "x1", "x2"]


def test_with_lags_it_gives_the_estimators_model_and_errors(series):
    found = select(series, *LAGS, "--held-out", 100, "--json")
    narx = termsift.NARX(2, 2, 2).fit(U[:200], Y[:200])
    assert found["equation"] == narx.equation_
    held_out = found["validation"]["held_out"]
    assert held_out["rows"] == 100
    assert held_out["free_run_rmse"] == pytest.approx(narx.rmse(U[198:], Y[198:]))


def test_stability_is_that_of_the_same_study(series):
    arguments = (*LAGS, "--criterion", "aic", "--seed", 3, "--stability", 40)
    stability = select(series, *arguments, "--json")["stability"]
    study = {
        "name": "stability",
        "data": {"file": str(series), "output": "y"},
        "candidates": {"family": "polynomial", "output_lags": 2, "input_lags": 2, "degree": 2},
        "methods": {"search": {"algorithm": "exchange", "criterion": "aic"}},
    }
    shares = termsift.run(study, replications=40, seed=3)["selected"].mean("replication").squeeze()
    reported = {row["term"]: row["share"] for row in stability["terms"]}
    assert reported == pytest.approx({term: float(shares.sel(term=term)) for term in reported})
    assert {term for term, share in reported.items() if share == 1} >= set(SAMAD)
    assert min(reported.values()) < 0.5
    printed = " ".join(select(series, *arguments).split())
    for words in ("not the probability", "errors ignore selection"):
        assert words in printed


def test_a_spreadsheets_file_gives_the_clean_files_result(series, tmp_path):
    saved = tmp_path / "saved.csv"
    frame = pd.DataFrame({"Date": pd.date_range("2024-01-01", periods=300), " U": U, "Y ": Y})
    table = frame.to_csv(sep=";", decimal=",", index=False)
    saved.write_text(f"Rig 4, y against u\n\n{table}\n;;\n", "utf-8-sig")
    dated = select(saved, *LAGS).replace("The sample time is 1 d.\n", "")
    assert dated.replace("  d      ", "  samples") == select(series, *LAGS)


def test_a_diverging_free_run_is_reported_in_both_forms(tmp_path):
    u, y = record({"y[t-1]^2": 0.5, "u[t-1]": 0.3})
    u[249:252] = 8
    pd.DataFrame({"u": u, "y": y}).to_csv(tmp_path / "jump.csv", index=False)
    arguments = (tmp_path / "jump.csv", "--input", "u", "--output-lags", 1, "--degree", 2)
    found = select(*arguments, "--held-out", 52, "--json")["validation"]["held_out"]
    assert (found["diverged"], found["free_run_rmse"]) == (True, None)
    assert "diverged" in select(*arguments, "--held-out", 52)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--input", "x5"], "Unknown column 'x5'"),
        (["--input", "Y"], "stands twice"),
        (["--output-lags", "two"], "--output-lags two"),
        (["--held-out", 13], "leaves none"),
        (["--stability", 0], "--stability = 0"),
    ],
)
def test_mistakes_are_named(arguments, message):
    with pytest.raises(termsift.TermsiftError, match=message):
        select(HALD, *arguments)
