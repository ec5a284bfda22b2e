"""The likelihood and its filter, against a dense Gaussian formula, statsmodels and SciPy."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import least_squares, minimize
from statsmodels.tsa.statespace.mlemodel import MLEModel

from noisy_data import RIG, noisy, respond
from termsift import NARX
from termsift.modelling.narx.training import NarxTraining
from termsift.tables.signals import as_signals
from termsift_tasks.identification.estimate import Subset
from termsift_tasks.identification.likelihood.fitter import LINEARIZE, Fitter
from termsift_tasks.identification.likelihood.sensitivities import linearized_table
from termsift_tasks.identification.likelihood.starts import without_common_factors
from termsift_tasks.identification.likelihood.whitening import NO_COLOUR
from termsift_tasks.terms import term_name

LAGS = 2


def tasks_of(u, y, **settings):
    settings = {"family": "polynomial", "output_lags": LAGS, "input_lags": LAGS} | settings
    fit = NarxTraining(as_signals(u, y), {"algorithm": "ols"} | settings, 0)
    return [estimate.task.with_hidden_lags() for estimate in fit.estimates]


def linearized(tasks, subset, noise, place="both", ridge=None):
    """The fitter, its fit at these parameters, the size of that fit's basis, and the criterion."""
    fitter = Fitter(tasks, place, NO_COLOUR, ridge)
    trial, fit, size = fitter._descend(subset, np.array(noise, float), LINEARIZE)
    return fitter, fit, size, trial.score - fitter._penalty(subset.chosen)


def linear_data(seed, missing, inside=0.3, sensor=0.3, samples=300):
    rng = np.random.default_rng(seed)
    u = rng.normal(size=samples)
    model = {"y[t-1]": 1.2, "y[t-2]": -0.6, "u[t-1]": 0.5}
    y = respond(model, u, rng.normal(0, inside, samples)) + rng.normal(0, sensor, samples)
    y[10:-10][rng.random(samples - 20) < missing] = np.nan
    return u, y


def kalman(u, y, a1, a2, b, inside, sensor):
    """statsmodels' filter, from the first two measurements. The last two are variances."""
    model, transition = MLEModel(y[2:], k_states=2, k_posdef=1), np.array([[a1, a2], [1, 0]])
    model["design"], model["transition"], model["selection"] = [[1, 0]], transition, [[1], [0]]
    model["obs_cov"], model["state_cov"] = [[sensor]], [[inside]]
    model["state_intercept"] = np.array([b * u[2:], 0 * u[2:]])
    model.ssm.initialize_known(
        transition @ y[1::-1] + [b * u[1], 0],
        sensor * transition @ transition.T + np.diag([inside, 0]),
    )
    model.ssm.tolerance = 0
    return model.ssm.filter()


@settings(max_examples=30, deadline=None, derandomize=True)
@given(
    st.integers(0, 2**32),
    st.integers(1, 2),
    st.floats(-6, 6),
    st.floats(0, 0.3),
    st.floats(0.2, 0.7),
)
def test_the_likelihood_is_that_of_a_dense_gaussian(seed, outputs, log_ratio, missing, size):
    """Any linear model, stable or not. The criterion is for the best scale of each output."""
    rng, samples = np.random.default_rng(seed), 40
    u, y = rng.normal(size=samples), rng.normal(size=(samples, outputs))
    y[5:-5][rng.random((samples - 10, outputs)) < missing / outputs**3] = np.nan
    tasks = tasks_of(u, y)
    candidates = len(tasks[0].catalogue)
    coefficients = rng.uniform(-size, size, (outputs, candidates)) / outputs
    subset = Subset(np.arange(coefficients.size), coefficients.ravel())
    scales = rng.uniform(0.5, 2, outputs)
    fitter, *_, criterion = linearized(tasks, subset, [[log_ratio] * outputs, scales])

    # The true outputs solve `system @ x = drive + noise`, where the first are their measurements.
    system, drive = np.eye(y.size), np.zeros(y.shape)
    drive[:LAGS] = y[:LAGS]
    for t in range(LAGS, samples):
        for output, own in enumerate(coefficients):
            for term, weight in zip(tasks[0].terms.terms, own, strict=True):
                if term and term[0].signal < outputs:
                    system[t * outputs + output, (t - term[0].lag) * outputs + term[0].signal] -= (
                        weight
                    )
                else:
                    drive[t, output] += weight * (u[t - term[0].lag] if term else 1)
    inside = np.tile(scales / (1 + np.exp(-log_ratio)), (samples, 1))
    sensor = np.tile(scales, (samples, 1)) - inside
    inside[:LAGS] = sensor[:LAGS]
    inverse = np.linalg.inv(system)
    covariance = inverse * inside.ravel() @ inverse.T + np.diag(sensor.ravel())
    seen = np.flatnonzero(~np.isnan(y.ravel()))[LAGS * outputs :]
    factor = np.linalg.cholesky(covariance[np.ix_(seen, seen)])
    errors = np.linalg.solve(factor, (y.ravel() - inverse @ drive.ravel())[seen])
    expected = 0
    for output, task in enumerate(tasks):
        own = np.searchsorted(seen, task.recording.samples * outputs + output)
        expected += (
            len(own) * np.log(np.mean(errors[own] ** 2)) + 2 * np.log(np.diag(factor)[own]).sum()
        )
    assert len(fitter.data.samples) > 10 * outputs
    assert criterion == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("missing", [0, 0.2, 0.7])
