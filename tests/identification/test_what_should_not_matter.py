"""The default's answer does not depend on order, units, offsets, weights' scale or idle inputs."""

import functools

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

import termsift
from noisy_data import noisy, value
from termsift import NARX, select
from termsift_tasks.candidates.polynomial import Polynomial
from termsift_tasks.identification.residual_tests import limit_for, residual_correlations
from termsift_tasks.identification.stages.offsets import size_without_offsets
from termsift_tasks.recording import Recording

SEEDS = range(8)
SD, ROWS = 0.03, 400
PLANT = {"y[t-1]": 0.5, "u[t-2]": 0.3, "w[t-3]": 0.4, "y[t-1]*w[t-1]": 0.3, "u[t-1]^2": 0.5}
S3 = {
    "y[t-2]": -0.5,
    "y[t-1]*u[t-1]": 0.7,
    "u[t-2]^2": 0.6,
    "y[t-1]^3": 0.2,
    "y[t-2]*u[t-2]^2": -0.7,
}
SETTINGS = {"given": {"output_lags": 3, "input_lags": 3, "degree": 2}, "automatic": {}}


def table(seed, rows=200):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(rows, 10)) + 0.5 * rng.normal(size=(rows, 1))).add_prefix("x")
    return X, 2 + X.x0 + 0.6 * X.x3 - 0.5 * X.x7 + rng.normal(0, 0.7, rows), rng


def columns(*data, **settings):
    return set(select(*data, **settings).terms) - {"1"}


SORTS = {
    "rounded y": lambda X, y, site: [y.round()],
    "quartiles of y": lambda X, y, site: [pd.qcut(y, 4, labels=False)],
    "y + x0": lambda X, y, site: [y + X.x0],
    "site, then falling y": lambda X, y, site: [-y, site],
    "site, then y + x0": lambda X, y, site: [y + X.x0, site],
    "rounded y, then x0": lambda X, y, site: [X.x0, y.round()],
    "x0": lambda X, y, site: [X.x0],
}


@pytest.mark.parametrize("sort", SORTS)
def test_the_order_of_a_plain_tables_rows(sort):
    same = []
    for X, y, rng in map(table, SEEDS):
        order = np.lexsort(SORTS[sort](X, y, rng.integers(0, 4, len(y))))
        same.append(select(X.iloc[order], y.iloc[order]).terms == select(X, y).terms)
    assert sum(same) >= len(SEEDS) - 1


def test_a_clock_makes_the_order_count_though_no_column_drifts():
    X, y, rng = table(0)
    y += rng.normal(size=len(y)).cumsum()
    days = pd.date_range("2024", periods=len(y))
    assert select(X, y).noise.name == "white"
    dated = X.set_axis(days), y.set_axis(days)
    assert select(*dated).noise.name == "coloured"
    assert termsift.TermSelector().fit(*dated).selection_.noise.name == "coloured"


@pytest.mark.parametrize("drift", ["noisy walks", "trends"])
def test_columns_that_drift_behind_noise_explain_nothing(drift):
    rng = np.random.default_rng(0)
    steps, noise = rng.normal(size=(2, 20, 300, 2))
    series = steps.cumsum(axis=1) + 3 * noise
    if drift == "trends":
        series = np.linspace(0, 6, 300)[:, None] + noise
    assert sum(bool(columns(own[:, 1:], own[:, 0])) for own in series) <= 3


def test_the_order_units_and_weights_of_a_tables_columns():
    for X, y, rng in map(table, SEEDS):
        weights, units = rng.uniform(0.5, 2, len(y)), 10 ** rng.uniform(-20, 20, 10)
        assert columns(X.iloc[:, ::-1] * units, y * -1e-9) == columns(X, y)
        assert len({frozenset(columns(X, y, sample_weight=weights * k)) for k in (1e-9, 1e9)}) == 1


def test_the_offsets_of_a_tables_columns():
    for X, y, rng in map(table, range(60)):
        X += rng.uniform(-8, 8, 10)
        # What is left of the constant is so small that a column's level could stand in for it.
        y += X[["x0", "x3", "x7"]].mean() @ [1, 0.6, -0.5] - y.mean() + 0.4
        assert columns(X, y) <= columns(X, y + 1000)


@functools.cache
def plant(noise):
    rng = np.random.default_rng(0)
    u, w = rng.uniform(-1, 1, (2, ROWS + 20))
    e, y = rng.normal(0, SD, len(u)), np.zeros(len(u))
    for t in range(3, len(y)):
        y[t] = value(PLANT, {"y": y, "u": u, "w": w}, t) + e[t] * (noise == "white")
    return pd.DataFrame({"u": u[20:], "w": w[20:]}), (y + e * (noise == "sensor"))[20:]


def free_run(settings, U, y, weights=None):
    narx = NARX(**SETTINGS[settings]).fit(U, y, weights)
    return narx, narx.simulate(U, y[:40])


