"""The contract of a method that fits one problem at a time, and may bring its own coefficients."""

import functools
import threading
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from termsift_tasks.algebra.problems import Problems
from termsift_tasks.algebra.qr import SMALLEST_RSS
from termsift_tasks.arrays import Flags, Floats
from termsift_tasks.catalogue import Catalogue
from termsift_tasks.rivals.tuning import Case, Context, best_setting, cases, joined, squared_errors
from termsift_tasks.search.method import Method
from termsift_tasks.search.results import (
    Models,
    SearchResult,
    fit_alternatives,
    fit_subsets,
    padded_lists,
)
from termsift_tasks.search.rules import Rules
from termsift_tasks.streams import Streams

NO_CONTEXT = Context()

_library_lock = threading.RLock()


@dataclass(frozen=True, kw_only=True)
class Rival(Method):
    """Gives a model for each of a grid of settings, among which `tune` chooses.

    Attributes:
        refit: keep only the method's terms, and fit them by least squares. Otherwise it is judged
            with its own coefficients.
    """

    refit: bool | None = None

    @abstractmethod
    def settings(self, case: Case) -> Sequence[Any]:
        """Return the settings to choose among, the simplest model's first."""

    @abstractmethod
    def path(self, case: Case, settings: Any) -> Models:
        """Return the model of each setting."""

    def reported(self, setting: Any) -> Sequence[float]:
        """Return the values of `reports` for the setting that was chosen."""
        return ()

    def search(
        self, problems: Problems, rules: Rules, streams: Streams, context: Context = NO_CONTEXT
    ) -> SearchResult:
        models, reported = [], []
        for case in cases(problems, rules, streams, context):
            settings = self.settings(case)
            path = functools.partial(self._final_path, settings)
            whole = path(case)
            best = best_setting(self, case, whole, path)
            models.append(Models._make(values[[best]] for values in whole))
            reported.append(self.reported(settings[best]))
        reports = dict(zip(self.reports, np.array(reported, float).T, strict=True))
        return SearchResult(joined(models), reports=reports)

    def rules(self, catalogue: Catalogue) -> Rules:
        """The default cap on the size protects a criterion, so it holds only where one chooses."""
        rules = super().rules(catalogue)
        if self.n_terms or self.max_terms or self.tune == "criterion":
            return rules
        return rules._replace(max_size=int(rules.offered.sum()), capped=False)

    def _final_path(self, settings: Any, case: Case) -> Models:
        models = self.path(case, settings)
        return least_squares_models(case, models.selected) if self.refit else models


@dataclass(frozen=True, kw_only=True)
class Chooser(Rival):
    """Has nothing to tune: its own `search` names the terms, and least squares fits them."""

    refit: bool | None = field(default=None, init=False)
    n_terms: int | None = field(default=None, init=False)
    max_terms: int | None = field(default=None, init=False)
    tune: None = field(default=None, init=False)
    folds: int | None = field(default=None, init=False)

    def settings(self, case: Case) -> Sequence[Any]:
        return [None]

    def path(self, case: Case, settings: Any) -> Models:
        return self.search(*case).models


def fit_chosen(problems: Problems, rules: Rules, chosen: Flags) -> SearchResult:
    """Fit the forced terms and each problem's row of `chosen`."""
    forced = rules.forced.tolist()
    lists = [[*forced, *np.flatnonzero(row).tolist()][: rules.rows] for row in chosen & rules.free]
    return SearchResult(fit_subsets(problems, rules, padded_lists(lists)))


def least_squares_models(case: Case, selected: Flags) -> Models:
    """Fit the forced terms and each row of `selected`."""
    places: dict[tuple[int, ...], int] = {}
    forced = case.rules.forced.tolist()
    lists = ((*forced, *np.flatnonzero(row & case.rules.free).tolist()) for row in selected)
    which = [places.setdefault(terms, len(places)) for terms in lists]
    distinct = fit_alternatives(case.problems, case.rules, padded_lists(list(places)))
    return Models._make(values[which] for values in distinct)


def models_with(case: Case, coefficients: Floats) -> Models:
    """Score models with these coefficients. PRESS is defined for least squares only, and so NaN."""
    rules, selected = case.rules, coefficients != 0
    selected[:, rules.forced] = True
    size = selected.sum(axis=1)
    rss = np.maximum(squared_errors(case.problems, coefficients), SMALLEST_RSS)
    penalty = rules.size_penalties[size] + (selected * rules.term_penalties).sum(axis=1)
    score = rules.rows * np.log(rss / rules.rows) + (np.nan if rules.leave_one_out else penalty)
    return Models(selected, coefficients, size, rss, score)


@contextmanager
def calling_library() -> Iterator[None]:
    """Let one thread in at a time, with BLAS on it alone, so that no bit depends on the workers.

    The caller may change other settings of the whole process meanwhile.
    """
    with _library_lock, _thread_pools().limit(limits=1):
        yield


@functools.cache
def _thread_pools() -> Any:
    import scipy.linalg  # noqa: F401  (the controller sees only the libraries that are loaded)
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()
