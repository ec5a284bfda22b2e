"""Perturb a good model and descend again, round after round."""

from typing import NamedTuple

import numpy as np

from termsift_tasks.algebra.problems import Problem, Problems, pick
from termsift_tasks.algebra.working_model import (
    WorkingModel,
    add_term,
    copy_model,
    start_working_model,
)
from termsift_tasks.arrays import Floats, Ints, Words
from termsift_tasks.jit import inner_kernel, kernel
from termsift_tasks.search.exchange.descent import Walk, add_best, descend, make_move
from termsift_tasks.search.models import NO_TERM
from termsift_tasks.search.records import VACANT, best_size, term_key, worst_place
from termsift_tasks.search.rules import Rules
from termsift_tasks.streams import next_below, next_uniform

OVERSHOOT = 4  # how far a perturbation may take a model past the largest allowed size
ROUNDS_PER_RUNNER_UP = 20  # that may be added to fill the list


class Rounds(NamedTuple):
    wanted: int
    done: Ints  # by problem
    states: Words  # by problem
    home: WorkingModel  # where each round starts
    home_score: Floats  # one element
    barred: Ints
    odds: Floats  # cumulative, by candidate: of being added at random
    tune: Floats


@kernel
def run_rounds(walk: Walk, rounds: Rounds, problems: Problems, rules: Rules, limit: int) -> bool:
    """Go on with the batch for at most `limit` rounds. Returns whether it is finished."""
    for _ in range(limit):
        index = walk.index[0]
        problem = pick(problems, index)
        if rounds.done[index] == 0:
            _start(walk, problem, rules)
            rounds.home_score[0] = np.inf
            settled = descend(walk, problem, rules, np.uint64(0))
        else:
            settled = _perturb_and_descend(walk, rounds, problem, rules)
        best = walk.by_size.scores[index, best_size(walk.by_size, index, rules)]
        slack = -rounds.tune[0] * np.log(1 - next_uniform(rounds.states[index]))
        if rounds.done[index] == 0 or (
            settled and walk.score[0] <= max(rounds.home_score[0], best + slack)
        ):
            copy_model(rounds.home, walk.model)
            rounds.home_score[0] = walk.score[0]
        rounds.done[index] += 1
        if _is_finished(walk, rounds):
            walk.index[0] += 1
            if walk.index[0] == len(rounds.done):
                return True
    return False


@inner_kernel
def _start(walk: Walk, problem: Problem, rules: Rules) -> None:
    start_working_model(walk.model, walk.gram, problem)
    for term in rules.forced:
        add_term(walk.model, walk.gram, problem, term)
        walk.model.projection.open[term] = False
    for i in range(len(walk.visited)):
        walk.visited[i] = 0
    make_move(walk, problem, rules, NO_TERM, NO_TERM)


@inner_kernel
def _perturb_and_descend(walk: Walk, rounds: Rounds, problem: Problem, rules: Rules) -> bool:
    model, weights, state = walk.model, walk.moves.weights, rounds.states[walk.index[0]]
    tune = rounds.tune
    copy_model(model, rounds.home)
    walk.score[0] = rounds.home_score[0]
    forced = 0
    while forced < model.size[0] and not rules.free[model.basis.terms[forced]]:
        forced += 1
    free = model.size[0] - forced
    dropped = min(free, next_below(state, int(tune[1] + tune[2] * free)))
    barred_key = np.uint64(0)
    for i in range(dropped):
        term = model.basis.terms[forced + next_below(state, free - i)]
        make_move(walk, problem, rules, term, NO_TERM)
        rounds.barred[i], weights[term] = term, np.inf
        barred_key += term_key(term) * np.uint64(3)
    room = min(rules.max_size + OVERSHOOT, rules.rows, len(rules.size_charges) - 1)
    for _ in range(next_below(state, int(tune[3]))):
        term = np.searchsorted(rounds.odds, next_uniform(state) * rounds.odds[-1], side="right")
        if model.size[0] < room and model.projection.open[term]:
            make_move(walk, problem, rules, NO_TERM, term)
    for _ in range(next_below(state, int(tune[4]))):
        if model.size[0] < room:
            add_best(walk, problem, rules)
    fresh = (
        dropped == 0 or next_uniform(state) > tune[5] or descend(walk, problem, rules, barred_key)
    )
    for term in rounds.barred[:dropped]:
        weights[term] = np.exp(rules.term_charges[term] / rules.rows)
    return fresh and descend(walk, problem, rules, np.uint64(0))


@inner_kernel
def _is_finished(walk: Walk, rounds: Rounds) -> bool:
    index, places = walk.index[0], walk.leaders.scores.shape[1]
    extra = rounds.done[index] - 1 - rounds.wanted
    if extra < 0:
        return False
    is_full = walk.leaders.orders[index, worst_place(walk.leaders, index)] != VACANT
    return is_full or extra >= ROUNDS_PER_RUNNER_UP * places
