"""A model knows its sample time, and runs at no other."""

import json

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from dynamic_data import record
from termsift import NARX, TermsiftError
from termsift.cli import app

U, Y = record({"y[t-1]": 0.8, "u[t-1]": 0.5}, sd=0.01, samples=200)


def logged(step):
    return pd.DataFrame(
        {"u": U, "y": Y}, pd.date_range("2024", periods=200, freq=step, name="time")
    )


def fitted(table):
    return NARX(1, 1, 1, "ols").fit(table.u, table.y)


def command(line):
    return CliRunner().invoke(app, line.split(), catch_exceptions=False).stdout


@pytest.mark.parametrize(
    ("index", "expected"),
    [
        (logged("1min").index, 60),
        (pd.to_timedelta(np.arange(200) * 20, "ms"), 0.02),
        (pd.Index(1.7e9 + np.arange(200) / 10), 0.1),
        (pd.Index(np.arange(200) * 2 + np.random.default_rng(0).uniform(-0.2, 0.2, 200)), 2),
        (pd.RangeIndex(0, 1000, 5, name="time (min)"), 5),
        (pd.RangeIndex(200), None),
        (pd.Index(np.arange(200) + 7), None),
    ],
)
def test_it_is_the_clocks_step_and_is_saved(index, expected, tmp_path):
    narx = fitted(logged("1min").set_axis(index))
    narx.save(tmp_path / "m.json")
    assert narx.sample_time_ == NARX.load(tmp_path / "m.json").sample_time_ == expected


@pytest.mark.parametrize(
    "use",
    ["predict", "simulate", "rmse", "score", "predict_band", "simulate_band", "residual_tests"],
)
def test_another_rate_is_refused_and_the_same_one_in_any_unit_is_not(use):
    method, slow = getattr(fitted(logged("1min")), use), logged("5min")
    with pytest.raises(TermsiftError, match="is 5 min, and that of the model is 1 min"):
        method(slow.u, slow.y)
    in_minutes = slow.set_axis(pd.RangeIndex(200, name="minutes"))
    method(in_minutes.u, in_minutes.y)
    method(U, Y)


def test_listed_recordings_must_share_their_rate():
    fast, slow = logged("1min")[:100], logged("5min")[100:]
    with pytest.raises(
        TermsiftError, match=r"Recording 2: .* 5 min, .* earlier recording is 1 min"
    ):
        NARX(1, 1, 1).fit([fast.u, slow.u], [fast.y, slow.y])


def test_the_commands_show_it_export_it_and_hold_files_to_it(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    logged("1min").to_csv("a.csv")
    logged("1min").resample("10s").ffill().to_csv("fast.csv")
    select = "select a.csv --output y --input u --output-lags 1 --algorithm ols --save m.json"
    assert "The sample time is 1 min." in command(select)
    command("export-model m.json plant.py plant.c plant.m plant.tex")
    assert ["sample time is 1 min" in p.read_text() for p in tmp_path.glob("plant.*")] == [True] * 4
    with pytest.raises(TermsiftError, match=r"fast.csv: .* 10 s, .* --resample 1min"):
        command("apply m.json fast.csv")
    found = json.loads(command("apply m.json fast.csv --resample 1min --json"))
    assert found["sample_time"] == 60
    errors = [
        printed["validation"]["given_data"]
        for printed in (found, json.loads(command("apply m.json a.csv --json")))
    ]
    assert errors[0] == pytest.approx(errors[1])


def test_a_schedule_of_inputs_is_held_at_the_models_rate(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    narx, schedule = fitted(logged("1min")), logged("5min").u
    narx.save("m.json")
    schedule.to_csv("u.csv")
    command("apply m.json u.csv --initial 0 --resample 1min --predictions p.csv")
    expected = narx.simulate(schedule.resample("1min").ffill(), [0])
    np.testing.assert_allclose(pd.read_csv("p.csv").y_free_run[1:], expected[1:])
