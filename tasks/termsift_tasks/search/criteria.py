"""The criteria that score a model: n ln(RSS / n), plus a penalty for its size and for each term."""

import functools
import math
from collections import Counter
from collections.abc import Callable
from itertools import chain, zip_longest

import numpy as np

from termsift_tasks.arrays import Flags, Floats, Ints
from termsift_tasks.catalogue import Catalogue

FALSE_ENTRY = 0.025  # the chance that `graded` allows for noise to add a term to a model

# The penalty for each size k from 0 to the m candidates on offer, with n rows.
Criterion = Callable[[int, Floats, int], Floats]


def mdl(n: int, k: Floats, m: int) -> Floats:
    """Equation 1 of Grüter and Vesin, which is also the BIC."""
    return k * math.log(n)


def ebic(n: int, k: Floats, m: int) -> Floats:
    """The extended BIC with γ = 1, in its form for many candidates."""
    return k * (math.log(n) + 2 * math.log(m))


def graded(n: int, k: Floats, m: int) -> Floats:
    """The EBIC, made safe on few rows. Its 2 ln m for each term is left to `term_penalties`."""
    return k * math.log(n) + _small_sample_penalties(n, m)


def aic(n: int, k: Floats, m: int) -> Floats:
    return 2.0 * k


def aicc(n: int, k: Floats, m: int) -> Floats:
    return 2 * k + np.where(k < n - 1, 2 * k * (k + 1) / np.maximum(n - k - 1, 1), np.inf)


def press(n: int, k: Floats, m: int) -> Floats:
    """No penalty: the sum of squared leave-one-out errors takes the place of the RSS."""
    return np.zeros(len(k))


CRITERIA: dict[str, Criterion] = {f.__name__: f for f in (mdl, ebic, graded, aic, aicc, press)}
OTHER_NAMES = {"bic": "mdl"}


def size_penalties(criterion: str, rows: int, offered: int) -> Floats:
    """Return the penalty for each size, from 0 to the number of candidates on offer."""
    return CRITERIA[criterion](rows, np.arange(offered + 1, dtype=np.float64), offered)


def term_penalties(criterion: str, catalogue: Catalogue, offered: Flags) -> Floats:
    """The EBIC gives each of m terms a prior of 1 / m. `graded` gives simpler ones more."""
    penalties = np.zeros(len(catalogue))
    if criterion == "graded":
        penalties[offered] = -2 * np.log(graded_prior(catalogue, offered))
    return penalties


@functools.lru_cache(maxsize=64)
def _small_sample_penalties(n: int, m: int) -> Floats:
    """What the EBIC's penalty lacks at each size, when the residual has few degrees of freedom.

    The k-th term must pass its F test as the best of all that are left. And the penalty must grow
    as fast as the fit of the best of all subsets to noise, by a Chernoff bound.
    """
    from scipy.special import betaincinv

    k = np.arange(1, min(m, n - 1) + 1)
    alone = -n * np.log(betaincinv((n - k) / 2, 0.5, FALSE_ENTRY / (m - k + 1)))
    subsets = np.cumsum(2 * np.log((m - k + 1) / k) + np.log((n - k + 1) / k))
    together = n / (n - k) * (subsets - 4 * math.log(FALSE_ENTRY))
    needed = np.maximum(alone, np.diff(together, prepend=together[:1]))
    lacking = np.zeros(m + 1)
    lacking[k] = np.maximum(needed - math.log(n) - 2 * math.log(m), 0)
    return lacking.cumsum()


def graded_prior(catalogue: Catalogue, offered: Flags) -> Floats:
    """The chance of drawing each offered candidate, when the lags and degree are only upper bounds.

    Draw a degree and a horizon, all pairs alike, and then each factor from the lags within that
    horizon. The constant counts as a linear term, so a plain table's candidates are all alike.
    """
    degrees = np.maximum(catalogue.degrees, 1)[offered]
    horizons, orderings = (values[offered] for values in _horizons_and_orderings(catalogue))
    column = np.unique(horizons, return_inverse=True)[1]
    prior = np.empty(len(degrees))
    for degree in np.unique(degrees):
        some = degrees == degree
        within = np.bincount(column[some], orderings[some], column.max() + 1).cumsum()
        chance = np.divide(1, within, out=np.zeros(len(within)), where=within > 0)
        prior[some] = orderings[some] * chance[::-1].cumsum()[::-1][column[some]]
    return prior / prior.sum()


@functools.lru_cache(maxsize=64)
def _horizons_and_orderings(catalogue: Catalogue) -> tuple[Ints, Floats]:
    """A term's horizon is its furthest lag, counted among the lags on offer for each signal."""
    factors = sorted(set(chain.from_iterable(catalogue.products)))
    places, counts = {}, Counter[int]()
    for lagged in sorted({factor[:2] for factor in factors}):
        places[lagged] = counts[lagged[0]]
        counts[lagged[0]] += 1
    numbers = {None: -1} | {factor: number for number, factor in enumerate(factors)}
    place_of = np.array([*(places[factor[:2]] for factor in factors), 0])
    horizons, orderings = np.zeros(len(catalogue), np.int64), np.ones(len(catalogue))
    before, power = np.full(len(catalogue), -1), np.zeros(len(catalogue))
    for count, column in enumerate(zip_longest(*catalogue.products), 1):
        in_place = np.full(len(catalogue), -1)
        in_place[: len(column)] = [numbers[factor] for factor in column]
        before, power = (
            in_place,
            np.where(in_place == before, power + 1, 1),
        )  # equal factors are adjacent
        horizons = np.maximum(horizons, place_of[in_place])
        orderings = np.where(in_place < 0, orderings, orderings * count / power)
    return horizons, orderings
