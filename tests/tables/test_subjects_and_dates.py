"""What a file without lags says about its rows: whose they are, and when they were taken."""

import json

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from noisy_data import RIG, noisy
from termsift import TermsiftError
from termsift.cli import app


@pytest.fixture
def select(tmp_path):
    def run(table, *arguments):
        table.to_csv(file := tmp_path / "table.csv", index=False)
        command = ["select", *map(str, (file, "--output", "y", "--json", *arguments))]
        return json.loads(CliRunner().invoke(app, command, catch_exceptions=False).stdout)

    return run


def subjects(seed, shared_sd=1.0):
    """Only x0 matters. The other columns are traits of the subjects, whose rows are shuffled."""
    rng = np.random.default_rng(seed)
    who = rng.permutation(np.arange(300) % 20)
    X = rng.normal(size=(20, 10))[who] + rng.normal(0, 0.1, (300, 10))
    table = pd.DataFrame(X).add_prefix("x").assign(x0=rng.normal(size=300))
    y = table.x0 + rng.normal(0, shared_sd, 20)[who] + rng.normal(0, 0.5, 300)
    return table.assign(y=y, subject=[f"s{number}" for number in who])


@pytest.mark.parametrize("degree", [1, "auto"])
def test_a_subjects_rows_share_an_error(select, degree):
    def right(*arguments):
        found = (select(subjects(seed), "--degree", degree, *arguments) for seed in range(4))
        return sum(set(printed["terms"]) - {"1"} == {"x0"} for printed in found)

    assert right("--recordings", "subject") >= 3
    assert right() <= 1


@pytest.mark.parametrize("shared_sd", [0, 1])
def test_the_shared_error_is_measured(select, shared_sd):
    noise = select(subjects(0, shared_sd), "--recordings", "subject")["noise"]
    assert noise["shared_sd"] == pytest.approx(shared_sd, rel=0.4)
    assert noise["white_sd"] == pytest.approx(0.5, rel=0.15)


def test_stability_leaves_out_whole_subjects(select):
    table = subjects(0, 0)
    table["odd"] = (table.subject == "s0") * table.x1.abs() * (-1) ** np.arange(300)
    table["y"] += 50 * table.odd

    def shares(*arguments):
        stability = select(table, "--stability", 40, *arguments)["stability"]
        return {row["term"]: row["share"] for row in stability["terms"]}

    assert shares()["odd"] == 1
    by_subject = shares("--recordings", "subject")
    assert (by_subject["x0"], by_subject["odd"]) == (1, pytest.approx(0.65, abs=0.2))


@pytest.mark.parametrize("lags", [2, "auto"])
def test_stability_counts_products_about_a_large_level(select, lags):
    u, y = noisy("white", 0, RIG | {"y[t-1]*u[t-1]^2": -0.4}, sd=0.01)
    table = pd.DataFrame({"u": u + 1e4, "y": y + 1e4})
    found = select(table, "--input", "u", "--output-lags", lags, "--degree", 3, "--stability", 5)
    assert "(u[t-1]-" in found["equation"]
    assert found["stability"]["model_share"] >= 0.8


def test_dates_make_the_order_count_only_if_the_rows_follow_them(select):
    rng = np.random.default_rng(0)
    x, steps = rng.normal(size=(2, 200))
    table = pd.DataFrame({"date": pd.date_range("2024", periods=200), "x": x})
    table["y"] = x + steps.cumsum()
    assert select(table)["noise"]["name"] == "coloured"
    assert select(table, "--time", "none")["noise"]["name"] == "white"
    assert select(table.sort_values("y"))["noise"]["name"] == "white"
    assert select(table.assign(date="2024-13-45"))["noise"]["name"] == "white"


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("lags", [(), ("--output-lags", "auto")])
def test_the_largest_numbers_are_refused_without_a_raw_warning(select, lags):
    u, y = np.random.default_rng(0).uniform(-1, 1, (2, 100)) * 1e308
    with pytest.raises(TermsiftError, match="Rescale it"):
        select(pd.DataFrame({"u": u, "y": y}), *lags)
