"""What one known regression's QR factorization tells of its uncertainty."""

from typing import NamedTuple

import numpy as np

from termsift_tasks.algebra.basis import Basis, factorize, new_basis, write_coefficients
from termsift_tasks.algebra.problems import Problems, column_problems, pick
from termsift_tasks.arrays import Floats
from termsift_tasks.jit import kernel


class Regression(NamedTuple):
    """A column that depends on earlier ones has the coefficient 0 and no standard error."""

    coefficients: Floats
    standard_errors: Floats
    leverages: Floats  # by row


def least_squares(columns: Floats, target: Floats) -> Regression:
    """`columns` has shape (terms, rows)."""
    if not len(columns):
        return Regression(np.empty(0), np.empty(0), np.zeros(len(target)))
    basis, size, rss, coefficients = _factorize(column_problems(columns[None], target[None]))
    lengths = basis.lengths[:size]
    inverse = np.linalg.inv(np.tril(basis.triangle[:size, :size]) / lengths[:, None])
    variance = rss / (len(target) - size) if len(target) > size else np.nan
    errors = np.full(len(coefficients), np.nan)
    errors[basis.terms[:size]] = np.sqrt(variance * (inverse**2).sum(axis=0)) / lengths
    return Regression(coefficients[1:], errors[1:], (basis.vectors[:size] ** 2).sum(axis=0))


@kernel
def _factorize(problems: Problems) -> tuple[Basis, int, float, Floats]:
    """Every candidate but the constant that `column_problems` adds."""
    count = len(problems.offsets)
    basis, coefficients = new_basis(count, problems.targets.shape[1]), np.zeros(count)
    size, rss = factorize(basis, pick(problems, 0), np.arange(1, count))
    write_coefficients(basis, size, coefficients)
    return basis, size, rss, coefficients
