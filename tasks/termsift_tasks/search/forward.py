"""Forward selection: FSP, DMA and OLS.

The largest partial correlation, the smallest RSS and the largest error reduction ratio all pick
the same term. The three differ in their constant, where they stop and what they report.
"""

import functools
from dataclasses import dataclass
from typing import ClassVar, Literal, NamedTuple

import numpy as np

from termsift_tasks.algebra.least_squares import reduce_small
from termsift_tasks.algebra.problems import CACHED_VALUES, Problem, Problems, pick
from termsift_tasks.algebra.projection import (
    Projection,
    new_projection,
    project_newest,
    start_projection,
    try_best_candidate,
    try_candidate,
)
from termsift_tasks.algebra.qr import Basis, accept_trial, new_basis, rss_floor, start_basis
from termsift_tasks.arrays import Floats
from termsift_tasks.catalogue import Catalogue
from termsift_tasks.jit import inner_kernel, kernel
from termsift_tasks.ranges import Share
from termsift_tasks.search import results
from termsift_tasks.search.constraints import Constant
from termsift_tasks.search.method import EFFORT_REPORTS, Method
from termsift_tasks.search.results import NO_TERM, Models, Paths, SearchResult
from termsift_tasks.search.rules import Rules, basis_score
from termsift_tasks.streams import Streams

LOWEST_SCORE, FIRST_MINIMUM, PARTIAL_F = range(3)
TALL = 10  # rows for each candidate


class StoppingRule(NamedTuple):
    kind: int
    full_path: bool
    critical_f: Floats = np.empty(0)  # by model size


@dataclass(frozen=True, kw_only=True)
class Forward(Method):
    """Adds the term that lowers the residual sum of squares most, one step at a time.

    Attributes:
        full_path: go on past the chosen model, up to the largest allowed, to record those steps
            too.
    """

    adds_terms_in_order: ClassVar[bool] = True

    criterion: str = "mdl"
    full_path: bool = False

    def search(self, problems: Problems, rules: Rules, streams: Streams) -> SearchResult:
        return SearchResult(*self._select(problems, rules))

    def seconds(self, rules: Rules) -> float:
        return 1e-10 * rules.rows * (rules.max_size + 2) * (len(rules.free) + rules.max_size)

    def _select(self, problems: Problems, rules: Rules) -> tuple[Models, Paths]:
        """A path through all candidates is quicker on their triangle, if it fits the cache."""
        stop, rows, count = self._stop(rules), problems.targets.shape[1], len(rules.free)
        is_whole = (stop.full_path or stop.kind == LOWEST_SCORE) and rules.max_size >= count - 1
        if is_whole and not rules.leave_one_out and TALL * count < rows <= CACHED_VALUES / count:
            problems = reduce_small(problems, rules.offered)
        return select_forward(problems, rules, stop)

    def _stop(self, rules: Rules) -> StoppingRule:
        return StoppingRule(LOWEST_SCORE, self.full_path)


@dataclass(frozen=True, kw_only=True)
class FSP(Forward):
    """The forward selection procedure: adds terms until one fails its partial F test.

    It reports its criterion, but does not use it.

    Attributes:
        alpha: the significance level of that test.
    """

    algorithm: ClassVar[str] = "fsp"

    constant: Constant = "forced"
    alpha: Share = 0.05

    def rules(self, catalogue: Catalogue) -> Rules:
        rules = super().rules(catalogue)
        self._stop(rules)  # loads SciPy now, so that its import is not timed as part of a search
        return rules

    def _stop(self, rules: Rules) -> StoppingRule:
        return StoppingRule(
            PARTIAL_F, self.full_path, _critical_f(self.alpha, rules.rows, rules.max_size)
        )


@dataclass(frozen=True, kw_only=True)
class DMA(Forward):
    """Abd Samad's deterministic mutation algorithm: the best score on the whole forward path.

    Each of its generations is one step, with a chromosome for every term that is not yet in the
    model.
    """

    algorithm: ClassVar[str] = "dma"
    reports: ClassVar[tuple[str, ...]] = EFFORT_REPORTS

    full_path: bool = True

    def search(self, problems: Problems, rules: Rules, streams: Streams) -> SearchResult:
        models, paths = self._select(problems, rules)
        to_model = models.size - paths.sizes[:, 0]
        in_all = (paths.terms != NO_TERM).sum(axis=1)
        # Each generation has one chromosome for every term that is not yet in the model.
        evaluated = np.cumsum([0, *range(int(rules.free.sum()), 0, -1)])
        counts = (to_model, evaluated[to_model], in_all, evaluated[in_all])
        return SearchResult(models, paths, dict(zip(self.reports, counts, strict=True)))


@dataclass(frozen=True, kw_only=True)
class OLS(Forward):
    """Orthogonal least squares: forward selection, which stops where the criterion says.

    Attributes:
        stop: take the lowest score on the path, or its first minimum.
    """

    algorithm: ClassVar[str] = "ols"

    stop: Literal["lowest", "first"] = "lowest"

    def _stop(self, rules: Rules) -> StoppingRule:
        return StoppingRule(FIRST_MINIMUM if self.stop == "first" else LOWEST_SCORE, self.full_path)


@functools.lru_cache(maxsize=64)
def _critical_f(alpha: float, rows: int, max_size: int) -> Floats:
    from scipy.special import stdtrit

    return stdtrit(np.maximum(rows - np.arange(max_size + 1), 1), alpha / 2) ** 2


@kernel
def select_forward(problems: Problems, rules: Rules, stop: StoppingRule) -> tuple[Models, Paths]:
    (count, rows), candidates = problems.targets.shape, len(rules.free)
    models = results.new_models(count, candidates)
    paths = results.new_paths(count, rules.max_size)
    basis = new_basis(rules.max_size, rows)
    projection = new_projection(rules.max_size, candidates, rows)
    for index in range(count):
        _follow_path(pick(problems, index), rules, stop, basis, projection, models, paths, index)
    return models, paths


@inner_kernel
def _follow_path(
    problem: Problem,
    rules: Rules,
    stop: StoppingRule,
    basis: Basis,
    projection: Projection,
    models: Models,
    paths: Paths,
    index: int,
) -> None:
    size, rss = 0, start_basis(basis, problem.target)
    start_projection(projection, basis, problem, rules.offered)
    for term in rules.forced:
        if try_candidate(projection, basis, size, problem, term):
            rss = accept_trial(basis, size)
            size += 1
            project_newest(projection, basis, size, problem, rss)
    score = basis_score(rules, basis, size, rss)
    results.record_step(paths, index, 0, NO_TERM, size, rss, score)

    forced, chosen, chosen_rss, chosen_score, stopped = size, size, rss, score, False
    while size < rules.max_size and try_best_candidate(projection, basis, size, problem, rss):
        previous_rss, rss = rss, accept_trial(basis, size)
        size += 1
        score = basis_score(rules, basis, size, rss)
        results.record_step(paths, index, size - forced, basis.terms[size - 1], size, rss, score)
        if size <= rules.min_size:
            improves = True
        elif stop.kind == PARTIAL_F:
            improves = (previous_rss - rss) * (rules.rows - size) > stop.critical_f[size] * rss
        else:
            improves = score < chosen_score
        if improves and not stopped:
            chosen, chosen_rss, chosen_score = size, rss, score
        stopped |= not improves and stop.kind != LOWEST_SCORE
        stopped |= rss <= rss_floor(basis) and size >= rules.min_size
        if size == rules.max_size or (stopped and not stop.full_path):
            break
        project_newest(projection, basis, size, problem, rss)
    results.record_model(models, index, basis, chosen, chosen_rss, chosen_score)
