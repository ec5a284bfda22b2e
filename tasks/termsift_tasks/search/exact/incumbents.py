"""The best models so far, and the RSS that a model of each size must get below to beat them.

The tree only nominates models. Each is fitted and scored as in every other search.
"""

import math
from typing import NamedTuple

import numpy as np

from termsift_tasks.algebra.basis import Basis, factorize, new_basis, rss_floor
from termsift_tasks.algebra.problems import Problem, Problems, pick
from termsift_tasks.arrays import Floats, Ints
from termsift_tasks.jit import inner_kernel, kernel
from termsift_tasks.search.models import NO_TERM
from termsift_tasks.search.records import TIE, Records, best_size, new_records, offer, order_and_key
from termsift_tasks.search.rules import Rules, basis_score

# Margins for rounding in the tree, on the length of a residual whose target has length 1.
RELATIVE_MARGIN, ABSOLUTE_MARGIN = 1e-7, 1e-13
NEARLY_EXACT = 1e-9  # terms that cancel may leave this much of an exact fit
MOST_TIES = 256  # of one size: every superset of an exact fit ties, and there are too many


class Incumbents(NamedTuple):
    by_size: Records  # of one problem
    each_size: bool  # a model competes only with those of its own size
    least_charges: Floats  # by size: for the size, the forced terms and the cheapest free ones
    weights: Floats  # by candidate: its charge above the cheapest, as a factor on the RSS
    limits: Floats  # by size, as a share of the target's squared length
    ties: Ints  # by size: how many more may be tried
    rank: Ints  # one element: no model is larger
    basis: Basis


def new_incumbents(rules: Rules, rows: int, each_size: bool) -> Incumbents:
    sizes, charges = np.arange(rules.max_size + 1), rules.term_charges
    cheapest = charges[rules.free].min() if rules.free.any() else 0.0
    forced = np.minimum(charges[rules.forced] - cheapest, 0).sum()
    return Incumbents(
        new_records(1, len(sizes), len(charges)),
        each_size,
        rules.size_charges[sizes] + sizes * cheapest + forced,
        np.exp(np.maximum(charges - cheapest, 0) / rules.rows),
        np.empty(len(sizes)),
        np.full(len(sizes), MOST_TIES),
        np.empty(1, np.int64),
        new_basis(min(int(rules.offered.sum()), rows), rows),
    )


@inner_kernel
def nominate(incumbents: Incumbents, problem: Problem, rules: Rules, terms: Ints) -> int:
    """Returns the number of independent terms, which are left in `incumbents.basis`."""
    basis, records = incumbents.basis, incumbents.by_size
    size, rss = factorize(basis, problem, terms)
    score, held = basis_score(rules, basis, size, rss), records.scores[0, size]
    is_held = order_and_key(basis.terms[:size])[1] == records.keys[0, size]
    offer(records, 0, size, rules.rows, basis.terms[:size], score)
    if score < held - TIE * rules.rows:
        incumbents.ties[size] = MOST_TIES
    elif score <= held + TIE * rules.rows and size == len(terms) and not is_held:
        incumbents.ties[size] -= 1
    _write_limits(incumbents, rules)
    return size


def nominate_all(incumbents: Incumbents, problems: Problems, rules: Rules, lists: Ints) -> None:
    for terms in lists:
        _nominate_one(incumbents, problems, rules, terms[terms != NO_TERM])


@kernel
def _nominate_one(incumbents: Incumbents, problems: Problems, rules: Rules, terms: Ints) -> None:
    nominate(incumbents, pick(problems, 0), rules, terms)


@inner_kernel
def _write_limits(incumbents: Incumbents, rules: Rules) -> None:
    scores, basis = incumbents.by_size.scores[0], incumbents.basis
    best = best_size(incumbents.by_size, 0, rules)
    floor = rss_floor(basis)
    for size in range(len(scores)):
        to_beat = scores[size if incumbents.each_size or best < rules.min_size else best]
        rss = np.inf
        if to_beat < np.inf:
            rss = rules.rows * math.exp((to_beat - incumbents.least_charges[size]) / rules.rows)
        length = math.sqrt(rss / max(basis.target_length[0] ** 2, floor))
        if size < rules.min_size or size > incumbents.rank[0] or rss < (1 - TIE) * floor:
            length = 0.0
        elif incumbents.ties[size] <= 0:
            length = length * (1 - TIE) if (1 + TIE) * floor < rss < np.inf else 0.0
        elif length < ABSOLUTE_MARGIN:
            length = NEARLY_EXACT
        else:
            length = length * (1 + RELATIVE_MARGIN) + ABSOLUTE_MARGIN
        incumbents.limits[size] = length**2
