"""How likely each candidate is to belong in a model, before any data are seen."""

import math
from collections import Counter

import numpy as np

from termsift_tasks.arrays import Flags, Floats, Ints
from termsift_tasks.catalogue import Catalogue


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


def _horizons_and_orderings(catalogue: Catalogue) -> tuple[Ints, Floats]:
    """A term's horizon is its furthest lag, counted among the lags on offer for each signal."""
    places, counts = {}, Counter[int]()
    for factor in sorted({factor for term in catalogue.products for factor in term}):
        places[factor] = counts[factor.signal]
        counts[factor.signal] += 1
    horizons, orderings = np.zeros(len(catalogue), np.int64), np.ones(len(catalogue))
    for j, term in enumerate(catalogue.products):
        horizons[j] = max(map(places.__getitem__, term), default=0)
        powers = map(term.count, set(term))
        orderings[j] = math.factorial(len(term)) / math.prod(map(math.factorial, powers))
    return horizons, orderings