@pytest.mark.parametrize("settings", SETTINGS)
@pytest.mark.parametrize("noise", ["white", "sensor"])
class TestSeries:
    def test_the_order_and_units_of_the_inputs(self, settings, noise):
        U, y = plant(noise)
        narx, run = free_run(settings, U[["w", "u"]] * [-1e-7, 3e4], y * 1e6)
        assert (set(narx.terms_), narx.noise_.name) == (set(PLANT), noise)
        np.testing.assert_allclose(run / 1e6, free_run(settings, U, y)[1], atol=SD / 100)

    @pytest.mark.parametrize("offsets", [(1, 0.5, 1), (20, -300, 293), (1e6, 1e4, 1e7)])
    def test_offsets(self, settings, noise, offsets):
        U, y = plant(noise)
        run = free_run(settings, U + list(offsets[:2]), y + offsets[2])[1] - offsets[2]
        assert np.sqrt(np.mean((run - free_run(settings, U, y)[1]) ** 2)) < SD / 2

    def test_the_scale_of_the_weights(self, settings, noise):
        weights = np.random.default_rng(0).uniform(0.3, 3, ROWS)
        small, large = (free_run(settings, *plant(noise), weights * k) for k in (1e-9, 1e307))
        assert small[0].noise_.sd == pytest.approx(large[0].noise_.sd, rel=1e-3)
        np.testing.assert_allclose(small[1], large[1], atol=SD / 100)

    def test_idle_inputs(self, settings, noise):
        U, y = plant(noise)
        idle = pd.DataFrame(np.random.default_rng(1).lognormal(size=(ROWS, 5))).add_prefix("v")
        narx = NARX(**SETTINGS[settings]).fit(U.join(idle).assign(level=5.0), y)
        assert set(narx.terms_) == set(PLANT)


def test_inputs_with_rare_peaks_do_not_fail_white_residuals():
    rng, failed = np.random.default_rng(0), 0
    for _ in range(100):
        recording = Recording(rng.lognormal(size=(8, ROWS)) * 1e90, 0)
        inputs = {f"u{s}": s for s in range(1, 8)}
        with np.errstate(all="raise"):
            tests = residual_correlations(rng.normal(size=ROWS) * 1e90, recording, inputs)
        worst = max(abs(test.values / test.standard_errors).max() for test in tests)
        failed += worst > limit_for(tests, 0.05)
    assert failed <= 12


@pytest.mark.parametrize(
    ("inputs", "drive"),
    [
        (30, {"u1[t-1]": 0.8, "u5[t-2]^2": 1}),
        (20, {"u1[t-1]": 0.8, "u5[t-2]^3": 1}),
        (30, {"u4[t-1]": 0.5, "u1[t-1]*u8[t-2]": 1}),
        (30, {f"u{j}[t-{1 + j % 3}]": 0.4 for j in range(1, 9)} | {"u15[t-1]^3": 1}),
    ],
)
def test_a_product_is_found_among_many_inputs(inputs, drive):
    rng = np.random.default_rng(0)
    u = rng.uniform(-1, 1, (620, inputs))
    signals = {f"u{j + 1}": own for j, own in enumerate(u.T)}
    y = lfilter([1], [1, -0.5], value(drive, signals, np.arange(620)) + rng.normal(0, 0.05, 620))
    assert set(NARX().fit(u[20:], y[20:]).terms_) == {"y[t-1]", *drive}


@pytest.mark.parametrize("lags", [(), (4, 4, 3)])
@pytest.mark.parametrize(("du", "dy"), [(1e4, 1e4), (0, 101_325)])
def test_a_cubic_about_a_large_level_is_nearly_as_accurate(lags, du, dy):
    new_u, new_y = noisy("white", 99, S3, sd=0)

    def error(seed, du, dy):
        u, y = noisy("white", seed, S3, sd=0.01)
        return NARX(*lags).fit(u + du, y + dy).rmse(new_u + du, new_y + dy)

    # Beside the five coefficients, the data must tell those that the offsets bring.
    assert np.median([error(seed, du, dy) / error(seed, 0, 0) for seed in range(5)]) < 2


def test_products_keep_their_centres_only_where_digits_would_be_lost(tmp_path):
    u, y = noisy("white", 0, S3, sd=0.01)
    assert "y[t-1]^3" in NARX(2, 2, 3).fit(u + 3, y + 3).terms_
    narx = NARX(2, 2, 3).fit(u + 1e4, y + 1e4)
    assert any(term.startswith("(y[t-1]-10000") for term in narx.terms_)
    assert size_without_offsets(narx._training.estimates[0]) == 3
    narx.save(tmp_path / "model.json")
    runs = (m.simulate(u + 1e4, y[:2] + 1e4) for m in (narx, NARX.load(tmp_path / "model.json")))
    np.testing.assert_array_equal(*runs)


def test_a_study_records_shifted_products_as_their_own_candidates():
    u, y = noisy("white", 0, S3, sd=0.01)
    study = {
        "data": {"file": pd.DataFrame({"u": u, "y": y + 1000}), "output": "y", "subsample": 1},
        "candidates": {"family": "polynomial", "output_lags": 2, "input_lags": 2, "degree": 3},
        "methods": {"exchange": {}},
    }
    found = termsift.run(study, replications=1, workers=1)["coefficient"].squeeze().to_series()
    found = found[found.fillna(0) != 0]
    assert set(found.index) == {*S3, "1", "y[t-1]", "u[t-1]", "y[t-1]^2"}
    assert found["y[t-1]^2"] == pytest.approx(-3000 * found["y[t-1]^3"], rel=1e-3)


def test_a_term_that_is_no_candidate_is_credited_to_none():
    fit = NARX(2, 2, 2).fit(*noisy("white", 0))._training
    linear = Polynomial(output_lags=2, input_lags=2).catalogue(fit.layout, 0)
    places, _ = fit.estimates[0].subset_in(linear, fit.layout.signals)
    assert [linear.names[j] for j in places] == ["y[t-1]", "u[t-2]"]
