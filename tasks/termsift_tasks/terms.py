"""Polynomial terms and their names."""

from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

CONSTANT = "1"
NOISE = "e"
LONGEST_LAG = 10_000


class Factor(NamedTuple):
    """A lagged signal. Signal 0 is the output, and the inputs follow in their declared order."""

    signal: int
    lag: int


Term = tuple[Factor, ...]  # sorted, with a factor repeated for each power; () is the constant


def term_name(term: Term, signals: Sequence[str]) -> str:
    """For example `y[t-1]*u[t-2]^2`."""
    return product_name([factor_name(factor, signals) for factor in term])


def factor_name(factor: Factor, signals: Sequence[str]) -> str:
    return f"{signals[factor.signal]}[t{f'-{factor.lag}' if factor.lag else ''}]"


def product_name(factors: Sequence[str]) -> str:
    powers = ((name, len(list(repeats))) for name, repeats in groupby(factors))
    return "*".join(name if power == 1 else f"{name}^{power}" for name, power in powers) or CONSTANT
