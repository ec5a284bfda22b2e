"""What the prediction bands and the intervals of every kind of model share."""

from typing import Annotated, Any, NamedTuple

import numpy as np
from annotated_types import Gt, Le

from termsift_tasks.arrays import Floats

USUAL_LEVEL = 0.95
Level = Annotated[float, Gt(0), Le(0.999)]


class Band(NamedTuple):
    """The two ends, each in the shape of the prediction."""

    low: Any
    high: Any


def independent_directions(covariance: Floats) -> Floats:
    """Rows whose sum, each times a standard normal number, has this covariance."""
    sds = np.sqrt(np.diag(covariance))
    # As correlations, since the coefficients may differ in size by many powers of ten.
    with np.errstate(all="ignore"):
        variances, vectors = np.linalg.eigh(np.nan_to_num(covariance / sds / sds[:, None]))
    return np.sqrt(np.maximum(variances, 0))[:, None] * vectors.T * sds


def runs_outside(runs: int, level: float) -> int:
    """How many of so many random runs lie beyond each end of a band."""
    return max(round((runs + 1) * (1 - level) / 2) - 1, 0)
