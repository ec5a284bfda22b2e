"""The contract of every algorithm: settings in a dataclass, and one pure search over a batch."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Any, ClassVar, Literal, Self

import numpy as np
from annotated_types import Ge, Le

from termsift_tasks.algebra.problems import Problems
from termsift_tasks.arrays import Flags, Floats
from termsift_tasks.catalogue import Catalogue
from termsift_tasks.errors import TermsiftError, unknown
from termsift_tasks.ranges import Count
from termsift_tasks.search.criteria import CRITERIA, OTHER_NAMES, size_penalties, term_penalties
from termsift_tasks.search.limit_settings import excludes_zero, owner_and_term, read_bounds
from termsift_tasks.search.results import SearchResult
from termsift_tasks.search.rules import Rules
from termsift_tasks.streams import Streams
from termsift_tasks.terms import CONSTANT, LONGEST_LAG

LARGEST_UNASKED_MODEL = 500
EFFORT_REPORTS = ("iterations", "evaluations", "total_iterations", "total_evaluations")

Constant = Literal["forced", "candidate", "absent"]
NoiseSetting = Literal[
    "auto", "white", "coloured", "sensor", "coloured_sensor", "both", "coloured_both"
]
ChooseBy = Literal["simulation", "criterion"]


@dataclass(frozen=True, kw_only=True)
class Method(ABC):
    """An algorithm with its settings. A subclass adds its own, and may change these defaults.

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
        output_lags: in a study, replaces that key of `[candidates]` for this method alone.
        input_lags: in a study, replaces that key of `[candidates]` for this method alone.
        degree: in a study, replaces that key of `[candidates]` for this method alone.
        functions: in a study, replaces that key of `[candidates]` for this method alone.
        noise: the model of the noise, under which terms are chosen and fitted. `"white"` is plain
            least squares. Coloured noise is correlated over time, and a sensor's spoils the record
            without moving the plant. `"both"` has noise in both places. `"auto"` chooses among
            them, and in a time series also deals with outliers, offsets and changing variance.
        noise_lags: adds the past errors `e[t-1]` to `e[t-N]` as linear terms, beside `n_terms`, in
            place of a noise model. Like `criterion = "press"`, it goes only with least squares.
        choose_by: what settles the final model of a time series. With `"criterion"` the best score
            wins. With `"simulation"`, unless the data single that model out, many models
            are rated by their free runs on held-out rows, and the best form a committee.
        committee: whether a committee may be the result. If not, and also with `n_terms`,
            `max_terms` or a named noise model, one short equation stands in for it.
        tune: chooses the size, or the penalty, that has the lowest squared error in
            cross-validation (`"cv"`), or on as many fresh rows of a study's simulated system
            (`"fresh"`), or else the lowest `"criterion"`.
        folds: the number of parts for `tune = "cv"`, which is 10 unless given.
    """

    algorithm: ClassVar[str]
    reports: ClassVar[tuple[str, ...]] = ()  # the keys of `SearchResult.reports`
    adds_terms_in_order: ClassVar[bool] = False  # so its path gives an order of entry

    criterion: str = "ebic"
    constant: Constant = "candidate"
    n_terms: Count | None = None
    max_terms: Count | None = None
    include: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()
    bounds: Any = None
    output_lags: Any = None
    input_lags: Any = None
    degree: Any = None
    functions: Any = None
    noise: NoiseSetting = "white"
    noise_lags: Annotated[int, Ge(0), Le(LONGEST_LAG)] = 0
    choose_by: ChooseBy = "criterion"
    committee: bool = True
    tune: Literal["cv", "fresh", "criterion"] | None = None
    folds: Annotated[int, Ge(2), Le(10**6)] | None = None

    def __post_init__(self) -> None:
        name = self.criterion.lower()
        if name not in CRITERIA and name not in OTHER_NAMES:
            raise unknown("criterion", self.criterion, [*CRITERIA, *OTHER_NAMES])
        object.__setattr__(self, "criterion", OTHER_NAMES.get(name, name))
        object.__setattr__(self, "bounds", read_bounds(self.bounds))
        if self.bounds and (self.noise_lags or name == "press"):
            other = "noise_lags" if self.noise_lags else 'criterion = "press"'
            raise TermsiftError(f"bounds does not go with {other}. Give only one.")
        if self.noise not in ("auto", "white") and (self.noise_lags or name == "press"):
            other = "noise_lags" if self.noise_lags else 'criterion = "press"'
            raise TermsiftError(f'noise = "{self.noise}" does not go with {other}. Give only one.')
        if self.n_terms and self.max_terms and self.n_terms > self.max_terms:
            raise TermsiftError(
                f"n_terms = {self.n_terms} exceeds max_terms = {self.max_terms}. Give only one."
            )

    @property
    def allows_committee(self) -> bool:
        return self.committee and self.noise == "auto" and not (self.n_terms or self.max_terms)

    @property
    def names_terms(self) -> bool:
        """Whether some setting is about certain terms, which centring the signals would change."""
        return bool(self.include or self.exclude or self.bounds or self.constant == "absent")

    @property
    def quick(self) -> Method:
        """The same method for a search that is one of many, and so need not be thorough."""
        return self

    @property
    def revision(self) -> int:
        """Raised with any change that alters its stored numbers."""
        is_staged = self.noise != "white" or self.choose_by == "simulation"
        return self.search_revision() + 2 * is_staged

    def search_revision(self) -> int:
        """Return the revision of the search alone, without the stages that follow it."""
        return 2 if self.criterion == "graded" else 1

    @abstractmethod
    def search(self, problems: Problems, rules: Rules, streams: Streams) -> SearchResult:
        """Choose a model for each problem, which must not depend on the rest of the batch."""

    @abstractmethod
    def seconds(self, rules: Rules) -> float:
        """Estimate how long one problem takes, to size a study's blocks and chunks."""

    def generations(self) -> int:
        """The length of the `best_score` report."""
        return 0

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
