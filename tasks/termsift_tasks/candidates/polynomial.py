"""Products of lagged signals, and a table's columns as the case without lags."""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import combinations_with_replacement
from typing import Annotated, ClassVar

import numpy as np
from annotated_types import Ge, Le

from termsift_tasks.algebra.problems import NO_FACTOR, Problems, window_problems
from termsift_tasks.arrays import Floats
from termsift_tasks.candidates.family import Candidates, check_count
from termsift_tasks.candidates.lags import LaggedFamily, Lags
from termsift_tasks.catalogue import Catalogue
from termsift_tasks.sources.equation import HIGHEST_DEGREE
from termsift_tasks.sources.recursion import recursion_of, run_recursion
from termsift_tasks.sources.source import Layout, Source
from termsift_tasks.streams import Streams
from termsift_tasks.terms import Factor, Term, factor_name, product_name


class Products(Candidates):
    """Any list of polynomial terms that starts with the constant."""

    def __init__(self, terms: Sequence[Term], history: int) -> None:
        self.terms, self.history = terms, history
        # Reversed, a term's factors are padded on the left, as `Problems` wants them.
        signals, lags = recursion_of([term[::-1] for term in terms])
        self._signals, self._lags = signals[:, ::-1], lags[:, ::-1]

    def problems(self, recordings: Floats) -> Problems:
        starts = self._signals * recordings.shape[2] + self.history - self._lags
        offsets = np.where(self._signals < 0, NO_FACTOR, starts)
        return window_problems(recordings, offsets, recordings[:, 0, self.history :])

    def free_run(self, recordings: Floats, coefficients: Floats) -> Floats:
        used = np.flatnonzero(coefficients.any(axis=0))
        simulated = recordings.copy()
        recursion = recursion_of([self.terms[j] for j in used.tolist()])
        run_recursion(simulated, recursion, coefficients[:, used], self.history)
        return simulated[:, 0, self.history :]


@dataclass(frozen=True, kw_only=True)
class Polynomial(LaggedFamily):
    family: ClassVar[str] = "polynomial"
    tolerates_gaps: ClassVar[bool] = True

    degree: Annotated[int, Ge(1), Le(HIGHEST_DEGREE)] = 1

    def products(self, layout: Layout) -> Products:
        return _all_products(tuple(self.factors(layout)), self.degree)

    def place(self, recordings: Floats, layout: Layout, streams: Streams) -> Products:
        return self.products(layout)

    def catalogue(self, layout: Layout, rows: int) -> Catalogue:
        terms = self.products(layout).terms
        named = {factor: self._name(factor, layout) for factor in self.factors(layout)}
        names = (product_name([named[factor] for factor in term]) for term in terms)
        return Catalogue(tuple(names), tuple(map(len, terms)), rows, terms)

    def truth(self, source: Source, layout: Layout) -> dict[str, float] | None:
        return source.truth()

    def _name(self, factor: Factor, layout: Layout) -> str:
        return factor_name(factor, layout.signals)


@dataclass(frozen=True, kw_only=True)
class Columns(Polynomial):
    family: ClassVar[str] = "columns"

    output_lags: Lags = field(default=0, init=False)
    input_lags: Lags | dict[str, Lags] = field(default=(0,), init=False)

    def truth(self, source: Source, layout: Layout) -> dict[str, float] | None:
        truth = source.truth()
        return truth and {name.replace("[t]", ""): value for name, value in truth.items()}

    def _name(self, factor: Factor, layout: Layout) -> str:
        return layout.signals[factor.signal]


@functools.lru_cache(maxsize=16)
def _all_products(factors: tuple[Factor, ...], degree: int) -> Products:
    check_count(math.comb(len(factors) + degree, degree), "Lower the degree or the lags")
    terms = [term for d in range(degree + 1) for term in combinations_with_replacement(factors, d)]
    return Products(terms, max(factor.lag for factor in factors))
