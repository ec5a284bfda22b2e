"""A term is a product of factors, and a factor is a function of one lagged signal."""

from collections.abc import Sequence
from enum import IntEnum
from itertools import groupby
from typing import NamedTuple

CONSTANT = "1"
NOISE = "e"
TIME = -1  # in place of a signal: t itself, the number of the sample
LONGEST_LAG = 10_000
HIGHEST_DEGREE = 20


class Function(IntEnum):
    """Each is applied to x, the lagged signal minus the factor's `at`."""

    IDENTITY = 0
    ABOVE = 1  # these four switches are 1 while x compares so with 0
    AT_LEAST = 2
    AT_MOST = 3
    BELOW = 4
    RAMP_AFTER = 5  # max(x, 0)
    RAMP_BEFORE = 6  # min(x, 0)
    # A term of radial factors depends on d, the length of the vector of their x.
    GAUSSIAN = 7  # exp(-d² / width²)
    EXPONENTIAL = 8  # exp(-d / width²)
    SQRT = 9  # 0 where x is negative, as noise can make a level that is near 0
    ABS = 10
    SIGN = 11
    SIN = 12
    COS = 13
    TANH = 14
    EXP = 15
    LOG = 16
    INVERSE = 17  # 1 / x


RELATIONS = {
    Function.ABOVE: ">",
    Function.AT_LEAST: ">=",
    Function.AT_MOST: "<=",
    Function.BELOW: "<",
}
RAMPS = {Function.RAMP_AFTER: Function.AT_LEAST, Function.RAMP_BEFORE: Function.BELOW}
RADIAL = (Function.GAUSSIAN, Function.EXPONENTIAL)
NAMED = {f.name.lower(): f for f in Function if Function.SQRT <= f <= Function.LOG}


class Factor(NamedTuple):
    signal: int  # the outputs come first, and then the inputs in their declared order
    lag: int = 0
    function: Function = Function.IDENTITY
    at: float = 0.0  # a threshold, a border or a centre
    width: float = 1.0

    @property
    def is_switch(self) -> bool:
        return self.function in RELATIONS

    @property
    def argument(self) -> Factor:
        return Factor(self.signal, self.lag)


Term = tuple[Factor, ...]  # in the order of `product`, with a factor for each power; () is 1
Sum = dict[Term, float]  # the coefficient of each term, which is never zero

CANCELLED = 1e-14  # a sum that is this small beside its parts is only their rounding


def product(*factors: Factor) -> Term:
    return tuple(sorted(factors, key=lambda factor: (factor.is_switch, factor)))


def switches(term: Term) -> Term:
    return tuple(factor for factor in term if factor.is_switch)


def add_term(terms: Sum, term: Term, weight: float) -> None:
    """Add to a term's coefficient, and drop the term if that cancels it."""
    terms[term] = terms.get(term, 0.0) + weight
    if abs(terms[term]) <= CANCELLED * abs(weight) < float("inf"):
        del terms[term]


def term_name(term: Term, signals: Sequence[str]) -> str:
    """Return a formula such as `y[t-1]*u[t-2]^2`, `(y[t-1]>0.2)*u[t-2]` or `(t>=200)`."""
    if term and term[0].function in RADIAL:
        squares = "+".join(f"{_shifted_name(factor, signals)}^2" for factor in term)
        root = "sqrt" if term[0].function == Function.EXPONENTIAL else ""
        return f"exp(-{root}({squares})/{number_name(term[0].width)}^2)"
    switches_first = sorted(term, key=lambda factor: not factor.is_switch)
    above = [factor_name(f, signals) for f in switches_first if f.function != Function.INVERSE]
    below = [f._replace(function=Function.IDENTITY) for f in term if f.function == Function.INVERSE]
    return "/".join([product_name(above), *_powers([factor_name(f, signals) for f in below])])


def output_term_name(name: str, output: int, signals: Sequence[str], outputs: int) -> str:
    """Where there are several outputs, a study tells their terms apart as in `y2: u[t-1]`."""
    return name if outputs == 1 else f"{signals[output]}: {name}"


def factor_name(factor: Factor, signals: Sequence[str]) -> str:
    if factor.function in RAMPS:
        switch = factor._replace(function=RAMPS[factor.function])
        return f"{factor_name(switch, signals)}*{_shifted_name(factor, signals)}"
    if factor.is_switch:
        compared = factor_name(factor.argument, signals)
        return f"({compared}{RELATIONS[factor.function]}{number_name(factor.at)})"
    if factor.function != Function.IDENTITY:
        return f"{factor.function.name.lower()}({factor_name(factor.argument, signals)})"
    if factor.at:
        return _shifted_name(factor, signals)
    if factor.signal == TIME:
        return "t"
    return f"{signals[factor.signal]}[t{f'-{factor.lag}' if factor.lag else ''}]"


def product_name(factors: Sequence[str]) -> str:
    return "*".join(_powers(factors)) or CONSTANT


def number_name(number: float) -> str:
    return repr(float(number) + 0.0).removesuffix(".0")  # adding 0 takes the sign off -0


def _powers(factors: Sequence[str]) -> list[str]:
    powers = ((name, len(list(repeats))) for name, repeats in groupby(factors))
    return [name if power == 1 else f"{name}^{power}" for name, power in powers]


def _shifted_name(factor: Factor, signals: Sequence[str]) -> str:
    sign = "+" if factor.at < 0 else "-"
    return f"({factor_name(factor.argument, signals)}{sign}{number_name(abs(factor.at))})"