def test_the_fit_and_its_predictions_are_those_of_statsmodels(missing):
    u, y = linear_data(1, missing)
    terms = {"include": ["y[t-1]", "y[t-2]", "u[t-1]"]}
    narx = NARX(2, 1, 1, n_terms=3, noise="both", choose_by="criterion", options=terms).fit(u, y)
    variances = narx.noise_.white_sd**2 * np.array(
        [1 - narx.noise_.sensor_share, narx.noise_.sensor_share]
    )
    filtered = kalman(u, y, *narx.coef_, *variances)
    np.testing.assert_allclose(narx.predict(u, y)[2:], filtered.forecasts[0], atol=1e-9)

    def deviance(parameters):
        return -2 * kalman(u, y, *parameters[:3], *np.exp(parameters[3:])).llf

    best = minimize(deviance, [1.2, -0.6, 0.5, -2, -1])
    assert (abs(narx.coef_ - best.x[:3]) < 0.05 * narx.standard_errors_).all()
    np.testing.assert_allclose(variances, np.exp(best.x[3:]), rtol=0.08)
    estimate, seen = narx._training.estimates[0], np.count_nonzero(~np.isnan(y[2:]))
    penalty = Fitter([estimate.task], "both", NO_COLOUR)._penalty(estimate.chosen)
    assert estimate.score - penalty + seen * (1 + np.log(2 * np.pi)) == pytest.approx(
        best.fun, abs=0.01
    )


def test_a_prediction_several_steps_ahead_is_the_filters_without_those_measurements():
    u, y = linear_data(2, 0.1)
    narx = NARX(2, 1, 1, noise="both", choose_by="criterion").fit(u, y)
    ahead = narx.predict(u, y, steps=4)
    for t in (3, 50, 299):
        blind = np.where(np.arange(300) > max(t - 4, 1), np.nan, y)
        assert ahead[t] == pytest.approx(narx.predict(u, blind)[t])


FAMILIES = {
    "polynomial": {"degree": 3},
    "functions": {"degree": 2, "functions": ["sin", "cos", "tanh", "exp"]},
    "roots": {"degree": 1, "functions": ["sqrt", "abs", "log"]},
    "rbf": {"family": "rbf", "centres": 12},
}


@pytest.mark.parametrize("family", FAMILIES)
def test_the_sensitivities_of_a_free_run_are_finite_differences(family):
    plant = {"y[t-1]": 0.6, "y[t-2]^2": -0.05, "u[t-1]": 0.5, "1": 0.8}
    u, y = noisy("sensor", 0, plant, samples=120)
    (task,) = tasks_of(u, y, n_terms=4, **FAMILIES[family])
    (subset,) = task.least_squares([task.search().chosen])
    fitter, fit, size, _ = linearized([task], subset, [[-np.inf], [1]], "sensor", ridge=0.0)
    listed = np.union1d(
        subset.chosen, len(task.catalogue) - np.arange(1, 20) % len(task.catalogue) - 1
    )
    at = subset.carried_to(listed).coefficients
    names = [term_name(term, ("y", "u")) for term in task.terms.placed_terms(listed)]

    def run(coefficients):
        return respond(dict(zip(names, coefficients, strict=True)), u, None, y, range(2, 120))[2:]

    np.testing.assert_allclose(fit.errors, y[2:] - run(at), atol=1e-10)
    table = linearized_table(fitter.data, fit, size, listed, 0 * listed, at)[0]
    slopes = [(run(at + h) - run(at - h)) / 2e-6 for h in 1e-6 * np.eye(len(at))]
    np.testing.assert_allclose(table[:, :118], slopes, atol=1e-6, rtol=1e-6)


@pytest.mark.parametrize("has_weights", [False, True])
def test_under_sensor_noise_a_stable_plant_is_fitted_to_its_free_run(has_weights):
    u, y = noisy("sensor", 3, RIG | {"y[t-1]^2": -0.1}, samples=200)
    weights = np.random.default_rng(0).uniform(0.3, 3, 200) if has_weights else np.ones(200)
    narx = NARX(2, 2, 2, noise="sensor", choose_by="criterion").fit(u, y, weights)

    def errors(parameters):
        start = np.concatenate([y[:1], parameters[-1:], y[2:]])
        run = respond(
            dict(zip(narx.terms_, parameters, strict=False)), u, None, start, range(2, 200)
        )
        return (np.sqrt(weights) * (y - run))[1:]

    best = least_squares(errors, [*np.round(narx.coef_, 1), y[1]], method="lm")
    variance = 2 * best.cost / (199 - len(best.x))
    standard_errors = np.sqrt(variance * np.diag(np.linalg.inv(best.jac.T @ best.jac)))[:-1]
    assert (abs(narx.coef_ - best.x[:-1]) < 0.1 * standard_errors).all()
    np.testing.assert_allclose(narx.standard_errors_, standard_errors, rtol=0.02)


def test_a_common_factor_may_have_cancelled_the_outputs_first_lag():
    """(1 + 0.8/z) times (1 - 0.8/z) has no term in 1/z."""
    u, y = np.random.default_rng(0).normal(size=(2, 100))
    (task,) = tasks_of(u, y)
    names = task.catalogue.names
    chosen = np.array([names.index(name) for name in ("y[t-2]", "u[t-1]", "u[t-2]")])
    (deflated,) = without_common_factors(task, chosen)
    assert [names[j] for j in deflated] == ["y[t-1]", "u[t-1]"]
