"""Backward elimination: from the full model, drop the term whose loss raises the RSS least."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from termsift_tasks.algebra import qr
from termsift_tasks.algebra.least_squares import reduce_rows
from termsift_tasks.algebra.problems import Problems, pick
from termsift_tasks.algebra.qr import Basis
from termsift_tasks.arrays import Floats, Ints
from termsift_tasks.jit import inner_kernel, kernel
from termsift_tasks.search import results
from termsift_tasks.search.constraints import LARGEST_UNASKED_MODEL
from termsift_tasks.search.forward import LOWEST_SCORE, StoppingRule, select_forward
from termsift_tasks.search.method import Method
from termsift_tasks.search.results import NO_TERM, Paths, SearchResult
from termsift_tasks.search.rules import Rules, basis_score
from termsift_tasks.streams import Streams

EQUAL_RSS = 1e-9  # as a share of it
NEARLY_DEPENDENT = 1e-4  # a term with so little of its norm to itself leaves errors in the duals


@dataclass(frozen=True, kw_only=True)
class Backward(Method):
    """Backward elimination: starts from all candidates, and removes the least useful at each step.

    It returns the best-scoring model on that path. Of candidates that depend on one another, only
    the earlier ones start. With no more rows than candidates, the start is the first n / 2 terms of
    forward selection: at most 500, unless `n_terms` or `max_terms` asks for more.
    """

    algorithm: ClassVar[str] = "backward"

    def search(self, problems: Problems, rules: Rules, streams: Streams) -> SearchResult:
        smaller = problems if rules.leave_one_out else reduce_rows(problems, rules.offered)
        chosen, paths = eliminate(smaller, rules, _first_models(problems, rules))
        return SearchResult(results.fit_subsets(problems, rules, chosen), paths)

    def seconds(self, rules: Rules) -> float:
        size = _first_size(rules)
        return 4e-10 * size * (rules.rows * len(rules.free) + 4 * size**2)


def _first_size(rules: Rules) -> int:
    offered = int(rules.offered.sum())
    if offered < rules.rows:
        return offered
    return max(rules.max_size, min(rules.rows // 2, LARGEST_UNASKED_MODEL))


def _first_models(problems: Problems, rules: Rules) -> Ints:
    """Every candidate, unless that would fit anything: then the first of forward selection."""
    count, size = len(problems.targets), _first_size(rules)
    if size == rules.offered.sum():
        free = np.tile(np.flatnonzero(rules.free), (count, 1))
    else:
        going_on = rules._replace(max_size=size, leave_one_out=False)
        _, paths = select_forward(problems, going_on, StoppingRule(LOWEST_SCORE, full_path=True))
        free = np.sort(paths.terms[:, 1:])
    return np.hstack([np.tile(rules.forced, (count, 1)), free])


@kernel
def eliminate(problems: Problems, rules: Rules, first_models: Ints) -> tuple[Ints, Paths]:
    """The chosen models as padded lists of terms, and the paths."""
    count, capacity = first_models.shape
    chosen = np.full((count, rules.max_size), NO_TERM)
    paths = results.new_paths(count, capacity)
    basis = qr.new_basis(capacity, problems.targets.shape[1])
    duals, costs = np.empty((capacity + 1, capacity + 1)), np.empty(capacity)
    for index in range(count):
        size, rss = qr.factorize(basis, pick(problems, index), first_models[index])
        _write_duals(basis, duals, size)
        removed, best_score = NO_TERM, np.inf
        for step in range(size + 1):
            score = basis_score(rules, basis, size, rss)
            results.record_step(paths, index, step, removed, size, rss, score)
            if size <= rules.max_size and score <= best_score:
                best_score = score
                for k in range(rules.max_size):
                    chosen[index, k] = basis.terms[k] if k < size else NO_TERM
            if size <= rules.min_size or not rules.free[basis.terms[size - 1]]:
                break
            qr.write_removal_costs(basis, duals, size, costs)
            position = _least_missed(basis, rules, costs[:size], rss)
            removed, rss = basis.terms[position], qr.remove_term(basis, duals, size, position)
            size -= 1
            if basis.triangle[size, size] < NEARLY_DEPENDENT * basis.lengths[size]:
                _write_duals(basis, duals, size)
    return chosen, paths


@inner_kernel
def _write_duals(basis: Basis, duals: Floats, size: int) -> None:
    for position in range(size):
        qr.append_dual(basis, duals, position)


@inner_kernel
def _least_missed(basis: Basis, rules: Rules, costs: Floats, rss: float) -> int:
    """The position of the free term that is cheapest to lose, or of the last among equals."""
    least = np.inf
    for position in range(len(costs)):
        if rules.free[basis.terms[position]]:
            least = min(least, costs[position])
    equal = least + EQUAL_RSS * (rss + least) + qr.rss_floor(basis)
    position = len(costs) - 1
    while costs[position] > equal:
        position -= 1
    return position
