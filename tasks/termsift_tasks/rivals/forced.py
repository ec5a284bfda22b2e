"""Keep the forced terms out of a method's way: take out what they explain, and fit them last."""

import numpy as np

from termsift_tasks.algebra.problems import LARGEST, SMALLEST, stored_columns
from termsift_tasks.arrays import Floats, Ints
from termsift_tasks.rivals.tuning import Case


def table_of(case: Case, candidates: Ints) -> Floats:
    """Return some candidates, as (rows, candidates)."""
    return stored_columns(case.problems, 0, candidates).T


def root_mean_squares(table: Floats) -> Floats:
    """Return each column's RMS. Raise FloatingPointError unless it is of ordinary size or 0."""
    with np.errstate(all="ignore"):
        norms = np.sqrt((table**2).sum(axis=0))
    if (table.any(axis=0) & ~((norms > SMALLEST) & (norms < LARGEST))).any():
        raise FloatingPointError
    return norms / np.sqrt(len(table))


def regress_out(forced: Floats, table: Floats) -> tuple[Floats, Floats]:
    """Regress each column of `table` on `forced`, and return the coefficients and residuals."""
    scales = root_mean_squares(forced)
    scales[scales == 0] = 1
    weights = np.linalg.lstsq(forced / scales, table)[0] / scales[:, None]
    return weights, table - forced @ weights
