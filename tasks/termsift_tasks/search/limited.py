"""Any search, for coefficients that must stay within limits.

A term that reaches a limit is held there, and the others are chosen again to explain the rest. If
that limit is zero, the term thereby leaves the model.
"""

import copy
import dataclasses
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from termsift_tasks.algebra.limits import solve_within_limits
from termsift_tasks.algebra.problems import Problems, one_problem, stored_columns
from termsift_tasks.algebra.qr import SMALLEST_RSS
from termsift_tasks.arrays import Floats, Ints
from termsift_tasks.search.results import Models, SearchResult
from termsift_tasks.search.rules import Rules, criterion_value
from termsift_tasks.streams import Streams

Search = Callable[[Problems, Rules, Streams], SearchResult]
ROUNDS = 30


class Limited(NamedTuple):
    chosen: Ints
    coefficients: Floats
    rss: float
    score: float


def search_within_limits(
    search: Search, problems: Problems, rules: Rules, streams: Streams, again: Search | None = None
) -> SearchResult:
    """The winners keep to the limits, but not the models met. `again` repeats the search."""
    found = search(problems, rules, streams)
    if not rules.limits.size:
        return found
    models = copy.deepcopy(found.models)
    for index, (selected, coefficients) in enumerate(zip(*models[:2], strict=True)):
        if rules.at_limits(chosen := np.flatnonzero(selected), coefficients[chosen]).any():
            alone = one_problem(problems, index), rules, streams.of(slice(index, index + 1))
            write_model(models, index, _holding_terms(again or search, *alone, chosen))
            if "proven" in found.reports:
                found.reports["proven"][index] = False
    return dataclasses.replace(found, models=models)


def fit_within_limits(problems: Problems, rules: Rules, chosen: Ints) -> Limited:
    """Fit one problem. A term that ends at zero goes, unless it is forced."""
    columns, target = stored_columns(problems, 0, chosen), problems.targets[0]
    coefficients = solve_within_limits(columns, target, *rules.limits_of(chosen))
    errors = target - np.einsum("k,kt->t", coefficients, columns)
    is_kept, rss = (coefficients != 0) | ~rules.free[chosen], np.square(errors).sum()
    chosen, rss = chosen[is_kept], max(float(rss), SMALLEST_RSS)
    score = criterion_value(rules, rss, len(chosen), rules.term_penalties[chosen].sum())
    return Limited(chosen, coefficients[is_kept], rss, score)


def write_model(models: Models, index: int, fit: Limited) -> None:
    selected, coefficients = models.selected[index], models.coefficients[index]
    selected[:], coefficients[:] = False, 0.0
    selected[fit.chosen], coefficients[fit.chosen] = True, fit.coefficients
    models.size[index], models.rss[index], models.score[index] = len(fit.chosen), *fit[2:]


def _holding_terms(
    search: Search, problems: Problems, rules: Rules, streams: Streams, chosen: Ints
) -> Limited:
    fits, is_held = [], np.zeros(len(rules.free), np.bool_)
    for _ in range(ROUNDS):
        fits.append(fit := fit_within_limits(problems, rules, chosen))
        is_limited = rules.at_limits(fit.chosen, fit.coefficients)
        reached = np.setdiff1d(chosen, fit.chosen[~is_limited])
        if is_held[reached].all():
            break
        is_held[reached] = True
        is_fixed = is_held[fit.chosen]
        kept, fixed = fit.chosen[is_fixed], fit.coefficients[is_fixed]
        offered = rules.offered & ~is_held
        largest = min(rules.max_size - len(kept), int(offered.sum()))
        if not (largest > 0 and (rules.free & offered).any()):
            break
        others = rules._replace(
            forced=rules.forced[offered[rules.forced]],
            free=rules.free & offered,
            offered=offered,
            min_size=min(max(rules.min_size - len(kept), 0), largest),
            max_size=largest,
            size_penalties=rules.size_penalties[len(kept) :][: offered.sum() + 1],
        )
        rest = problems.targets - np.einsum("k,kt->t", fixed, stored_columns(problems, 0, kept))
        found = search(problems._replace(targets=rest), others, streams)
        chosen = np.union1d(kept, np.flatnonzero(found.models.selected[0]))
    return min(fits, key=lambda fit: (len(fit.chosen) < rules.min_size, fit.score))
