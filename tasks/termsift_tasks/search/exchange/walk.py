"""The state of an exchange search, and the kernel that makes its moves and records its models."""

from typing import NamedTuple

from termsift_tasks.algebra.problems import Problems, pick
from termsift_tasks.algebra.working_model import (
    GramRows,
    WorkingModel,
    add_term,
    copy_model,
    drop_term,
    start_working_model,
)
from termsift_tasks.arrays import Ints
from termsift_tasks.jit import inner_kernel, kernel
from termsift_tasks.search.exchange.course import (
    FINISHED,
    Course,
    is_over,
    is_stale,
    next_move,
    next_neighbour,
    note_model,
    plan_perturbation,
    start_course,
)
from termsift_tasks.search.exchange.moves import Moves
from termsift_tasks.search.models import NO_TERM
from termsift_tasks.search.records import Records, best_size, is_full, offer, offer_anywhere
from termsift_tasks.search.rules import Rules, basis_score


class Walk(NamedTuple):
    model: WorkingModel
    best: WorkingModel
    gram: GramRows
    by_size: Records
    leaders: Records


@kernel
def advance(
    walk: Walk, course: Course, moves: Moves, problems: Problems, rules: Rules, steps: int
) -> bool:
    """Go on with a batch for at most so many steps. Returns whether it is finished."""
    model, best, now = walk.model, walk.best, course.progress[0]
    problem = pick(problems, now["index"])
    for _ in range(steps):
        index, leaving, entering = now["index"], NO_TERM, NO_TERM
        if now["step"] == 0:
            problem = pick(problems, index)
            start_working_model(model, walk.gram, problem)
            for term in rules.forced:
                add_term(model, walk.gram, problem, term)
            start_course(course, moves, model.size[0])
        elif is_over(now, course.plan, is_full(walk.leaders, index)):
            copy_model(model, best)
            leaving, entering = next_neighbour(course, moves, model, rules)
        else:
            if is_stale(now, best.size[0]):
                copy_model(model, best)
                plan_perturbation(course, moves, model.size[0])
            leaving, entering = next_move(course, moves, model, rules)
        if leaving == FINISHED:
            now["index"], now["step"] = index + 1, 0
            if now["index"] == len(problems.targets):
                return True
            continue

        if leaving != NO_TERM:
            drop_term(model, leaving)
        if entering != NO_TERM:
            add_term(model, walk.gram, problem, entering)
        size, rss = model.size[0], model.rss[0]
        terms, score = model.basis.terms[:size], basis_score(rules, model.basis, size, rss)
        is_best = _record(walk.by_size, walk.leaders, index, rules, terms, score)
        if is_best:
            copy_model(best, model)
        note_model(now, rules, size, rss, score, is_best)
    return False


@inner_kernel
def _record(
    by_size: Records, leaders: Records, index: int, rules: Rules, terms: Ints, score: float
) -> bool:
    """Returns whether this is the best model so far."""
    size = len(terms)
    if size > rules.max_size:
        return False
    if size >= max(rules.min_size, 1):
        offer_anywhere(leaders, index, rules.rows, terms, score)
    is_best_of_size = offer(by_size, index, size, rules.rows, terms, score)
    return is_best_of_size and best_size(by_size, index, rules) == size
