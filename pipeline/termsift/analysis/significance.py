"""Tests of paired differences."""

import numpy as np

from termsift.analysis.intervals import NORMAL_QUANTILE
from termsift_tasks.arrays import Floats, Ints


def sign_test(wins: Ints, losses: Ints) -> Floats:
    """Exact and two-sided. On a proportion, this is McNemar's test."""
    from scipy.special import bdtr

    discordant = wins + losses
    tail = bdtr(np.minimum(wins, losses), np.maximum(discordant, 1), 0.5)
    return np.minimum(2 * tail, 1)


def t_test(mean: Floats, se: Floats, n: Ints) -> Floats:
    """Two-sided. Without any spread there is no test, unless there is no difference either."""
    from scipy.special import stdtr

    statistic = np.divide(abs(mean), se, out=np.where(mean == 0, 0, np.nan), where=se > 0)
    return 2 * stdtr(n - 1, -statistic)


def proportions_interval(difference: Floats, discordant: Ints, n: Ints) -> dict[str, Floats]:
    """Bonett and Price's, which keeps its coverage when few pairs disagree."""
    middle = difference * n / (n + 2)
    half = NORMAL_QUANTILE * np.sqrt(((discordant + 2) / (n + 2) - middle**2) / (n + 2))
    return {"low": np.maximum(middle - half, -1), "high": np.minimum(middle + half, 1)}


def holm(p_values: Floats) -> Floats:
    """Adjusted p-values. A missing one is no test."""
    p_values = np.asarray(p_values)
    order = np.argsort(p_values)
    remaining = np.count_nonzero(~np.isnan(p_values)) - np.arange(len(order))
    adjusted = np.empty(len(order))
    adjusted[order] = np.minimum(np.maximum.accumulate(remaining * p_values[order]), 1)
    return adjusted
