"""How far a model's coefficients may be off, if its terms had been fixed beforehand."""

import numpy as np

from termsift_tasks.algebra.least_squares import least_squares
from termsift_tasks.algebra.problems import stored_columns
from termsift_tasks.arrays import Floats, Ints
from termsift_tasks.identification.estimate import Estimate, weighted
from termsift_tasks.identification.stages.moving_average import lagged_errors


def covariance(estimate: Estimate) -> Floats:
    """Return it under the estimate's noise model. Any lagged-noise terms come last."""
    task = estimate.task
    fixed = np.flatnonzero(np.equal(*task.rules.limits_of(estimate.chosen)))
    if estimate.covariance is not None:
        return _given(estimate.covariance, fixed)
    problems = weighted(task.problems, task.roots)
    columns = stored_columns(problems, 0, estimate.chosen)
    if order := len(estimate.noise.moving_average):
        columns = np.vstack([columns, lagged_errors(estimate.errors(), order, task.recording)])
        target = estimate.errors()
    else:
        target = estimate.errors() if len(fixed) else problems.targets[0]
    columns[fixed] = 0
    found = least_squares(columns, target).covariance
    found[fixed] = found[:, fixed] = 0
    return found


def _given(spread: Floats, fixed: Ints) -> Floats:
    """The covariance that is left once some coefficients are known."""
    for k in fixed:
        spread = spread - np.outer(spread[k], spread[k]) / (spread[k, k] or 1)
        spread[k] = spread[:, k] = 0
    return spread


def standard_errors(estimate: Estimate) -> Floats:
    """Return the standard errors of the chosen terms' coefficients."""
    return np.sqrt(np.diag(covariance(estimate)))[: len(estimate.chosen)]
