"""Sample weights against weighted least squares, and functions of lagged signals as factors."""

import numpy as np
import pytest

import termsift
from dynamic_data import as_model, columns
from noisy_data import RIG, noisy, respond
from termsift import NARX, TermSelector, TermsiftError, select


def weighted_least_squares(X, y, weights):
    gram = X.T * weights @ X
    coefficients = np.linalg.solve(gram, X.T * weights @ y)
    variance = weights @ (y - X @ coefficients) ** 2 / (np.count_nonzero(weights) - X.shape[1])
    return coefficients, np.sqrt(variance * np.diag(np.linalg.inv(gram)))


@pytest.fixture
def table():
    rng = np.random.default_rng(0)
    X, sds = rng.normal(size=(150, 8)), rng.choice([0.05, 5], 150)
    y, weights = 2 + X[:, 1] - 0.1 * X[:, 4] + sds * rng.normal(size=150), sds**-2
    y[:5], weights[:5] = 1e6, 0
    return X, y, weights


@pytest.mark.parametrize("algorithm", ["exchange", "ols", "exact", "backward"])
@pytest.mark.parametrize("scale", [1, 1e-6])
def test_select_is_weighted_least_squares(table, algorithm, scale):
    X, y, weights = table
    found = select(X, y, algorithm, "ebic", sample_weight=scale * weights)
    assert found.terms == ["1", "x1", "x4"]
    expected = weighted_least_squares(np.c_[np.ones(150), X[:, [1, 4]]], y, weights)
    np.testing.assert_allclose(found.coefficients, expected[0])


def test_a_selector_sees_a_weak_column_only_with_the_weights(table):
    X, y, weights = (values[5:] for values in table)
    assert TermSelector().fit(X, y, weights).get_support(indices=True).tolist() == [1, 4]
    assert not TermSelector().fit(X, y).support_[4]


@pytest.mark.parametrize("lags", [(2, 2, 2), ()])
def test_narx_is_weighted_least_squares(lags):
    sds = np.random.default_rng(1).choice([0.01, 0.3], 500)
    (u, y), weights = noisy("white", 0, sd=sds), sds**-2
    weights[:4] = weights[100:110] = 0
    narx = NARX(*lags).fit(u, y, weights)
    assert set(narx.terms_) == set(RIG)
    X = columns(narx.terms_, {"y": y, "u": u}, np.arange(4, 500))
    expected = weighted_least_squares(X, y[4:], weights[4:])
    np.testing.assert_allclose([narx.coef_, narx.standard_errors_], expected)


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        ([1, 2], "shape"),
        ([-1] * 150, "-1.0 in row 0"),
        ([np.nan] * 150, "nan"),
        ([0] * 150, "zero"),
    ],
)
def test_bad_weights_are_named(table, weights, message):
    with pytest.raises(TermsiftError, match=message):
        select(*table[:2], sample_weight=weights)


@pytest.mark.parametrize("noise", ["white", "sensor"])
@pytest.mark.parametrize(
    ("functions", "model", "level"),
    [
        (["sqrt"], {"y[t-1]": 1, "sqrt(y[t-1])": -0.6, "u[t-1]": 0.6}, 1.2),
        (["abs", "sign"], {"y[t-1]": 0.8, "y[t-1]*abs(y[t-1])": -0.2, "sign(u[t-2])": 0.4}, 0),
        (["sin", "cos"], {"sin(y[t-1])": 0.9, "u[t-1]": 2, "cos(u[t-2])": 1}, 0),
        (["tanh", "exp"], {"tanh(y[t-2])": 0.8, "exp(u[t-1])": 1, "1": -1.2}, 0),
        (["log"], {"y[t-1]": 0.5, "log(u[t-1])": 1}, 1.1),  # the output has no logarithm
    ],
)
def test_functions_are_found_and_simulated(functions, model, level, noise):
    u = level + np.random.default_rng(1).uniform(-1, 1, 500)
    u, y = noisy(noise, 0, model, sd=0.01, u=u)
    narx = NARX(2, 2, 2, functions=functions).fit(u, y)
    assert as_model(narx) == pytest.approx(model, rel=0.05)
    expected = respond(as_model(narx), u, None, y, range(2, 500))
    np.testing.assert_allclose(narx.simulate(u, y[:2])[100:], expected[100:], atol=1e-10)
    assert any("No log was offered of y:" in note for note in narx.notes_) == ("log" in functions)


def test_a_study_of_measured_data_offers_the_logarithms_that_exist():
    u, y = noisy("white", 0, samples=100)
    study = {
        "data": {"file": {"u": u + 2, "y": y}, "output": "y"},
        "candidates": {"family": "polynomial", "output_lags": 1, "input_lags": 1},
        "methods": {"ols": {}},
    }
    study["candidates"]["functions"] = ["log"]
    terms = termsift.run(study, replications=1, workers=1).term.to_numpy().tolist()
    assert terms == ["1", "y[t-1]", "u[t-1]", "log(u[t-1])"]
