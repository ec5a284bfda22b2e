"""A method's criterion, sizes, forced terms and bounds, and the `Rules` that they come to."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, Self

import numpy as np

from termsift_tasks.arrays import Flags, Floats
from termsift_tasks.catalogue import Catalogue
from termsift_tasks.errors import TermsiftError, unknown
from termsift_tasks.ranges import Count
from termsift_tasks.search.criteria import CRITERIA, OTHER_NAMES, size_penalties, term_penalties
from termsift_tasks.search.limit_settings import excludes_zero, owner_and_term, read_bounds
from termsift_tasks.search.rules import Rules
from termsift_tasks.terms import CONSTANT

LARGEST_UNASKED_MODEL = 500

Constant = Literal["forced", "candidate", "absent"]


@dataclass(frozen=True, kw_only=True)
class Constraints:
    """The settings that say which models a search may return, and how it scores them.

    Attributes:
        criterion: the score by which models are compared, where lower is better: `"graded"`,
            `"ebic"`, `"mdl"` (or `"bic"`), `"aic"`, `"aicc"` or `"press"`.
        constant: whether the constant term `1` is always in the model, competes like any other
            term, or is left out.
        n_terms: choose exactly this many terms. Sizes count the constant and the included terms.
        max_terms: choose at most this many terms. Most criteria fail as a model nears one term for
            each of the n rows. So the default is n / ln n where the candidates outnumber half the
            rows, and never over 500. `exchange` with `graded` allows n - 1, up to 1,000.
        include: names of terms that are always in the model, unless they are zero or depend on
            other forced terms.
        exclude: names of terms that are never in the model. Such columns may hold NaN or infinity.
        bounds: the lowest and the highest coefficient of some terms, as in
            `{"u[t-1]": (0, None)}`. None or an infinite number leaves an end open. Equal ends, or
            one number, fix the coefficient. A term that may not be 0 is always in the model. With
            several outputs, `"y2: u[t-1]"` names the term in one equation alone.
    """

    criterion: str = "ebic"
    constant: Constant = "candidate"
    n_terms: Count | None = None
    max_terms: Count | None = None
    include: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()
    bounds: Any = None

    def __post_init__(self) -> None:
        name = self.criterion.lower()
        if name not in CRITERIA and name not in OTHER_NAMES:
            raise unknown("criterion", self.criterion, [*CRITERIA, *OTHER_NAMES])
        object.__setattr__(self, "criterion", OTHER_NAMES.get(name, name))
        object.__setattr__(self, "bounds", read_bounds(self.bounds))
        if self.n_terms and self.max_terms and self.n_terms > self.max_terms:
            raise TermsiftError(
                f"n_terms = {self.n_terms} exceeds max_terms = {self.max_terms}. Give only one."
            )

    @property
    def names_terms(self) -> bool:
        """Whether some setting is about certain terms, which centring the signals would change."""
        return bool(self.include or self.exclude or self.bounds or self.constant == "absent")

    def for_output(self, outputs: Sequence[str], output: int) -> Self:
        """Keep the bounds that hold in this output's equation."""
        if not self.bounds:
            return self
        named = [(*owner_and_term(name, outputs), ends) for name, ends in self.bounds.items()]
        shared = {term: ends for owner, term, ends in named if owner is None}
        return replace(self, bounds=shared | {t: ends for o, t, ends in named if o == output})

    def with_bounds_among(self, names: tuple[str, ...], outputs: Sequence[str] = ()) -> Self:
        """Drop the bounds that any other term meets by its absence."""
        if not self.bounds:
            return self
        kept = {
            name: ends
            for name, ends in self.bounds.items()
            if excludes_zero(ends) or is_among(owner_and_term(name, outputs)[1], names)
        }
        return replace(self, bounds=kept)

    def required(self, outputs: Sequence[str] = ()) -> tuple[str, ...]:
        """The terms that every model must have."""
        bounded = (name for name, ends in (self.bounds or {}).items() if excludes_zero(ends))
        return (*self.include, *(owner_and_term(name, outputs)[1] for name in bounded))

    def rules(self, catalogue: Catalogue) -> Rules:
        forced, offered = self._forced_and_offered(catalogue)
        count, rows = int(offered.sum()), catalogue.rows
        min_size, max_size = self._sizes(int(forced.sum()), count, rows)
        return Rules(
            forced=np.flatnonzero(forced),
            free=offered & ~forced,
            offered=offered,
            min_size=min_size,
            max_size=max_size,
            capped=max_size < count and max_size not in (self.n_terms, self.max_terms),
            rows=rows,
            size_penalties=size_penalties(self.criterion, rows, count),
            term_penalties=term_penalties(self.criterion, catalogue, offered),
            leave_one_out=self.criterion == "press",
            limits=self._coefficient_limits(catalogue),
        )

    def default_max_size(self, offered: int, rows: int) -> int:
        """The published criteria collapse as a model nears interpolation."""
        safe = int(rows / math.log(max(rows, 3))) if offered > rows / 2 else offered
        return min(safe, LARGEST_UNASKED_MODEL)

    def _coefficient_limits(self, catalogue: Catalogue) -> Floats:
        limits = np.repeat([[-np.inf], [np.inf]], len(catalogue) * bool(self.bounds), axis=1)
        for name, (low, high) in (self.bounds or {}).items():
            limits[:, place_of(name, catalogue.names)] = (
                -np.inf if low is None else low,
                np.inf if high is None else high,
            )
        return limits

    def _forced_and_offered(self, catalogue: Catalogue) -> tuple[Flags, Flags]:
        forced, barred = _mark(self.required(), catalogue), _mark(self.exclude, catalogue)
        forced[0] |= self.constant == "forced"
        barred[0] |= self.constant == "absent"
        for name in (catalogue.names[j] for j in np.flatnonzero(forced & barred)):
            mend = 'Set constant = "candidate"' if name == CONSTANT else "Take it off one list"
            raise TermsiftError(f"The term {name!r} is both included and excluded. {mend}.")
        if barred.all():
            raise TermsiftError("Every candidate is excluded. Leave at least one.")
        return forced, ~barred

    def _sizes(self, forced: int, offered: int, rows: int) -> tuple[int, int]:
        asked, key = (self.n_terms, "n_terms") if self.n_terms else (self.max_terms, "max_terms")
        if asked and asked < forced:
            raise TermsiftError(
                f"{key} = {asked} is fewer than the {forced} forced terms. Raise it to {forced}."
            )
        if max(forced, self.n_terms or 0) > rows:
            raise TermsiftError(
                f"{max(forced, self.n_terms or 0)} terms cannot be fitted to {rows} rows. "
                "Ask for fewer terms, or give more data."
            )
        if self.n_terms:
            if self.n_terms > offered:
                raise TermsiftError(
                    f"n_terms = {self.n_terms} exceeds the {offered} candidates. Ask for fewer."
                )
            return self.n_terms, self.n_terms
        limit = self.max_terms or self.default_max_size(offered, rows)
        return 0, max(forced, min(limit, offered, rows - 1))


def _mark(names: tuple[str, ...], catalogue: Catalogue) -> Flags:
    marked = np.zeros(len(catalogue), np.bool_)
    for name in names:
        marked[place_of(name, catalogue.names)] = True
    return marked


def is_among(name: str, names: tuple[str, ...]) -> bool:
    try:
        return place_of(name, names) >= 0
    except TermsiftError:
        return False


def place_of(name: str, names: tuple[str, ...]) -> int:
    """A product may be written with its factors in any order."""
    if name in names:
        return names.index(name)
    factors = sorted(name.replace(" ", "").split("*"))
    for place, other in enumerate(names):
        if sorted(other.split("*")) == factors:
            return place
    raise unknown("term", name, names)
