"""Linear sub-models, switched by thresholds on lagged signals.

A model is the lowest regime's, plus what changes in the constant and in each coefficient above
each threshold. So a coefficient that two regimes share costs one term.
"""

import functools
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar

import numpy as np
from annotated_types import Len
from numpy.typing import NDArray

from termsift_tasks.algebra.problems import Problems
from termsift_tasks.arrays import Floats
from termsift_tasks.candidates.family import Candidates, check_count
from termsift_tasks.candidates.lags import LaggedFamily
from termsift_tasks.candidates.nearness import Cuts, nearness, nearness_names
from termsift_tasks.candidates.polynomial import Products
from termsift_tasks.catalogue import Catalogue
from termsift_tasks.ranges import Count
from termsift_tasks.search.models import Models
from termsift_tasks.sources.recursion import comparisons_of, recursion_of, run_recursion
from termsift_tasks.sources.source import Layout, Source
from termsift_tasks.streams import Streams
from termsift_tasks.terms import (
    CONSTANT,
    TIME,
    Factor,
    Switch,
    SwitchedTerm,
    factor_name,
    number_name,
    switched_name,
)


@dataclass(frozen=True, kw_only=True)
class Piecewise(LaggedFamily):
    family: ClassVar[str] = "piecewise"

    thresholds: Count | Annotated[tuple[float, ...], Len(1)] = 99  # so many quantiles, or values
    switch_on: tuple[str, ...] = ()  # every lagged signal, if none is named

    def compared(self, layout: Layout) -> list[Factor]:
        return self.named_factors(self.switch_on, layout) or self.factors(layout)

    def names(self, layout: Layout, labels: Sequence[str]) -> list[str]:
        """With a label for each threshold of each compared factor."""
        plain = [factor_name(factor, layout.signals) for factor in self.factors(layout)]
        compared = [factor_name(factor, layout.signals) for factor in self.compared(layout)]
        each = len(labels) // len(compared)
        switches = [f"({compared[i // each]}>{label})" for i, label in enumerate(labels)]
        products = (f"{switch}*{name}" for name in plain for switch in switches)
        return [CONSTANT, *plain, *switches, *products]

    def catalogue(self, layout: Layout, rows: int) -> Catalogue:
        plain = len(self.factors(layout))
        check_count((plain + 1) * (self._cuts(layout) + 1), "Use fewer thresholds or lags")
        if isinstance(self.thresholds, int):
            levels = np.arange(1, self.thresholds + 1) / (self.thresholds + 1)
            labels = [f"q{level:.6g}" for level in levels]
        else:
            labels = [number_name(value) for value in sorted(set(self.thresholds))]
        names = self.names(layout, labels * len(self.compared(layout)))
        return Catalogue(tuple(names), (0, *[1] * plain, *[2] * (len(names) - 1 - plain)), rows)

    def place(self, recordings: Floats, layout: Layout, streams: Streams) -> "Regimes":
        compared, history = self.compared(layout), self.history(layout)
        if isinstance(self.thresholds, int):
            windows = (
                recordings[:, s, history - lag : layout.samples - lag] for s, lag in compared
            )
            thresholds = np.hstack([_quantiles(values, self.thresholds) for values in windows])
        else:
            thresholds = np.tile(sorted(set(self.thresholds)), (len(recordings), len(compared)))
        each = thresholds.shape[1] // len(compared)
        factors, signals = tuple(self.factors(layout)), len(layout.signals)
        return Regimes(
            products=_switched_products(factors, signals, thresholds.shape[1]),
            compared=[factor for factor in compared for _ in range(each)],
            thresholds=thresholds,
            spans=np.ptp(recordings[:, :signals], axis=2),
        )

    def truth(self, source: Source) -> dict[str, float] | None:
        """No quantile is a true threshold, so a switched system has true terms only by values."""
        terms = source.equation_terms()
        if terms is None or not any(term.switches for term in terms):
            return source.truth()
        if isinstance(self.thresholds, int) or any(TIME in term.reads() for term in terms):
            return None
        truth: Counter[Any] = Counter()
        for (switches, factors), coefficient in terms.items():
            strict = SwitchedTerm(tuple(s._replace(strict=True) for s in switches), factors)
            truth.update({switched_name(strict, source.layout().signals): coefficient})
        return {name: coefficient for name, coefficient in truth.items() if coefficient}

    def reports(self, source: Source) -> tuple[str, ...]:
        return ("threshold", *nearness_names("threshold", _true_thresholds(source) is not None))

    def stored_columns(self, layout: Layout) -> int:
        return self._cuts(layout)

    def _cuts(self, layout: Layout) -> int:
        each = self.thresholds if isinstance(self.thresholds, int) else len(set(self.thresholds))
        return each * len(self.compared(layout))


@dataclass(frozen=True)
class Regimes(Candidates):
    """Each switch is stored as a further signal, and its products with the lags are not stored."""

    products: Products
    compared: list[Factor]  # by switch
    thresholds: Floats  # (replications, switches)
    spans: Floats  # (replications, signals)

    def problems(self, recordings: Floats) -> Problems:
        count, signals = self.spans.shape
        history, samples = self.products.history, recordings.shape[2]
        extended = np.zeros((count, signals + len(self.compared), samples))
        extended[:, :signals] = recordings[:, :signals]
        for i, (signal, lag) in enumerate(self.compared):
            values = recordings[:, signal, history - lag : samples - lag]
            extended[:, signals + i, history:] = values > self.thresholds[:, i, None]
        return self.products.problems(extended)

    def free_run(self, recordings: Floats, coefficients: Floats) -> Floats:
        used, history = np.flatnonzero(coefficients.any(axis=0)), self.products.history
        simulated = recordings[:, : self.spans.shape[1]].copy()
        recursion = recursion_of([self.products.terms[j] for j in used])
        comparisons = comparisons_of(self.compared, self.thresholds)
        run_recursion(simulated, recursion, coefficients[:, used], history, comparisons)
        return simulated[:, 0, history:]

    def report(self, models: Models, source: Source) -> dict[str, NDArray[Any]]:
        count, switches = self.thresholds.shape
        linear = len(self.products.terms) // (switches + 1)
        used = models.selected[:, linear:].reshape(count, linear, switches).any(axis=1)
        cuts = Cuts(self.compared, self.thresholds, used)
        by_term = np.hstack([np.full((count, linear), np.nan), np.tile(self.thresholds, linear)])
        near = nearness("threshold", cuts, _true_thresholds(source), self.spans)
        return {"threshold": by_term, **near}


@functools.lru_cache(maxsize=16)
def _switched_products(factors: tuple[Factor, ...], signals: int, switches: int) -> Products:
    linear = [(), *((factor,) for factor in factors)]
    switched = [(*term, Factor(signals + i, 0)) for term in linear for i in range(switches)]
    return Products([*linear, *switched], max(factor.lag for factor in factors))


def _quantiles(values: Floats, count: int) -> Floats:
    """For each row of `values`, and moved halfway to the next larger value, so that none ties."""
    ordered = np.sort(values, axis=1)
    ranks = (np.arange(1, count + 1) * ordered.shape[1] - 1) // (count + 1)
    quantiles = ordered[:, ranks]
    for row, below in zip(ordered, quantiles, strict=True):
        above = row[np.minimum(np.searchsorted(row, below, side="right"), len(row) - 1)]
        below += (above - below) / 2
    return quantiles


def _true_thresholds(source: Source) -> set[Switch] | None:
    terms = source.equation_terms()
    if terms is None:
        return None
    return {switch for term in terms for switch in term.switches if switch.factor != TIME}
