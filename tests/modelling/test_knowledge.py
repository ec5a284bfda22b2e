"""A user's own terms, and limits on coefficients."""

import json
import shlex

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import least_squares, lsq_linear
from scipy.signal import lfilter

import termsift
from dynamic_data import as_model, columns, record, saturating
from termsift import NARX, TermsiftError
from termsift.cli import app
from termsift_tasks.algebra.limits import solve_within_limits

LAW = {"y[t-1]": 0.6, "1/u[t-1]": 0.5, "t": 0.002}
OFFERED = [*LAW, "y[t-2]", "u[t-1]", "y[t-1]/u[t-1]^2"]


def drifting(seed, samples=300):
    rng = np.random.default_rng(seed)
    u = rng.uniform(0.5, 2, samples)
    drive = 0.5 / np.roll(u, 1) + 0.002 * np.arange(samples)
    return u, lfilter([1], [1, -0.6], drive) + rng.normal(0, 0.03, samples)


def random_limits(rng, count):
    low, high = np.sort(rng.normal(0, 1, (2, count)), axis=0)
    low[rng.random(count) < 0.3], high[rng.random(count) < 0.3] = -np.inf, np.inf
    return low, high


def test_the_solver_is_that_of_scipy():
    for seed in range(200):
        rng = np.random.default_rng(seed)
        count = rng.integers(1, 12)
        table = rng.normal(size=(count, 30)) + rng.choice([0, 3, 30]) * rng.normal(size=30)
        target, (low, high) = rng.normal(0, 5, 30), random_limits(rng, count)
        wanted = lsq_linear(table.T, target, (low, high), "bvls", 1e-14, max_iter=999).x
        np.testing.assert_allclose(solve_within_limits(table, target, low, high), wanted, 0, 1e-9)


@pytest.mark.parametrize("algorithm", ["exchange", "ols", "backward", "exact"])
def test_a_bounded_selection_is_lsq_linear_on_its_terms(algorithm):
    for seed in range(10):
        rng = np.random.default_rng(seed)
        X, weights = rng.normal(size=(80, 8)) + rng.normal(size=(80, 1)), rng.uniform(0.5, 2, 80)
        y, limits = X[:, :5] @ rng.normal(size=5) + rng.normal(0, 0.3, 80), random_limits(rng, 8)
        bounds = {f"x{j}": ends for j, ends in enumerate(np.transpose(limits))}
        settings = {"constant": "absent", "noise": "white", "sample_weight": weights}
        found = termsift.select(X, y, algorithm, bounds=bounds, **settings)
        chosen, roots = found.indices - 1, np.sqrt(weights)
        assert set(np.flatnonzero((limits[0] > 0) | (limits[1] < 0))) <= set(chosen)
        table, ends = roots[:, None] * X[:, chosen], [limit[chosen] for limit in limits]
        wanted = lsq_linear(table, roots * y, ends, "bvls", 1e-14)
        np.testing.assert_allclose(found.coefficients, wanted.x, 0, 1e-9)
        assert found.rss == pytest.approx(2 * wanted.cost)


def test_terms_are_chosen_for_what_a_limit_leaves_unexplained():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 6))
    X[:, 1] = -X[:, 0] + 0.3 * X[:, 1]  # a stand-in with the other sign
    y = X[:, 2] - X[:, 0] + rng.normal(0, 0.1, 200)
    assert termsift.select(X, y).terms == ["x0", "x2"]
    assert termsift.select(X, y, bounds={"x0": (0, None)}).terms == ["x1", "x2"]
    found = termsift.select(X, y, "exact", bounds={"x0": -0.5}, n_terms=3)
    assert found.terms == ["x0", "x1", "x2"] and found.coefficients[0] == -0.5 and not found.proven


@pytest.mark.parametrize("noise", ["white", "auto"])
def test_a_bounded_series_is_lsq_linear_too(noise):
    (u, y), bounds = record(sd=0.1), {"y[t-1]": (None, 0.49), "u[t-2]": (0.31, 1)}
    narx = NARX(2, 2, 2, noise=noise, bounds=bounds).fit(u, y)
    assert narx.noise_.name == "white" and len(narx.members_) == 1
    ends = np.array([bounds.get(term, (None, None)) for term in narx.terms_], float).T
    ends = np.where(np.isnan(ends), [[-np.inf], [np.inf]], ends)
    wanted = lsq_linear(
        columns(narx.terms_, {"u": u, "y": y}, np.arange(2, 300)), y[2:], ends, "bvls"
    )
    assert wanted.active_mask.any()
    np.testing.assert_allclose(narx.coef_, wanted.x, 0, 1e-9)


