"""The usual standard errors and 95% intervals, which ignore that the terms were selected."""

import math

import numpy as np

from termsift_tasks.algebra import qr
from termsift_tasks.algebra.problems import Problems, pick
from termsift_tasks.arrays import Flags, Floats
from termsift_tasks.identification.procedure import Identification
from termsift_tasks.identification.uncertainty import standard_errors
from termsift_tasks.jit import kernel
from termsift_tasks.replication.scoring import Truth
from termsift_tasks.search.results import Models

LEVEL = 0.95


def interval_measures(
    identified: Identification, models: Models, truth: Truth | None
) -> dict[str, Floats]:
    """Return `standard_error`, and `interval_coverage` if the truth is known.

    A method's own coefficients have no usual interval, so theirs is that of the refitted terms.
    """
    from scipy.special import stdtrit

    procedure, rules = identified.procedure, identified.procedure.rules
    centres, errors = least_squares_errors(identified.batch.problems, models.selected)
    for index, (estimate,) in enumerate(identified.staged):
        if estimate.task.keeps_centres:  # its terms are not the candidates
            errors[index] = np.nan
            continue
        places, values = estimate.subset_in(procedure.catalogue, procedure.signals)
        centres[index, places] = values
        is_known = len(places) == len(estimate.chosen) and not estimate.is_exact
        errors[index, places] = standard_errors(estimate) if is_known else np.nan
    if truth is None:
        return {"standard_error": errors}
    counted = models.selected & (rules.free | truth.among_candidates)
    reach = stdtrit(rules.rows - models.size, (1 + LEVEL) / 2)[:, None] * errors
    covered = np.where(np.isnan(reach), np.nan, abs(centres - truth.coefficients) <= reach)
    with np.errstate(invalid="ignore"):
        coverage = np.where(counted, covered, 0).sum(axis=1) / counted.sum(axis=1)
    return {"standard_error": errors, "interval_coverage": coverage}


@kernel
def least_squares_errors(problems: Problems, selected: Flags) -> tuple[Floats, Floats]:
    """Return each problem's coefficients and their standard errors, by candidate.

    An error is NaN for a term that is not selected or depends on others, and in an exact fit.
    """
    rows, largest = problems.targets.shape[1], 0
    for model in selected:
        largest = max(largest, model.sum())
    coefficients, errors = np.zeros(selected.shape), np.full(selected.shape, np.nan)
    basis, duals = qr.new_basis(largest, rows), np.empty((largest, largest))
    for index in range(len(selected)):
        size, rss = qr.factorize(basis, pick(problems, index), np.nonzero(selected[index])[0])
        qr.write_coefficients(basis, size, coefficients[index])
        if size >= rows or rss <= qr.rss_floor(basis):
            continue
        for k in range(size):
            qr.append_dual(basis, duals, k)
        for k in range(size):
            squares = 0.0
            for i in range(k, size):
                squares += duals[i, k] ** 2
            errors[index, basis.terms[k]] = math.sqrt(squares * rss / (rows - size))
    return coefficients, errors
