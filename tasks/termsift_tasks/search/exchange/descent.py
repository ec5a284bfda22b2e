"""Make the most promising move for as long as one improves the model."""

from typing import NamedTuple

import numpy as np

from termsift_tasks.algebra.problems import Problem
from termsift_tasks.algebra.working_model import GramRows, WorkingModel, add_term, drop_term
from termsift_tasks.arrays import Floats, Ints, Words
from termsift_tasks.jit import inner_kernel
from termsift_tasks.search.exchange.moves import (
    Moves,
    most_promising,
    propose_addition,
    propose_removals,
    propose_swaps,
)
from termsift_tasks.search.models import NO_TERM
from termsift_tasks.search.records import (
    TIE,
    Records,
    is_better,
    offer,
    offer_anywhere,
    order_and_key,
    term_key,
    term_order,
)
from termsift_tasks.search.rules import Rules, basis_score

PRESS_DOUBT = 3.0  # moves are proposed by their RSS, and PRESS may prefer one that looks this bad
STUCK, IMPROVED, FAMILIAR = range(3)


class Walk(NamedTuple):
    """A search under way on one problem of a batch."""

    index: Ints  # one element: the problem
    score: Floats  # one element: of `model`
    model: WorkingModel
    gram: GramRows
    moves: Moves
    visited: Words  # the keys of models that descents have passed, in a table that forgets
    by_size: Records
    leaders: Records


@inner_kernel
def descend(walk: Walk, problem: Problem, rules: Rules, barred_key: np.uint64) -> bool:
    """False if it met the track of an earlier descent with the same terms barred."""
    model, moves = walk.model, walk.moves
    while model.size[0] < rules.min_size and add_best(walk, problem, rules):
        pass
    while model.size[0] > rules.max_size:
        cheapest = most_promising(moves, propose_removals(moves, 0, model, rules))
        make_move(walk, problem, rules, moves.leaving[cheapest], NO_TERM)
    outcome = IMPROVED
    while outcome == IMPROVED:
        key = order_and_key(model.basis.terms[: model.size[0]])[1] - barred_key
        if _was_visited(walk.visited, key):
            return False
        walk.visited[key % np.uint64(len(walk.visited))] = ~key
        for swapping in range(2):  # swaps take the longest to find
            count = propose(moves, model, rules, swapping)
            outcome = _improve(walk, problem, rules, count, key)
            if outcome != STUCK:
                break
    return outcome == STUCK


@inner_kernel
def propose(moves: Moves, model: WorkingModel, rules: Rules, swapping: int) -> int:
    """The swaps, or else the changes of size that the rules allow. Returns their count."""
    if swapping:
        return propose_swaps(moves, 0, model, rules)
    count = propose_removals(moves, 0, model, rules) if model.size[0] > rules.min_size else 0
    if model.size[0] < rules.max_size:
        count = propose_addition(moves, count, model, rules)
    return count


@inner_kernel
def add_best(walk: Walk, problem: Problem, rules: Rules) -> bool:
    """Add a term whether or not it pays. False if all that may enter are dependent."""
    model, moves, added = walk.model, walk.moves, False
    dependent = 0
    while not added and propose_addition(moves, 0, model, rules):
        term = moves.entering[0]
        added = make_move(walk, problem, rules, NO_TERM, term)
        if not added:
            model.projection.open[term] = False
            moves.set_aside[dependent] = term
            dependent += 1
    for term in moves.set_aside[:dependent]:
        model.projection.open[term] = True
    return added


@inner_kernel
def make_move(walk: Walk, problem: Problem, rules: Rules, leaving: int, entering: int) -> bool:
    """Also scores and records the new model. False if the entering term was dependent."""
    model, index = walk.model, walk.index[0]
    for position in range(model.size[0]):
        if model.basis.terms[position] == leaving:
            drop_term(model, position)
            break
    complete = entering == NO_TERM or add_term(model, walk.gram, problem, entering)
    size = model.size[0]
    terms = model.basis.terms[:size]
    walk.score[0] = score = basis_score(rules, model.basis, size, model.rss[0])
    if size <= rules.max_size:
        offer(walk.by_size, index, size, rules.rows, terms, score)
        if size >= max(rules.min_size, 1):
            offer_anywhere(walk.leaders, index, rules.rows, terms, score)
    return complete


@inner_kernel
def _improve(walk: Walk, problem: Problem, rules: Rules, count: int, key: np.uint64) -> int:
    """Try the proposed moves in turn, and keep the first that is as good as it promised."""
    moves, score = walk.moves, walk.score[0]
    doubt = PRESS_DOUBT if rules.leave_one_out else 0.0
    for _ in range(count):
        move = most_promising(moves, count)
        leaving, entering = moves.leaving[move], moves.entering[move]
        expected, moves.expected[move] = moves.expected[move] - doubt, np.inf
        order, new_key = 0, key
        if leaving != NO_TERM:
            order, new_key = order - term_order(leaving), new_key - term_key(leaving)
        if entering != NO_TERM:
            order, new_key = order + term_order(entering), new_key + term_key(entering)
        if expected > TIE * rules.rows:
            break
        if not is_better(rules.rows, expected, order, 0.0, 0):
            continue
        if expected < -doubt - 1 and _was_visited(walk.visited, new_key):
            return FAMILIAR
        if not make_move(walk, problem, rules, leaving, entering):
            entering = NO_TERM
        elif is_better(rules.rows, walk.score[0], order, score, 0):
            return IMPROVED
        if not make_move(walk, problem, rules, entering, leaving):
            return FAMILIAR  # a term on the edge of dependence could not return
    return STUCK


@inner_kernel
def _was_visited(visited: Words, key: np.uint64) -> bool:
    """Keys are stored inverted, so that a blank entry is not the empty model's."""
    return visited[key % np.uint64(len(visited))] == ~key
