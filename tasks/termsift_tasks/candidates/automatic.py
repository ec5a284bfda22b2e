"""Polynomials whose lags or degree the procedure chooses for each recording."""

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Literal

from termsift_tasks.arrays import Floats
from termsift_tasks.candidates.family import Family, Lags
from termsift_tasks.candidates.polynomial import Degree, FunctionName, Polynomial
from termsift_tasks.catalogue import Catalogue
from termsift_tasks.recording import Layout
from termsift_tasks.streams import Streams
from termsift_tasks.term_set import TermSet
from termsift_tasks.terms import Factor, Term, term_name

AUTO = "auto"
POLYNOMIAL_KEYS = (
    "output_lags",
    "input_lags",
    "degree",
    "functions",
)  # the settings of a polynomial
OTHER = "other"  # in a study's results, stands for any term that is not listed
USUAL_LAGS, USUAL_DEGREE = 4, 3
# By degree, the lags among which a true model is looked for, and those of a committee's members.
LADDER = {
    1: (2, 4, 8, 16, 32),
    2: (2, 4, 8, 14, 20),
    3: (1, 2, 3, 4, 6, 9),
    4: (2, 3, 4),
    5: (1, 2),
}
MEMBERS_LADDER = {1: (4, 16, 32), 2: (2, 4, 8, 16), 3: (1, 2, 4, 8), 5: (2,)}
HINGED_LAGS = (2, 4)
MOST_CANDIDATES = 2000
SAMPLES_PER_LAG = 15

Auto = Literal["auto"]


@dataclass(frozen=True, kw_only=True)
class Automatic(Family):
    """A polynomial with a setting of "auto".

    It offers the first candidates that the procedure tries, and any terms that a study must know by
    name.
    """

    family: ClassVar[str] = "polynomial"

    output_lags: Auto | Lags = 0
    input_lags: Auto | Lags | dict[str, Lags] = 0
    degree: Auto | Degree = 1
    functions: tuple[FunctionName, ...] = ()
    listed: tuple[Term, ...] = field(default=(), init=False, compare=False)

    @staticmethod
    def is_asked(settings: Mapping[str, Any]) -> bool:
        values = (settings.get(key) for key in ("output_lags", "input_lags", "degree"))
        return any(isinstance(value, str) and value.lower() == AUTO for value in values)

    def with_lags(
        self, layout: Layout, lags: int, degree: int, firsts: Sequence[int]
    ) -> Polynomial:
        """Fill in the settings that are "auto".

        Each input's lags start at its entry of `firsts`.
        """
        inputs = layout.signals[layout.outputs :]
        windows: dict[str, Lags] = {
            name: tuple(range(first, max(first - 1, 0) + lags + 1))
            for name, first in zip(inputs, firsts, strict=True)
        }
        return Polynomial(
            output_lags=lags if self.output_lags == "auto" else self.output_lags,
            input_lags=windows if self.input_lags == "auto" else self.input_lags,
            degree=degree if self.degree == "auto" else self.degree,
            functions=self.functions,
        )

    def usual(self, layout: Layout, firsts: Sequence[int]) -> Polynomial:
        """Offer the usual lags and degree, or fewer where there would be too many candidates."""
        longest = max(min(USUAL_LAGS, layout.samples // (SAMPLES_PER_LAG // 3)), 1)
        sizes = [(longest, USUAL_DEGREE), (min(longest, 3), 3), (longest, 2), (min(longest, 2), 2)]
        families = (self.with_lags(layout, *size, firsts) for size in sizes)
        small = (family for family in families if _count(family, layout) <= MOST_CANDIDATES)
        return next(small, self.with_lags(layout, longest, 1, firsts))

    def is_crowded(self, layout: Layout, firsts: Sequence[int]) -> bool:
        """Return whether the inputs are too many for the usual lags and degree."""
        wanted = self.with_lags(layout, USUAL_LAGS, USUAL_DEGREE, firsts)
        return len(firsts) > 1 and _count(wanted, layout) > MOST_CANDIDATES

    def narrowed(
        self, layout: Layout, firsts: Sequence[int], active: Collection[Factor]
    ) -> Polynomial | None:
        """Offer the usual degree for the inputs among these factors, or for just their lags."""
        wanted = self.with_lags(layout, USUAL_LAGS, USUAL_DEGREE, firsts)
        offered, read = wanted.factors(layout), {factor.signal for factor in active}
        inputs = list(enumerate(layout.signals))[layout.outputs :]
        for kept in ({f.argument for f in offered if f.signal in read}, active):
            lags: dict[str, Lags] = {
                name: tuple(sorted(f.lag for f in kept if f.signal == s)) for s, name in inputs
            }
            if _count(family := replace(wanted, input_lags=lags), layout) <= MOST_CANDIDATES:
                return family
        return None

    def ladder(
        self, layout: Layout, firsts: Sequence[int], rungs: Mapping[int, Sequence[int]] = LADDER
    ) -> Iterator[Polynomial]:
        """Yield sets of candidates of many sizes, with no more lags than the data can support."""
        seen, longest = [], max(layout.samples // SAMPLES_PER_LAG, 2)
        for degree, choices in rungs.items():
            for lags in choices:
                family = self.with_lags(layout, min(lags, longest), degree, firsts)
                if family not in seen and _count(family, layout) <= MOST_CANDIDATES:
                    seen.append(family)
                    yield family

    def listing(self, terms: Sequence[Term]) -> Automatic:
        listing = Automatic(**{key: getattr(self, key) for key in POLYNOMIAL_KEYS})
        object.__setattr__(listing, "listed", tuple(terms))
        return listing

    def history(self, layout: Layout) -> int:
        lags = (factor.lag for term in self.listed for factor in term)
        return max([self._first(layout).history(layout), *lags])

    def signals_read(self, layout: Layout) -> list[int]:
        return self._first(layout).signals_read(layout)

    def catalogue(self, layout: Layout, rows: int) -> Catalogue:
        usual, more = self._first(layout).catalogue(layout, rows), self._more(layout)
        names = (*usual.names, *(term_name(term, layout.signals) for term in more), OTHER)
        return Catalogue(names, (*usual.degrees, *map(len, more), max(LADDER)), rows)

    def place(self, recordings: Floats, layout: Layout, streams: Streams) -> TermSet:
        usual = self._first(layout).terms(layout).terms
        return TermSet([*usual, *self._more(layout), ()], self.history(layout))

    def _first(self, layout: Layout) -> Polynomial:
        return self.usual(layout, [0] * (len(layout.signals) - layout.outputs))

    def _more(self, layout: Layout) -> list[Term]:
        usual = set(self._first(layout).terms(layout).terms) if self.listed else set()
        return [term for term in self.listed if term not in usual]


def _count(family: Polynomial, layout: Layout) -> int:
    return math.comb(len(family.factors(layout)) + family.degree, family.degree)
