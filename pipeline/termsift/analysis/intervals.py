"""Standard errors and 95% intervals."""

from typing import Any

import numpy as np

from termsift_tasks.arrays import Floats, Ints

LEVEL = 0.95
NORMAL_QUANTILE = 1.959963984540054
AMPLE_FREEDOM = 10_000  # from here on, a series gives Student's t to 7 digits without SciPy


def proportion(successes: Any, n: Ints) -> dict[str, Floats]:
    """The share, with its standard error and Wilson's interval."""
    share, added = successes / n, NORMAL_QUANTILE**2
    middle = (successes + added / 2) / (n + added)
    half = NORMAL_QUANTILE * np.sqrt(n * share * (1 - share) + added / 4) / (n + added)
    return {
        "share": share,
        "se": np.sqrt(share * (1 - share) / np.where(n > 1, n, np.nan)),
        "low": np.where(share == 0, 0, middle - half),
        "high": np.where(share == 1, 1, middle + half),
    }


def t_interval(mean: Floats, se: Floats, n: Ints) -> dict[str, Floats]:
    counts, places = np.unique(n, return_inverse=True)
    half = _t_quantile(counts - 1)[places] * se
    return {"low": mean - half, "high": mean + half}


def _t_quantile(freedom: Ints) -> Floats:
    if (freedom >= AMPLE_FREEDOM).all():
        return NORMAL_QUANTILE * (1 + (NORMAL_QUANTILE**2 + 1) / (4 * freedom))
    from scipy.special import stdtrit

    return stdtrit(freedom, (1 + LEVEL) / 2)
