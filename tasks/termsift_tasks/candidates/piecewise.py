"""Linear sub-models, switched by thresholds on lagged signals.

A model is the middle regime's, plus what changes in the constant and in each coefficient beyond
each threshold. So a coefficient that two regimes share costs one term.
"""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, cast

import numpy as np
from numpy.typing import NDArray

from termsift_tasks.arrays import Flags, Floats
from termsift_tasks.candidates.cuts import Cuts, facing_outwards, nearness, nearness_names
from termsift_tasks.candidates.family import Batch, LaggedFamily, check_count, lagged_values
from termsift_tasks.catalogue import Catalogue
from termsift_tasks.errors import TermsiftError
from termsift_tasks.recording import Layout
from termsift_tasks.sources.source import Source
from termsift_tasks.streams import Streams
from termsift_tasks.term_set import TermSet
from termsift_tasks.terms import (
    CONSTANT,
    RELATIONS,
    TIME,
    Factor,
    Function,
    Sum,
    add_term,
    factor_name,
    number_name,
    product,
    switches,
    term_name,
)


@dataclass(frozen=True, kw_only=True)
class Piecewise(LaggedFamily):
    """Linear terms that a threshold switches on, such as `(y[t-1]>q0.6)*u[t-1]`.

    Attributes:
        thresholds: so many evenly spaced quantiles of each signal, or a list of values such as
            `[-0.5, 0, 0.5]`. Raise the number if a model takes two neighbouring thresholds.
        switch_on: the lagged signals to compare with the thresholds, such as `["y[t-1]"]`. If none
            is named, all are.
    """

    family: ClassVar[str] = "piecewise"

    thresholds: int | float | tuple[float, ...] = 99
    switch_on: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        given = self.thresholds
        if not given or isinstance(given, float) or self._count() < 1:
            raise TermsiftError(
                f"thresholds = {given} is not valid. Give a number of quantiles, such as 99, "
                "or a list of values, such as thresholds = [0.2]."
            )

    def names(self, layout: Layout, labels: Sequence[str]) -> list[str]:
        """Name the terms, given a label for each threshold of each compared factor."""
        plain = [factor_name(factor, layout.signals) for factor in self.factors(layout)]
        cuts = [
            f"({factor_name(switch.argument, layout.signals)}{RELATIONS[switch.function]}{label})"
            for switch, label in zip(self.switches(layout), labels, strict=True)
        ]
        return [CONSTANT, *plain, *cuts, *(f"{cut}*{name}" for name in plain for cut in cuts)]

    def switches(self, layout: Layout) -> list[Factor]:
        """List the comparisons, each with its threshold's number in place of its value."""
        count = self._count()
        sides = [Function.AT_MOST if i < count // 2 else Function.ABOVE for i in range(count)]
        compared = self._compared(layout)
        return [f._replace(function=side, at=i) for f in compared for i, side in enumerate(sides)]

    def thresholds_of(self, terms: TermSet, layout: Layout) -> Floats:
        """Read the thresholds as (recordings, switches), from the terms that `place` gave."""
        return terms.arrays.at[:, -self.stored_columns(layout) :, -1]

    def catalogue(self, layout: Layout, rows: int) -> Catalogue:
        plain, count = len(self.factors(layout)), self._count()
        check_count((plain + 1) * self.stored_columns(layout), "Use fewer thresholds or lags")
        quantiles = (f"q{(i + 1) / (count + 1):.6g}" for i in range(count))
        labels = list(map(number_name, self._values())) or list(quantiles)
        names = self.names(layout, labels * len(self._compared(layout)))
        return Catalogue(tuple(names), (0, *[1] * plain, *[2] * (len(names) - 1 - plain)), rows)

    def place(self, recordings: Floats, layout: Layout, streams: Streams) -> TermSet:
        factors, compared = tuple(self.factors(layout)), self._compared(layout)
        if self._values():
            thresholds = np.tile(self._values(), (len(recordings), len(compared)))
        else:
            lagged = lagged_values(recordings, compared, self.whole_samples(recordings, layout))
            thresholds = np.hstack([_quantiles(x, self._count()) for x in lagged.swapaxes(0, 1)])
        terms = _unplaced(factors, tuple(self.switches(layout)))
        at = np.zeros((len(recordings), *terms.arrays.lags.shape))
        at[:, 1 + len(factors) :, -1] = np.tile(thresholds, 1 + len(factors))
        return terms.placed(at)

    def truth(self, source: Source, layout: Layout) -> dict[str, float] | None:
        """No quantile is a true threshold, so a switched system has true terms only by values."""
        terms, values = source.equation_terms(), self._values()
        if terms is None or not any(map(switches, terms)):
            return source.truth()
        if not values or any(factor.signal == TIME for term in terms for factor in term):
            return None
        strict: Sum = {}
        for term, weight in terms.items():
            factors = (f._replace(function=Function.ABOVE) if f.is_switch else f for f in term)
            add_term(strict, product(*factors), weight)
        truth = facing_outwards(strict, values[len(values) // 2])
        return {term_name(term, layout.signals): c for term, c in truth.items()}

    def reports(self, source: Source) -> tuple[str, ...]:
        return ("threshold", *nearness_names("threshold", _true_thresholds(source) is not None))

    def report(
        self, batch: Batch, selected: Flags, source: Source, layout: Layout
    ) -> dict[str, NDArray[Any]]:
        terms, plain = cast(TermSet, batch.candidates), 1 + len(self.factors(layout))
        used = selected[:, plain:].reshape(len(selected), plain, -1).max(axis=1)
        cuts = Cuts(self.switches(layout), self.thresholds_of(terms, layout), used)
        signals = batch.recordings[:, : len(layout.signals)]
        spans = np.fmax.reduce(signals, axis=2) - np.fmin.reduce(signals, axis=2)
        by_term = terms.arrays.at[..., -1].copy()
        by_term[:, :plain] = np.nan
        near = nearness("threshold", cuts, _true_thresholds(source), spans)
        return {"threshold": by_term, **near}

    def stored_columns(self, layout: Layout) -> int:
        return self._count() * len(self._compared(layout))

    def _values(self) -> list[float]:
        return sorted(set(self.thresholds)) if isinstance(self.thresholds, tuple) else []

    def _count(self) -> int:
        return self.thresholds if isinstance(self.thresholds, int) else len(self._values())

    def _compared(self, layout: Layout) -> list[Factor]:
        return self.named_factors(self.switch_on, layout) or self.factors(layout)


@functools.lru_cache(maxsize=16)
def _unplaced(factors: tuple[Factor, ...], cuts: tuple[Factor, ...]) -> TermSet:
    linear = [(), *((factor,) for factor in factors)]
    switched = [(*term, switch) for term in linear for switch in cuts]
    return TermSet([*linear, *switched], max(factor.lag for factor in factors))


def _quantiles(values: Floats, count: int) -> Floats:
    """Return each row's quantiles, moved halfway to the next larger value so that none ties."""
    ordered = np.sort(values, axis=1)
    ranks = (np.arange(1, count + 1) * ordered.shape[1] - 1) // (count + 1)
    quantiles = ordered[:, ranks]
    for row, below in zip(ordered, quantiles, strict=True):
        above = row[np.minimum(np.searchsorted(row, below, side="right"), len(row) - 1)]
        below += (above - below) / 2
    return quantiles


def _true_thresholds(source: Source) -> set[Factor] | None:
    terms = source.equation_terms()
    if terms is None:
        return None
    return {switch for term in terms for switch in switches(term) if switch.signal != TIME}
