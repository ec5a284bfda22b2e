"""Standard errors and 95% intervals."""

from typing import Any

import numpy as np

from termsift_tasks.arrays import Floats, Ints

LEVEL = 0.95
NORMAL_QUANTILE = 1.959963984540054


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
    from scipy.special import stdtrit

    counts, places = np.unique(n, return_inverse=True)
    half = stdtrit(counts - 1, (1 + LEVEL) / 2)[places] * se
    return {"low": mean - half, "high": mean + half}
