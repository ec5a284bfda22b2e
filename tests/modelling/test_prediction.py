"""Predictions, free runs and residual tests of a fitted model."""

import numpy as np
import pytest
from matplotlib.figure import Figure

from dynamic_data import as_model, record, run_model
from termsift import NARX, DivergenceWarning, TermsiftError

U, Y = record(samples=200, sd=0.1)


@pytest.fixture(scope="module")
def narx():
    return NARX(3, 2, 2).fit(U, Y)


@pytest.mark.parametrize("steps", [1, 2, 7])
def test_k_steps_ahead_uses_no_later_measurement(narx, steps):
    expected = Y.copy()
    for t in range(2, len(Y)):
        signals = {"y": Y[: t + 1].copy(), "u": U}
        expected[t] = run_model(as_model(narx), signals, max(t - steps + 1, 2))[-1]
    np.testing.assert_allclose(narx.predict(U, Y, steps), expected, atol=1e-12)


def test_a_free_run_reads_only_the_first_outputs(narx):
    expected = run_model(as_model(narx), {"y": Y.copy(), "u": U}, 2)
    for run in (narx.simulate(U, Y[:2]), narx.simulate(U, Y), narx.predict(U, Y, steps=10**9)):
        np.testing.assert_allclose(run, expected, atol=1e-12)
    first, second = narx.simulate([U, U[:50]], [Y[:2], Y[:2]])
    np.testing.assert_array_equal(first[:50], second)


def test_copied_samples_do_not_count_in_a_score(narx):
    u, y = U[20:26], Y[20:26]
    errors = (narx.simulate(u, y) - y)[2:]
    assert narx.rmse(u, y) == pytest.approx(np.sqrt(np.mean(errors**2)))
    assert narx.score(u, y) == pytest.approx(1 - np.mean(errors**2) / y[2:].var())


def test_divergence_is_announced_and_never_looks_like_data():
    unstable = NARX(1, 1, 2).fit(*record({"y[t-1]^2": 0.5, "u[t-1]": 0.3}))
    with pytest.warns(DivergenceWarning, match="diverged at sample"):
        run = unstable.simulate(U, [3.0])
    assert (run[:4] >= 3).all()
    assert np.isnan(run[10:]).all()
    with pytest.warns(DivergenceWarning):
        assert unstable.score(U, np.r_[3, Y[1:]]) == -np.inf


def test_a_large_input_to_a_stable_model_is_not_divergence():
    linear = NARX(1, 1, 1).fit(*record({"y[t-1]": 0.5, "u[t-1]": 1.0}))
    np.testing.assert_allclose(linear.simulate(1e6 * U, [0]), 1e6 * linear.simulate(U, [0]))


def test_without_an_input_the_length_is_given():
    y = np.sin(0.3 * np.arange(100))
    narx = NARX(2, degree=1).fit(None, y[:50])
    np.testing.assert_allclose(narx.simulate(None, y[:2], samples=100), y, atol=1e-9)
    with pytest.raises(TermsiftError, match="samples=N"):
        narx.simulate(None, y[:2])


@pytest.mark.parametrize(
    ("u", "start", "message"),
    [
        (U, [0.0], "first 2 outputs"),
        (U, [np.nan] * 3, "y_initial has NaN in row"),
        (np.r_[U, np.nan], Y, "u has NaN in row 200"),
        (np.c_[U, U], Y, "2 inputs"),
        (U[:2], Y, "nothing to predict"),
    ],
)
def test_a_simulation_refuses_what_it_cannot_start_from(narx, u, start, message):
    with pytest.raises(TermsiftError, match=message):
        narx.simulate(u, start)


def test_a_right_model_fails_about_once_in_twenty():
    narx = NARX(1, 1, 1, "ols", n_terms=2).fit(*record({"y[t-1]": 0.5, "u[t-1]": 1.0}, sd=0))
    rng, passed = np.random.default_rng(0), []
    for _ in range(200):
        u, y = rng.uniform(-1, 1, 400), rng.normal(size=400)
        for t in range(1, 400):
            y[t] += 0.5 * y[t - 1] + u[t - 1]
        passed.append(narx.residual_tests(u, y).passed)
    assert 0.88 < np.mean(passed) < 0.995


def test_the_tests_point_to_a_missing_square():
    linear = NARX(2, 2, 1).fit(U, Y)
    tests = linear.residual_tests(U, Y)
    square = tests.table.loc["e with past u^2"]
    errors, squares = (Y - linear.predict(U, Y))[2:], (U[2:] - U[2:].mean()) ** 2
    assert (tests.passed, square["passed"], square["lag"]) == (False, False, 1)
    assert square["correlation"] == pytest.approx(np.corrcoef(errors[1:], squares[:-1])[0, 1], 0.02)
    assert [axes.get_title() for axes in tests.plot(Figure()).axes] == list(tests.table.index)


def test_a_run_that_overflows_has_diverged():
    narx = NARX(0, 1, 2).fit(U, np.roll(U, 1) ** 2)
    with pytest.warns(DivergenceWarning):
        assert np.isnan(narx.simulate(U * 1e200, [0])[1:]).all()
