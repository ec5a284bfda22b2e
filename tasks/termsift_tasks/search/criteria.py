"""The criteria that score a model: n ln(RSS / n), plus a charge for its size and for each term."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from termsift_tasks.arrays import Floats, Ints


class Charges(NamedTuple):
    by_size: Floats
    by_term: Floats


# Each takes the rows n, every model size k, and the degree of each candidate on offer.
Criterion = Callable[[int, Ints, Ints], Charges]


def mdl(n: int, k: Ints, degrees: Ints) -> Charges:
    """Equation 1 of Grüter and Vesin, which is also the BIC."""
    return Charges(k * math.log(n), np.zeros(len(degrees)))


def ebic(n: int, k: Ints, degrees: Ints) -> Charges:
    """The extended BIC with γ = 1, in its form for many candidates."""
    return Charges(k * (math.log(n) + 2 * math.log(len(degrees))), np.zeros(len(degrees)))


def aic(n: int, k: Ints, degrees: Ints) -> Charges:
    return Charges(2.0 * k, np.zeros(len(degrees)))


def aicc(n: int, k: Ints, degrees: Ints) -> Charges:
    correction = np.where(k < n - 1, 2 * k * (k + 1) / np.maximum(n - k - 1, 1), np.inf)
    return Charges(2 * k + correction, np.zeros(len(degrees)))


def press(n: int, k: Ints, degrees: Ints) -> Charges:
    """Charges nothing: the sum of squared leave-one-out errors takes the place of the RSS."""
    return Charges(np.zeros(len(k)), np.zeros(len(degrees)))


CRITERIA: dict[str, Criterion] = {
    "mdl": mdl,
    "ebic": ebic,
    "aic": aic,
    "aicc": aicc,
    "press": press,
}
OTHER_NAMES = {"bic": "mdl"}
