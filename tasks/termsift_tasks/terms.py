"""Polynomial terms, the switches that turn them on, and their names."""

from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

CONSTANT = "1"
NOISE = "e"
LONGEST_LAG = 10_000
RELATIONS = {(True, False): ">", (False, False): ">=", (True, True): "<=", (False, True): "<"}


class Factor(NamedTuple):
    """A lagged signal. Signal 0 is the output, and the inputs follow in their declared order."""

    signal: int
    lag: int


Term = tuple[Factor, ...]  # sorted, with a factor repeated for each power; () is the constant
TIME = Factor(-1, 0)  # t itself: the number of the sample, from 0


class Switch(NamedTuple):
    """1 while a factor is above a threshold, or on it unless `strict`. Otherwise 0."""

    factor: Factor
    threshold: float
    strict: bool = True
    negated: bool = False  # so that it is 1 below the threshold


class SwitchedTerm(NamedTuple):
    switches: tuple[Switch, ...] = ()  # sorted, and at most one for a factor
    factors: Term = ()

    def reads(self) -> Term:
        """Its factors, and those that it compares."""
        return (*(switch.factor for switch in self.switches), *self.factors)


def term_name(term: Term, signals: Sequence[str]) -> str:
    """For example `y[t-1]*u[t-2]^2`."""
    return product_name([factor_name(factor, signals) for factor in term])


def switched_name(term: SwitchedTerm, signals: Sequence[str]) -> str:
    """For example `(y[t-1]>0.2)*u[t-2]` or `(t>=200)`."""
    switches = [
        f"({factor_name(factor, signals)}{RELATIONS[strict, negated]}{number_name(threshold)})"
        for factor, threshold, strict, negated in term.switches
    ]
    return product_name([*switches, *(factor_name(factor, signals) for factor in term.factors)])


def number_name(number: float) -> str:
    return repr(float(number) + 0.0).removesuffix(".0")  # adding 0 takes the sign off -0


def factor_name(factor: Factor, signals: Sequence[str]) -> str:
    if factor == TIME:
        return "t"
    return f"{signals[factor.signal]}[t{f'-{factor.lag}' if factor.lag else ''}]"


def product_name(factors: Sequence[str]) -> str:
    powers = ((name, len(list(repeats))) for name, repeats in groupby(factors))
    return "*".join(name if power == 1 else f"{name}^{power}" for name, power in powers) or CONSTANT
