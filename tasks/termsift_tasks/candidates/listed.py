"""A user's own terms, given as formulas."""

import functools
from dataclasses import dataclass
from typing import Any, ClassVar

from termsift_tasks.arrays import Floats
from termsift_tasks.candidates.automatic import AUTO, POLYNOMIAL_KEYS
from termsift_tasks.candidates.family import LaggedFamily
from termsift_tasks.candidates.polynomial import REMEMBERED, Degree, FunctionName, Polynomial
from termsift_tasks.catalogue import Catalogue
from termsift_tasks.errors import TermsiftError
from termsift_tasks.recording import Layout
from termsift_tasks.sources.equation import parse_term
from termsift_tasks.streams import Streams
from termsift_tasks.term_set import TermSet
from termsift_tasks.terms import Factor, Term, term_name


@dataclass(frozen=True, kw_only=True)
class Listed(LaggedFamily):
    """Your own terms and the constant. Any lags add their polynomial to those.

    Attributes:
        terms: formulas as in a system's equation, such as `y[t-1]`, `sqrt(y[t-1])*u[t-2]`,
            `1/u[t-1]`, `(u[t-1] > 0.5)` or `t`. Giving them selects this family.
        degree: as for `polynomial`, on the lags that are given.
        functions: as for `polynomial`, on the lags that are given.
    """

    family: ClassVar[str] = "listed"
    needs_lags: ClassVar[bool] = False

    terms: tuple[str, ...]
    degree: Degree = 1
    functions: tuple[FunctionName, ...] = ()

    def __post_init__(self) -> None:
        if not self.terms:
            raise TermsiftError('terms is empty. List some, such as "y[t-1]", or leave it out.')

    @staticmethod
    def without_auto(settings: dict[str, Any]) -> dict[str, Any]:
        """Drop the settings that are "auto", which add nothing to a user's own terms."""
        return {k: v for k, v in settings.items() if not (isinstance(v, str) and v.lower() == AUTO)}

    def factors(self, layout: Layout) -> list[Factor]:
        listed = (
            factor for term in self._listed_terms(layout) for factor in term if factor.signal >= 0
        )
        return [*super().factors(layout), *listed]

    def place(self, recordings: Floats, layout: Layout, streams: Streams) -> TermSet:
        return self._terms(layout)

    def catalogue(self, layout: Layout, rows: int) -> Catalogue:
        """However many factors a listed term has, it counts as simple: someone expects it."""
        terms, listed = self._terms(layout).terms, set(self._listed_terms(layout))
        degrees = (min(len(term), 1) if term in listed else len(term) for term in terms)
        return Catalogue(tuple(term_name(t, layout.signals) for t in terms), tuple(degrees), rows)

    def _listed_terms(self, layout: Layout) -> list[Term]:
        return [parse_term(text, layout.signals, layout.outputs) for text in self.terms]

    def _terms(self, layout: Layout) -> TermSet:
        polynomial = Polynomial(**{key: getattr(self, key) for key in POLYNOMIAL_KEYS})
        products = polynomial.terms(layout).terms if super().factors(layout) else [()]
        return _term_set(
            tuple(dict.fromkeys([*products, *self._listed_terms(layout)])), self.history(layout)
        )


_term_set = functools.lru_cache(REMEMBERED)(TermSet)
