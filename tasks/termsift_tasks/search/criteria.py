"""The criteria that score a model: n ln(RSS / n), plus a charge for its size and for each term."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from termsift_tasks.arrays import Flags, Floats
from termsift_tasks.catalogue import Catalogue
from termsift_tasks.search.priors import graded_prior


class Charges(NamedTuple):
    by_size: Floats
    by_term: Floats | float = 0.0  # for those on offer


# Each takes the rows n, every model size k, and the catalogue with the candidates on offer.
Criterion = Callable[[int, Floats, Catalogue, Flags], Charges]


def mdl(n: int, k: Floats, catalogue: Catalogue, offered: Flags) -> Charges:
    """Equation 1 of Grüter and Vesin, which is also the BIC."""
    return Charges(k * math.log(n))


def ebic(n: int, k: Floats, catalogue: Catalogue, offered: Flags) -> Charges:
    """The extended BIC with γ = 1, in its form for many candidates."""
    return Charges(k * (math.log(n) + 2 * math.log(offered.sum())))


def graded(n: int, k: Floats, catalogue: Catalogue, offered: Flags) -> Charges:
    """The EBIC gives each of m terms a prior of 1 / m. This gives simpler terms a larger share."""
    return Charges(k * math.log(n), -2 * np.log(graded_prior(catalogue, offered)))


def aic(n: int, k: Floats, catalogue: Catalogue, offered: Flags) -> Charges:
    return Charges(2.0 * k)


def aicc(n: int, k: Floats, catalogue: Catalogue, offered: Flags) -> Charges:
    correction = np.where(k < n - 1, 2 * k * (k + 1) / np.maximum(n - k - 1, 1), np.inf)
    return Charges(2 * k + correction)


def press(n: int, k: Floats, catalogue: Catalogue, offered: Flags) -> Charges:
    """Charges nothing: the sum of squared leave-one-out errors takes the place of the RSS."""
    return Charges(np.zeros(len(k)))


CRITERIA: dict[str, Criterion] = {
    "mdl": mdl,
    "ebic": ebic,
    "graded": graded,
    "aic": aic,
    "aicc": aicc,
    "press": press,
}
OTHER_NAMES = {"bic": "mdl"}
