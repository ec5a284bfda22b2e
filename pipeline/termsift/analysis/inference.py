"""Standard errors, 95% intervals and tests."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.special import bdtr, ndtri, stdtr, stdtrit

from termsift_tasks.arrays import Floats, Ints
from termsift_tasks.replication.variables import Variable

UPPER_TAIL = 0.975
NORMAL_QUANTILE = ndtri(UPPER_TAIL)


def proportion(successes: Any, n: Ints) -> dict[str, Floats]:
    """Return the share, with its standard error and Wilson's interval."""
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
    half = stdtrit(counts - 1, UPPER_TAIL)[places] * se
    return {"low": mean - half, "high": mean + half}


def bounded(
    ends: dict[str, Floats], mean: Floats, records: Sequence[Variable]
) -> dict[str, Floats]:
    """Return the ends of intervals, cut to the bounds of the measures along the last axis."""
    least, most = np.array([(record.least, record.most) for record in records], float).T
    return {
        "low": np.where((ends["low"] < least) & (least <= mean), least, ends["low"]),
        "high": np.where((ends["high"] > most) & (most >= mean), most, ends["high"]),
    }


def sign_test(wins: Ints, losses: Ints) -> Floats:
    """Return the exact two-sided p-value. On a proportion, this is McNemar's test."""
    discordant = wins + losses
    tail = bdtr(np.minimum(wins, losses), np.maximum(discordant, 1), 0.5)
    return np.minimum(2 * tail, 1)


def t_test(mean: Floats, se: Floats, n: Ints) -> Floats:
    """Return the two-sided p-value. Without any spread there is none, unless the mean is 0 too."""
    statistic = np.divide(abs(mean), se, out=np.where(mean == 0, 0, np.nan), where=se > 0)
    return 2 * stdtr(n - 1, -statistic)


def paired_test(
    is_rate: Any, mean: Floats, se: Floats, n: Ints, wins: Ints, losses: Ints
) -> Floats:
    """Return the p-value of paired differences, by their signs if they have no other spread."""
    return np.where(is_rate | (se == 0), sign_test(wins, losses), t_test(mean, se, n))


def proportions_interval(difference: Floats, discordant: Ints, n: Ints) -> dict[str, Floats]:
    """Return Bonett and Price's interval, which keeps its coverage when few pairs disagree."""
    middle = difference * n / (n + 2)
    half = NORMAL_QUANTILE * np.sqrt(((discordant + 2) / (n + 2) - middle**2) / (n + 2))
    return {"low": np.maximum(middle - half, -1), "high": np.minimum(middle + half, 1)}


def holm(p_values: Floats) -> Floats:
    """Adjust p-values by Holm's method. A missing one does not count as a test."""
    p_values = np.asarray(p_values)
    order = np.argsort(p_values)
    remaining = np.count_nonzero(~np.isnan(p_values)) - np.arange(len(order))
    adjusted = np.empty(len(order))
    adjusted[order] = np.minimum(np.maximum.accumulate(remaining * p_values[order]), 1)
    return adjusted