def test_under_sensor_noise_it_is_the_bounded_fit_of_the_free_run():
    rng = np.random.default_rng(0)
    u = np.r_[np.zeros(200), np.repeat(rng.normal(size=200), 4)]
    y = lfilter([0, 0.3, 0.1], [1, -0.8], u) + rng.normal(0, 0.2, len(u))
    terms, settings = ["y[t-1]", "u[t-1]", "u[t-2]"], {"n_terms": 3, "constant": "absent"}
    bounds = {"y[t-1]": (0, 0.75), "u[t-2]": (0.05, None)}
    narx = NARX(terms=terms, bounds=bounds, noise="sensor", **settings).fit(u, y)
    wanted = least_squares(
        lambda c: lfilter([0, *c[1:]], [1, -c[0]], u) - y,
        [0.5, 0.1, 0.1],
        bounds=([0, -np.inf, 0.05], [0.75, np.inf, np.inf]),
    )
    assert narx.coef_[0] == 0.75
    np.testing.assert_allclose(narx.coef_, wanted.x, atol=1e-3)


@pytest.mark.parametrize("noise", ["auto", "white", "coloured", "sensor", "both"])
def test_an_integrator_can_be_stated(noise):
    rng = np.random.default_rng(1)
    u = np.repeat(rng.normal(size=100), 4)
    y = np.cumsum(0.1 * np.roll(u, 1) + rng.normal(0, 0.01, 400)) + rng.normal(0, 0.03, 400)
    y[100:105] = np.nan
    narx = NARX(terms=["y[t-1]", "u[t-1]"], bounds={"y[t-1]": 1}, noise=noise).fit(u, y)
    for _ in range(2):
        assert as_model(narx)["y[t-1]"] == 1 and narx.summary().iloc[:, 1]["y[t-1]"] == 0
        figures = narx.dynamics().loc["u"]
        assert figures.estimate["gain"] == np.inf
        assert figures.low["ramp"] - 0.003 < 0.1 < figures.high["ramp"] + 0.003
        narx.refit(u, y)


def test_every_member_of_a_committee_keeps_to_them():
    bounds = {"u[t-1]": (0.25, None), "y[t-2]": (0, None), "u[t-9]": (None, 0)}
    narx = NARX(bounds=bounds).fit(*saturating(0))
    assert len(narx.members_) > 1
    for member in [*narx.members_, *narx.refit(*saturating(1)).members_]:
        found = as_model(member)
        assert found["u[t-1]"] >= 0.25 and found.get("y[t-2]", 0) >= 0 >= found.get("u[t-9]", 0)


def test_a_term_at_zero_may_leave_a_model_of_a_given_size():
    narx = NARX(bounds={"y[t-1]": (0, 0.8), "y[t-2]": (0, None)}, n_terms=6).fit(*saturating(0))
    assert len(narx.terms_) == 6 and as_model(narx).get("y[t-2]", 0) >= 0


def test_they_hold_for_signals_with_large_offsets():
    u, y = record()
    narx = NARX(2, 2, 2, bounds={"y[t-1]*u[t-1]": (None, 0.29)}, committee=False)
    assert as_model(narx.fit(u + 50, y + 300)).get("y[t-1]*u[t-1]", 0) <= 0.29


def test_each_output_may_have_its_own():
    u, y = record()
    both = pd.DataFrame({"a": y, "b": lfilter([0, 1], [1, -0.5], y + np.roll(y, 7) / 50)})
    narx = NARX(2, 2, 2, bounds={"b: b[t-1]": 0.45}, choose_by="criterion").fit(u, both)
    assert "b[t-1]" not in narx.terms_[0]
    assert narx.coef_[1][narx.terms_[1].index("b[t-1]")] == 0.45


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"bounds": {"u[t-1]": (1, 0)}}, "the lowest and then the highest"),
        ({"bounds": {"u[t-1]": (0, np.nan)}}, "the lowest and then the highest"),
        ({"bounds": {"u[t-1]": "positive"}}, "the lowest and then the highest"),
        ({"bounds": [(0, 1)]}, "Name the terms"),
        ({"bounds": {"v[t-1]": (0, 1)}}, "v"),
        ({"bounds": {"u[t-3]": (0, 1)}, "output_lags": 1, "input_lags": 1, "degree": 1}, "t-3"),
        ({"bounds": {"u[t-1]": 1}, "algorithm": "lasso"}, "leave bounds out"),
        ({"bounds": {"u[t-1]": 1}, "noise_lags": 1}, "noise_lags"),
        ({"bounds": {"u[t-1]": 1}, "options": {"exclude": ["u[t-1]"]}}, "included and excluded"),
        ({"terms": []}, "terms"),
        ({"terms": ["y[t]"]}, "is to explain"),
        ({"terms": ["y[t-1] - y[t-2]"]}, "listed one by one"),
        ({"terms": ["2*u[t-1]"]}, "number as a factor"),
        ({"terms": ["v[t-1]"]}, "'v' is none of the signals y, u"),
        ({"terms": ["u[t+1]"]}, "not a lag"),
        ({"terms": ["1/sqrt(u[t])"]}, "it divides by"),
        ({"terms": ["__import__('os').getcwd()"]}, "cannot be read"),
        ({"terms": ["log(u[t-1])"]}, r"log\(u\[t-1\]\)"),
        ({"terms": ["u[t-1]"], "family": "rbf"}, "terms does not go with"),
    ],
)
def test_a_fault_is_named(settings, message):
    with pytest.raises(TermsiftError, match=message):
        NARX(**settings).fit(*record())


