"""Products of lagged signals, and a table's columns as the case without lags."""

import functools
import math
from dataclasses import dataclass, field
from itertools import combinations_with_replacement
from typing import Annotated, ClassVar, Literal

from annotated_types import Ge, Le

from termsift_tasks.arrays import Floats
from termsift_tasks.candidates.family import LaggedFamily, Lags, check_count
from termsift_tasks.catalogue import Catalogue
from termsift_tasks.recording import Layout
from termsift_tasks.sources.source import Source
from termsift_tasks.streams import Streams
from termsift_tasks.term_set import TermSet
from termsift_tasks.terms import (
    HIGHEST_DEGREE,
    NAMED,
    Factor,
    Function,
    Term,
    factor_name,
    product_name,
)

REMEMBERED = 64  # sets of candidates, of which the choice of lags tries a few dozen

Degree = Annotated[int, Ge(1), Le(HIGHEST_DEGREE)]
FunctionName = Literal["sqrt", "abs", "sign", "sin", "cos", "tanh", "exp", "log"]


@dataclass(frozen=True, kw_only=True)
class Polynomial(LaggedFamily):
    """Products of lagged signals, such as `y[t-1]*u[t-2]^2`.

    Attributes:
        degree: the most factors in a term.
        functions: functions of each lagged signal to offer as further factors, as in
            `sqrt(y[t-1])*u[t-1]`. `sqrt` is 0 below 0.
    """

    family: ClassVar[str] = "polynomial"

    degree: Degree = 1
    functions: tuple[FunctionName, ...] = ()

    def factors(self, layout: Layout) -> list[Factor]:
        return [
            lagged._replace(function=f) if f else lagged
            for lagged in super().factors(layout)
            for f in offered_functions(self.functions)
            if f != Function.LOG or lagged.signal not in layout.not_positive
        ]

    def terms(self, layout: Layout) -> TermSet:
        return all_products(tuple(self.factors(layout)), self.degree)

    def place(self, recordings: Floats, layout: Layout, streams: Streams) -> TermSet:
        return self.terms(layout)

    def catalogue(self, layout: Layout, rows: int) -> Catalogue:
        names = tuple((factor, self._name(factor, layout)) for factor in self.factors(layout))
        return _catalogue(self.terms(layout), names, rows)

    def _name(self, factor: Factor, layout: Layout) -> str:
        return factor_name(factor, layout.signals)


@dataclass(frozen=True, kw_only=True)
class Columns(Polynomial):
    """The inputs as they are, without lags, and their products up to `degree`, such as `x1*x2`."""

    family: ClassVar[str] = "columns"

    output_lags: Lags = field(default=0, init=False)
    input_lags: Lags | dict[str, Lags] = field(default=(0,), init=False)

    def truth(self, source: Source, layout: Layout) -> dict[str, float] | None:
        truth = source.truth()
        return truth and {name.replace("[t]", ""): value for name, value in truth.items()}

    def _name(self, factor: Factor, layout: Layout) -> str:
        name = layout.signals[factor.signal]
        return f"{factor.function.name.lower()}({name})" if factor.function else name


def offered_functions(names: tuple[FunctionName, ...]) -> list[Function]:
    """Give the identity and the named functions, in an order that does not depend on the names'."""
    return [Function.IDENTITY, *sorted({NAMED[name] for name in names})]


@functools.lru_cache(maxsize=REMEMBERED)
def _catalogue(terms: TermSet, factors: tuple[tuple[Factor, str], ...], rows: int) -> Catalogue:
    return Catalogue(*_names_and_degrees(terms, factors), rows, terms.terms)


@functools.lru_cache(maxsize=REMEMBERED)
def _names_and_degrees(
    terms: TermSet, factors: tuple[tuple[Factor, str], ...]
) -> tuple[tuple[str, ...], tuple[int, ...]]:
    named = dict(factors)
    names = (product_name([named[factor] for factor in term]) for term in terms.terms)
    return tuple(names), tuple(map(len, terms.terms))


@functools.lru_cache(maxsize=REMEMBERED)
def all_products(factors: tuple[Factor, ...], degree: int) -> TermSet:
    check_count(math.comb(len(factors) + degree, degree), "Lower the degree or the lags")
    terms = [term for d in range(degree + 1) for term in combinations_with_replacement(factors, d)]
    if any(factor.function for factor in factors):
        terms = list(filter(_is_simplest, terms))
    return TermSet(terms, max(factor.lag for factor in factors))


def _is_simplest(term: Term) -> bool:
    """A lagged signal stands in a term as a power or in one function, so that none is a copy."""
    arguments = [factor.argument for factor in term]
    return all(
        arguments.count(f.argument) == 1 or _is_signed_square(term, f) for f in term if f.function
    )


def _is_signed_square(term: Term, factor: Factor) -> bool:
    """Return whether a factor is the abs(x) of x*abs(x), as in the law of drag."""
    of_argument = [f for f in term if f.argument == factor.argument]
    return factor.function == Function.ABS and of_argument == [factor.argument, factor]
