"""The lagged-noise terms e[t-1] to e[t-N] of a NARMAX model, by extended least squares."""

import numpy as np

from termsift_tasks.algebra.least_squares import least_squares
from termsift_tasks.algebra.problems import NO_FACTOR, stored_columns, window_problems
from termsift_tasks.arrays import Floats
from termsift_tasks.identification.estimate import Estimate
from termsift_tasks.models.model import Noise
from termsift_tasks.recording import Recording

MOST_ITERATIONS = 100
SETTLED = 1e-6  # the residuals' change, as a share of their size


def force_lagged_errors(estimate: Estimate) -> Estimate:
    """Search again beside the winner's lagged residuals, so that no term need mimic the noise."""
    task, (problems, rules) = estimate.task, (estimate.task.problems, estimate.task.rules)
    order, count = task.method.noise_lags, len(rules.free)
    columns = stored_columns(problems, 0, estimate.chosen)
    errors = problems.targets[0] - estimate.coefficients @ columns
    offsets = np.pad(problems.offsets, [(0, order), (0, 0)], constant_values=NO_FACTOR)
    offsets[count:, -1] = problems.values.size + len(errors) * np.arange(order)
    values = np.append(problems.values, lagged_errors(errors, order, task.recording))
    forcing = rules._replace(
        forced=np.append(rules.forced, count + np.arange(order)),
        free=np.pad(rules.free, (0, order)),
        offered=np.pad(rules.offered, (0, order), constant_values=True),
        min_size=rules.min_size + order,
        max_size=min(rules.max_size + order, rules.rows),
        size_penalties=np.pad(rules.size_penalties, (order, 0)),
        term_penalties=np.pad(rules.term_penalties, (0, order)),
    )
    extended = window_problems(values[None], offsets, problems.targets)
    return task._replace(problems=extended, rules=forcing).search()


def fit_moving_average(estimate: Estimate) -> Estimate:
    """Regress on the terms and the last fit's lagged residuals, until those stop changing."""
    task, is_term = estimate.task, estimate.chosen < len(estimate.task.catalogue)
    recording, target, order = task.recording, task.problems.targets[0], task.method.noise_lags
    chosen, coefficients = estimate.chosen[is_term], estimate.coefficients[is_term]
    columns, noise = stored_columns(task.problems, 0, chosen), Noise(np.zeros(order))
    residuals = target - coefficients @ columns
    for _ in range(MOST_ITERATIONS):
        regressors = np.vstack([columns, lagged_errors(residuals, order, recording)])
        fitted = least_squares(regressors, target).coefficients
        # Half steps reach the same fixed point, where whole ones can circle it.
        fitted = (fitted + np.append(coefficients, noise.moving_average)) / 2
        coefficients, noise = fitted[: len(chosen)], Noise(_invertible(fitted[len(chosen) :]))
        previous, residuals = residuals, noise.whiten(target - coefficients @ columns, recording)
        if np.linalg.norm(residuals - previous) <= SETTLED * np.linalg.norm(residuals):
            break
    rss = float(residuals @ residuals)
    return estimate._replace(
        chosen=chosen, coefficients=coefficients, noise=noise, rss=rss, whitened=residuals
    )


def lagged_errors(errors: Floats, order: int, recording: Recording) -> Floats:
    """Return the past errors as (lags, rows), with zero where a lag reaches no row."""
    by_sample = np.pad(recording.by_sample(errors), (order, 0))
    return by_sample[order + recording.samples - np.arange(1, order + 1)[:, None]]


def _invertible(noise: Floats) -> Floats:
    """Pull the noise model's roots inside the unit circle, or its residuals would explode."""
    radius = abs(np.roots([1, *noise])).max(initial=0)
    return noise if radius < 1 else noise * (0.99 / radius) ** np.arange(1, len(noise) + 1)
