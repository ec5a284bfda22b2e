"""Lagged signals, hinges of them, and the products of the two. Two hinges make a saturation."""

from dataclasses import dataclass

import numpy as np

from termsift_tasks.arrays import Floats
from termsift_tasks.candidates.automatic import MOST_CANDIDATES
from termsift_tasks.candidates.polynomial import Polynomial
from termsift_tasks.catalogue import Catalogue
from termsift_tasks.recording import Layout
from termsift_tasks.term_set import TermSet
from termsift_tasks.terms import Function, Term, product, term_name

KNOTS = (0.1, 0.3, 0.5, 0.7, 0.9)  # quantiles


@dataclass(frozen=True, kw_only=True)
class Hinges(Polynomial):
    """A hinge is 0 on the side of its knot that has the signal's median."""

    knots: tuple[tuple[tuple[Function, float], ...], ...] = ()  # by signal

    @classmethod
    def like(cls, family: Polynomial, values: Floats) -> Hinges:
        """Take the lags of another family, and put knots within the range of each signal."""
        knots = []
        for signal in values:
            places = np.nanquantile(signal, KNOTS, method="lower")
            inner = np.unique(places[(places > np.nanmin(signal)) & (places < np.nanmax(signal))])
            sides = np.where(
                inner < places[len(KNOTS) // 2], Function.RAMP_BEFORE, Function.RAMP_AFTER
            )
            knots.append(tuple(zip(map(Function, sides), inner.tolist(), strict=True)))
        return cls(output_lags=family.output_lags, input_lags=family.input_lags, knots=tuple(knots))

    def terms(self, layout: Layout) -> TermSet:
        plain = self.factors(layout)
        hinges = [
            f._replace(function=side, at=at) for f in plain for side, at in self.knots[f.signal]
        ]
        terms: list[Term] = [(), *((factor,) for factor in (*plain, *hinges))]
        if len(hinges) * len(plain) <= MOST_CANDIDATES:
            terms += [product(h, f) for h in hinges for f in plain if f != h.argument]
        return TermSet(terms, self.history(layout))

    def catalogue(self, layout: Layout, rows: int) -> Catalogue:
        terms = self.terms(layout).terms
        return Catalogue(
            tuple(term_name(t, layout.signals) for t in terms), tuple(map(len, terms)), rows
        )