def test_own_terms_are_found_saved_and_exported(tmp_path):
    narx, (u, y) = NARX(terms=OFFERED).fit(*drifting(0)), drifting(1)
    assert as_model(narx) == pytest.approx(LAW, rel=0.05) and narx.noise_.name == "sensor"
    narx.save(tmp_path / "m.json")
    namespace, run = {}, NARX.load(tmp_path / "m.json").simulate(u[100:], y[100:101], start=100)
    exec(narx.export("python"), namespace)
    np.testing.assert_allclose(namespace["narx"](u[100:], y[100:101], start=100), run, atol=1e-12)
    assert np.std(run - y[100:]) < 0.035
    assert termsift.trust(narx, replications=10).recovered > 0.7


@pytest.mark.parametrize(
    ("text", "name", "formula"),
    [
        ("feed (m³/h)[t-1]^-2", "1/feed (m³/h)[t-1]^2", lambda a, b, t: a**-2),
        ("in[t]/(feed (m³/h)[t-1] + 3)", "in[t]/(feed (m³/h)[t-1]+3)", lambda a, b, t: b / (a + 3)),
        ("(in[t] - 1)^2*t", "t*(in[t]-1)^2", lambda a, b, t: (b - 1) ** 2 * t),
        ("(in[t] < 1)*sqrt(in[t])", "(in[t]<1)*sqrt(in[t])", lambda a, b, t: (b < 1) * b**0.5),
        ("1/(1/in[t])", "in[t]", lambda a, b, t: b),
    ],
)
def test_a_term_has_the_values_of_its_formula(text, name, formula):
    a, b = np.random.default_rng(0).uniform(0.5, 2, (2, 50))
    u, y = pd.DataFrame({"feed (m³/h)": a, "in": b}), 3 * formula(np.roll(a, 1), b, np.arange(50))
    assert as_model(NARX(terms=[text]).fit(u, y)) == pytest.approx({name: 3})
    assert NARX(terms=[name]).fit(u, y).terms_ == [name]


def test_lags_add_their_polynomial():
    u, y = drifting(0)
    assert set(NARX(2, 2, 2, terms=["1/u[t-1]", "t"]).fit(u, y).terms_) == set(LAW)


def test_on_the_command_line(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    pd.DataFrame(dict(zip("uy", drifting(0), strict=True))).to_csv("log.csv", index=False)
    command = "select log.csv --output y --json --term 'y[t-1]' --term '1/u[t-1]' --term t"
    limits = " --bound 'y[t-1]=0.6' --bound 't=0:' --save m.json"
    app(shlex.split(command + limits), standalone_mode=False)
    found = json.loads(capsys.readouterr().out)
    assert found["terms"] == list(LAW) and found["coefficients"][0] == 0.6
    assert NARX.load("m.json").refit(*drifting(1)).coef_[0] == 0.6
    with pytest.raises(TermsiftError, match="TERM=VALUE"):
        app(shlex.split(command + " --bound 't>0'"), standalone_mode=False)


def test_in_a_study_that_can_be_resumed(tmp_path):
    study = {
        "name": "limits",
        "replications": 20,
        "system": {
            "equation": "y[t] = 0.5*y[t-1] + 0.3/u[t-1] + e[t]",
            "samples": 200,
            "inputs": {"u": {"distribution": "uniform", "low": 0.5, "high": 2}},
            "noise": {"sd": 0.02},
        },
        "candidates": {"terms": ["y[t-1]", "y[t-2]", "u[t-1]", "1/u[t-1]"]},
        "methods": {"exchange": {}, "ols": {"bounds": {"y[t-1]": [-np.inf, 0.4]}}},
    }
    termsift.run(study, tmp_path / "store", progress=False)
    results = termsift.run(study | {"replications": 30}, tmp_path / "store", progress=False)
    pole = results["coefficient"].sel(term="y[t-1]").squeeze().transpose("selector", ...).values
    assert pole.shape == (2, 30) and (pole[1] == 0.4).all() and abs(pole[0] - 0.5).max() < 0.05
    assert termsift.open_results(tmp_path / "store").sizes["replication"] == 30
    termsift.archive(tmp_path / "store", tmp_path / "study.zip")
