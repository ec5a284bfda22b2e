"""The kernels of differential equations, against SciPy and dense Gaussian algebra."""

import numpy as np
import pytest

from flows import lorenz_rates, solved
from termsift_tasks.flow import Flow, input_stages, integrate, rates_at, slopes_at
from termsift_tasks.identification.ode import collocation, smoother
from termsift_tasks.identification.ode.start import grid_of
from termsift_tasks.sources.equation import parse_rates

LORENZ = ("dx/dt = 10*(y - x)", "dy/dt = x*(28 - z) - y", "dz/dt = x*y - 8/3*z")
DRIVEN = ("d2x/dt2 = -sin(x) - 0.3*x'*abs(x') + u*y", "d2y/dt2 = x*y' - y^3")


def flow_of(texts, inputs=()):
    return Flow.of(*parse_rates(texts, inputs)[1:])


def test_rates_and_slopes_agree_with_the_formula_and_its_differences():
    flow, points = flow_of(DRIVEN, ("u",)), np.random.default_rng(0).normal(size=(5, 20))
    x, y, vx, vy, u = points
    expected = [vx, vy, -np.sin(x) - 0.3 * vx * abs(vx) + u * y, x * vy - y**3]
    np.testing.assert_allclose(rates_at(flow, points), expected)
    for signal, nudge in enumerate(1e-6 * np.eye(5)[..., None]):
        change = (rates_at(flow, points + nudge) - rates_at(flow, points - nudge)) / 2e-6
        np.testing.assert_allclose(slopes_at(flow, points)[:, signal], change, atol=1e-7)


@pytest.mark.parametrize("step", [0.002, 0.01, 0.2])
def test_the_integrator_agrees_with_scipy_at_any_step(step):
    steps = np.full(round(3 / step), step)
    nothing, start = np.empty((3, 0, len(steps))), np.array([-8.0, 8, 27])
    path = integrate(flow_of(LORENZ), start, steps, nothing, np.zeros((3, len(steps))), 1e-8)
    expected = solved(lorenz_rates, start, np.cumsum([0, *steps]))
    np.testing.assert_allclose(path.T, expected, atol=1e-4)


def test_a_run_that_escapes_ends_in_nan():
    steps = np.full(20, 0.1)
    flow = flow_of(("dx/dt = x^2",))
    path = integrate(flow, np.ones(1), steps, np.empty((3, 0, 20)), np.zeros((1, 20)), 1e-8)[0]
    np.testing.assert_allclose(path[:9], 1 / (1 - np.arange(9) / 10), rtol=1e-6)
    assert np.isnan(path[11:]).all()


def test_a_smooth_input_is_followed_between_its_samples():
    times = np.cumsum(np.random.default_rng(0).uniform(0.05, 0.15, 50))
    stages = input_stages(np.sin(times)[None], np.diff(times), False)
    np.testing.assert_allclose(stages[1, 0], np.sin((times[1:] + times[:-1]) / 2), atol=1e-4)


def test_the_rules_error_is_of_the_fourth_order_and_is_estimated():
    flow, sizes = flow_of(LORENZ), []
    for step in (0.02, 0.01):
        times = np.arange(0, 1.001, step)
        path = np.ascontiguousarray(solved(lorenz_rates, [-8, 8, 27], times).T)
        grid = grid_of(np.vstack([path, times]), 3, True)
        defects = collocation.linearize(flow, grid, path).defects
        sizes.append(np.sqrt(np.mean(defects**2)) / step)
        estimated = collocation.rule_errors(flow, grid, path)
        assert np.linalg.norm(estimated + defects) < 0.15 * np.linalg.norm(defects)
    assert sizes[0] / sizes[1] == pytest.approx(16, rel=0.1)


@pytest.mark.parametrize("seed", range(8))
def test_the_filter_and_the_smoother_agree_with_dense_gaussian_algebra(seed):
    """With missing values, a second run, uneven steps, an input and hidden velocities."""
    rng, flow, count = np.random.default_rng(seed), flow_of(DRIVEN, ("u",)), 14
    recording = np.vstack([rng.normal(size=(3, count)), np.cumsum(rng.uniform(0.1, 0.3, count))])
    recording[rng.integers(2, size=3), [2, 4, 10]], recording[:, 7] = np.nan, np.nan
    grid = grid_of(recording, 2, bool(seed % 2))
    nodes, path = len(grid.samples), rng.normal(0, 0.5, (4, len(grid.samples)))
    variances = smoother.Variances(*(rng.uniform(0.1, 2, size) for size in (2, 4, 4)))
    steps = collocation.linearize(flow, grid, path)
    gains = smoother.gains_for(grid, steps, variances)

    chain, shifts = np.eye(4 * nodes), np.zeros((nodes, 4))
    noises = np.tile(variances.start, (nodes, 1))
    for k in np.flatnonzero(grid.steps):
        chain[4 * k + 4 : 4 * k + 8, 4 * k : 4 * k + 4] = -steps.transitions[..., k]
        shifts[k + 1], noises[k + 1] = steps.defects[:, k], variances.inside * grid.steps[k]
    spread = np.linalg.inv(chain)
    mean = path.T.ravel() + spread @ shifts.ravel()
    covariance = spread * noises.ravel() @ spread.T
    node, output = np.nonzero(~np.isnan(grid.measured.T))
    seen = 4 * node + output
    total = covariance[np.ix_(seen, seen)] + np.diag(variances.sensor[output])
    errors, precision = grid.measured[output, node] - mean[seen], np.linalg.inv(total)

    terms, ends = np.empty(0, np.int64), np.zeros(4, np.int64)
    table = smoother.whitened(grid, steps, gains, path, np.empty((0, 2, nodes - 1)), terms, ends)
    assert gains.log_determinant == pytest.approx(np.linalg.slogdet(total)[1])
    assert np.square(table).sum() == pytest.approx(errors @ precision @ errors)
    smoothed = smoother.smooth(grid, steps, gains, variances, path, steps.defects)
    expected = mean + covariance[:, seen] @ precision @ errors
    np.testing.assert_allclose(smoothed.path.T.ravel(), expected, atol=1e-9)
    surprises = precision @ errors / np.sqrt(np.diag(precision))
    np.testing.assert_allclose(smoothed.surprises[output, node], surprises, atol=1e-9)
