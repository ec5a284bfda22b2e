"""Stability selection, after Meinshausen and Bühlmann (2010), around any other method."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated, Any, ClassVar

import numpy as np
from annotated_types import Ge, Le

from termsift_tasks.algebra.problems import Problems, take_rows
from termsift_tasks.arrays import Ints
from termsift_tasks.candidates.automatic import POLYNOMIAL_KEYS
from termsift_tasks.catalogue import Catalogue
from termsift_tasks.errors import TermsiftError, located
from termsift_tasks.ranges import Positive, Share
from termsift_tasks.rivals.methods import checked_rules, first_search, method_named, search_seconds
from termsift_tasks.rivals.rival import NO_CONTEXT, Chooser, fit_chosen
from termsift_tasks.rivals.tuning import Context
from termsift_tasks.search.constraints import Constant
from termsift_tasks.search.method import Method
from termsift_tasks.search.results import SearchResult
from termsift_tasks.search.rules import Rules
from termsift_tasks.sources.measured import shuffled_rows
from termsift_tasks.streams import Streams

FEWEST_ROWS = 4


@dataclass(frozen=True, kw_only=True)
class Stability(Chooser):
    """Runs another method on many halves of the rows, and keeps the terms that most halves choose.

    If each half chooses q of p terms, then on average at most q² / ((2 `threshold` - 1) p) false
    ones are kept. The terms are fitted to all rows by least squares.

    Attributes:
        base: the method that chooses in each half: its name, or a table of its settings, which
            in a study may be those of a function or an estimator. Only its search is run, without
            a noise model. The default is the lasso, with `false_terms = 1`.
        false_terms: the bound on the mean number of false terms. It sets the base's `n_terms`.
        threshold: the share of the halves that must choose a term.
        pairs: how often the rows are cut into two halves, both of which are used. A time series is
            cut in blocks of √rows neighbours.
    """

    algorithm: ClassVar[str] = "stability"

    base: Any = None
    false_terms: Positive | None = None
    threshold: Share = 0.6
    pairs: Annotated[int, Ge(1), Le(10_000)] = 50
    constant: Constant | None = None  # type: ignore[assignment]

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.base is None:
            object.__setattr__(self, "false_terms", self.false_terms or 1.0)
        if not isinstance(self.base, Method):
            object.__setattr__(self, "base", method_named(self.base or "lasso")())
        object.__setattr__(self, "constant", self.constant or self.base.constant)
        if isinstance(self.base, Chooser) or "signals" in getattr(self.base, "asks", ()):
            raise TermsiftError(
                "The base must choose from the rows that it is given. So it cannot be oracle or "
                "stability, or a function that asks for the signals. Choose another."
            )
        for key in (*POLYNOMIAL_KEYS, "include", "exclude"):
            if getattr(self.base, key) not in (None, ()):
                raise TermsiftError(f"The base has {key}. Give that beside the base, not in it.")
        if self.false_terms and self.threshold <= 0.5:
            raise TermsiftError(
                f"threshold = {self.threshold} gives no bound on false_terms. Raise it above 0.5."
            )
        if self.false_terms and (hasattr(self.base, "function") or self.base.n_terms):
            raise TermsiftError(
                "false_terms sets the n_terms of a built-in base, and this one chooses its own "
                "size. Leave false_terms out."
            )

    @property
    def revision(self) -> int:
        return self.base.revision

    def rules(self, catalogue: Catalogue) -> Rules:
        if catalogue.rows < FEWEST_ROWS:
            raise TermsiftError(f"{catalogue.rows} rows cannot be halved. Give more data.")
        rules = super().rules(catalogue)
        with located("base"):
            self._on_halves(rules, catalogue)
        return rules

    def search(
        self, problems: Problems, rules: Rules, streams: Streams, context: Context = NO_CONTEXT
    ) -> SearchResult:
        assert context.catalogue is not None
        base, on_half = self._on_halves(rules, context.catalogue)
        times = np.zeros((len(streams), len(rules.free)), np.int64)
        for pair in range(self.pairs):
            halves = _halves(streams, pair, rules.rows, context.is_series)
            for side, rows in enumerate(halves):
                half_streams, half = (
                    streams.within(f"half:{pair}:{side}"),
                    take_rows(problems, rows),
                )
                times += first_search(base, half, on_half, half_streams, context).models.selected
        return fit_chosen(problems, rules, times / (2 * self.pairs) >= self.threshold)

    def seconds(self, rules: Rules) -> float:
        on_half = rules._replace(rows=rules.rows // 2, max_size=self._sized(rules).n_terms or 10)
        copying = 2e-9 * rules.rows * len(rules.free)
        return 2 * self.pairs * (copying + search_seconds(self._sized(rules), on_half))

    @cached_property
    def _offered_alike(self) -> Method:
        return replace(
            self.base, constant=self.constant, include=self.include, exclude=self.exclude
        )

    def _sized(self, rules: Rules) -> Method:
        """Return the base, with the largest size that keeps the bound."""
        if not self.false_terms:
            return self._offered_alike
        free = int(rules.free.sum())
        count = math.floor(math.sqrt(self.false_terms * (2 * self.threshold - 1) * free) + 1e-9)
        if not count:
            raise TermsiftError(
                f"With {free} candidates, not even one term a half keeps the bound false_terms = "
                f"{self.false_terms:g}. Raise that or threshold."
            )
        size = min(len(rules.forced) + min(count, free), rules.rows // 2 - 1)
        return replace(self._offered_alike, n_terms=size, tune=None)

    def _on_halves(self, rules: Rules, catalogue: Catalogue) -> tuple[Method, Rules]:
        base = self._sized(rules)
        return base, checked_rules(base, replace(catalogue, rows=catalogue.rows // 2))


def innermost(method: Method) -> Method:
    """Return the method that is given the rows."""
    return method.base if isinstance(method, Stability) else method


def _halves(streams: Streams, pair: int, rows: int, is_series: bool) -> list[Ints]:
    """Cut each replication's rows into two halves. All methods get the same ones."""
    order, half = (
        shuffled_rows(streams.unscoped().states(f"halves:{pair}"), rows, is_series),
        rows // 2,
    )
    return [np.sort(order[:, :half], axis=1), np.sort(order[:, -half:], axis=1)]
