"""Tabu search: which move comes next, and when to stop.

It takes the best move that is not tabu, even a bad one. A term that has moved is tabu for a random
number of steps. After a fruitless stretch the search goes back to the best model and perturbs it.
The first perturbation adds terms for as long as the residual holds signal, because among many true
terms no single one pays for itself. At the end it surveys that model's neighbours.
"""

import math
from typing import NamedTuple

import numpy as np

from termsift_tasks.algebra import vectors
from termsift_tasks.algebra.working_model import WorkingModel
from termsift_tasks.arrays import Floats, Ints, Words
from termsift_tasks.jit import inner_kernel
from termsift_tasks.search.archive import TIE, order_and_key
from termsift_tasks.search.neighbourhood import (
    PRESS_PENALTY,
    Moves,
    best_move,
    has_signal_left,
    has_stand_ins,
    list_neighbours,
)
from termsift_tasks.search.results import NO_TERM
from termsift_tasks.search.rules import Rules
from termsift_tasks.streams import next_below, next_uniform

FINISHED = -2
NOT_SURVEYED = -1
OVERSHOOT = 4  # how far a perturbation may take a model past the largest allowed size
LONG_GROWTH, LONGEST_GROWTH = 8, 24  # terms, to find those that are useful only together
BRIEF_GROWTH = 5  # among many candidates of which none is like the model's terms
NEAR_BEST = 20.0  # of the best score: a new local minimum this good keeps the search going
ORDINARY_SIZE = 10  # a step with a larger model takes more of the budget
MOST_MINIMA = 2**15

PROGRESS = np.dtype(
    [
        ("index", "i8"),  # of the problem
        ("started", "i8"),  # how many of its first terms have been tried
        ("step", "i8"),
        ("forced", "i8"),  # the terms at the front of the model
        ("spent", "f8"),  # steps that gave no new best model
        ("patience", "i8"),
        ("last_news", "i8"),  # the step of the last best model or new minimum near it
        ("guide", "f8"),  # the model's score, or for PRESS what its RSS suggests
        ("lowest", "f8"),  # of all guides
        ("record", "f8"),  # the lowest guide since the last perturbation
        ("last_record", "i8"),  # its step
        ("near_minima", "i8"),  # distinct local minima near the best
        ("perturbations", "i8"),
        ("removals", "i8"),  # still to come in a perturbation, like the next two
        ("random_additions", "i8"),
        ("best_additions", "i8"),
        ("signs", "i8"),  # of signal in the residual, since the last best model
        ("neighbours", "i8"),  # still to be surveyed
    ]
)


class Limits(NamedTuple):
    patience: int  # steps without news that end the search
    brief_patience: int  # the same, for a model with no stand-ins
    budget: int  # steps without a new best model that end it in any case
    first_excursion: int  # steps without news that the first perturbation may take all the same
    signs_for_all: int  # of signal, after which it adds every candidate
    overtime: int  # added to both while there are too few runners-up
    surveyed_additions: int
    surveyed_swaps: int  # for each term


class Tabu(NamedTuple):
    limits: Limits
    progress: np.ndarray  # one element
    states: Words  # by problem
    first_terms: Ints  # by problem: a padded list
    odds: Floats  # cumulative, by candidate: of being added at random
    minima: Words  # the keys of the local minima met, in a table that forgets
    neighbours: Ints  # moves


def new_tabu(limits: Limits, rules: Rules, states: Words, first_terms: Ints) -> Tabu:
    neighbours = rules.max_size * (1 + limits.surveyed_swaps) + limits.surveyed_additions
    return Tabu(
        limits,
        np.zeros(1, PROGRESS),
        states,
        first_terms,
        np.cumsum(np.exp(-rules.term_penalties / 2) * rules.free),
        np.empty(min(limits.budget, MOST_MINIMA), np.uint64),
        np.empty((neighbours, 2), np.int64),
    )


@inner_kernel
def next_first_term(tabu: Tabu, moves: Moves, model: WorkingModel, rules: Rules) -> int:
    """The search begins anew with each of them."""
    now = tabu.progress[0]
    if now["started"] == len(rules.forced):
        now["forced"] = model.size[0]
    now["started"] += 1
    now["step"] = now["last_news"] = now["last_record"] = 0
    now["spent"] = now["perturbations"] = now["near_minima"] = now["signs"] = 0
    now["removals"] = now["random_additions"] = now["best_additions"] = 0
    now["record"] = now["lowest"] = np.inf
    now["patience"], now["neighbours"] = tabu.limits.patience, NOT_SURVEYED
    vectors.fill(tabu.minima, 0)
    vectors.fill(moves.tabu_until, 0)
    return tabu.first_terms[now["index"], now["started"] - 1]


@inner_kernel
def note_model(
    now: np.void, rules: Rules, size: int, rss: float, score: float, is_best: bool
) -> None:
    """Keep the search's records up to date after a move."""
    now["step"], now["guide"] = now["step"] + 1, score
    if rules.leave_one_out:
        now["guide"] = rules.rows * math.log(rss) + PRESS_PENALTY * size
    if not rules.min_size <= size <= rules.max_size:
        now["last_record"] = now["step"]  # still on its way to an allowed size
    elif now["guide"] < now["record"] - TIE * rules.rows:
        now["record"], now["last_record"] = now["guide"], now["step"]
        now["lowest"] = min(now["lowest"], now["guide"])
    if is_best:
        now["last_news"], now["signs"], now["neighbours"] = now["step"], 0, NOT_SURVEYED
    else:
        now["spent"] += max(size / ORDINARY_SIZE, 1)


@inner_kernel
def is_over(now: np.void, limits: Limits, has_runners_up: bool) -> bool:
    if now["neighbours"] != NOT_SURVEYED:
        return True
    idle = now["step"] - now["last_news"]
    if now["perturbations"] <= 1 and idle <= limits.first_excursion:
        return False
    overdue = max(now["spent"] - limits.budget, idle - now["patience"])
    return overdue > (0 if has_runners_up else limits.overtime)


@inner_kernel
def next_neighbour(
    tabu: Tabu, moves: Moves, model: WorkingModel, rules: Rules, margin: float
) -> tuple[int, int]:
    """A move from the best model, which `model` must be, or FINISHED.

    Only neighbours whose scores are expected within `margin` of its own are of interest.
    """
    now, listed = tabu.progress[0], tabu.neighbours
    if now["neighbours"] == NOT_SURVEYED:
        additions, swaps = tabu.limits.surveyed_additions, tabu.limits.surveyed_swaps
        ceiling = np.inf if rules.leave_one_out else math.exp((margin + 1) / rules.rows)
        now["neighbours"] = list_neighbours(moves, model, rules, additions, swaps, ceiling, listed)
    if now["neighbours"] == 0:
        return FINISHED, FINISHED
    now["neighbours"] -= 1
    return listed[now["neighbours"], 0], listed[now["neighbours"], 1]


@inner_kernel
def has_stalled(now: np.void, best_size: int) -> bool:
    """Going on pays among many near minima. Around a lone minimum it only shuffles idle terms."""
    return now["step"] - now["last_record"] > min(now["near_minima"] // 2, 10 + 4 * best_size)


@inner_kernel
def plan_perturbation(tabu: Tabu, moves: Moves, model: WorkingModel) -> None:
    """Each grows the model past its size. The first only does that, and every fourth goes far."""
    now = tabu.progress[0]
    state, free = tabu.states[now["index"]], model.size[0] - now["forced"]
    is_brief = tabu.limits.brief_patience < tabu.limits.patience and not has_stand_ins(model)
    now["patience"] = tabu.limits.brief_patience if is_brief else tabu.limits.patience
    if now["perturbations"]:
        now["removals"] = min(free, 1 + next_below(state, 2 + free // 2))
        now["random_additions"] = 0 if is_brief else next_below(state, 2)
    now["best_additions"] = now["removals"] + 2
    if now["perturbations"] % 4 == 0:
        growth = max(LONG_GROWTH, min(free, LONGEST_GROWTH))
        now["best_additions"] += (BRIEF_GROWTH if is_brief else growth) - 2
    now["perturbations"] += 1
    now["last_record"] = now["step"]
    vectors.fill(moves.tabu_until, 0)


@inner_kernel
def next_move(tabu: Tabu, moves: Moves, model: WorkingModel, rules: Rules) -> tuple[int, int]:
    """The terms that leave and enter."""
    now, size, leaving, entering = tabu.progress[0], model.size[0], NO_TERM, NO_TERM
    state, step = tabu.states[now["index"]], now["step"]
    free, outside = size - now["forced"], len(rules.size_penalties) - 1 - size
    if not now["removals"] and (not outside or size >= min(rules.max_size + OVERSHOOT, rules.rows)):
        now["random_additions"] = now["best_additions"] = 0
    if now["removals"] or now["random_additions"] or now["best_additions"]:
        now["record"], now["last_record"] = np.inf, step
    if now["removals"]:
        now["removals"] -= 1
        leaving = model.basis.terms[now["forced"] + next_below(state, free)]
    elif now["random_additions"]:
        now["random_additions"] -= 1
        term = _draw(tabu.odds, state)
        entering = term if model.projection.open[term] and rules.free[term] else NO_TERM
    else:
        smallest, largest = rules.min_size, rules.max_size
        record = math.exp((now["record"] - now["guide"]) / rules.rows) * (1 - 2 * TIE)
        if now["best_additions"]:
            now["best_additions"] -= not _grows_on(now, tabu.limits, model, rules)
            smallest, largest, record = size + 1, size + 1, 0.0
        leaving, entering, is_minimum = best_move(moves, model, smallest, largest, step, record)
        if entering == NO_TERM and now["perturbations"] == 1:
            now["best_additions"] = 0  # all that are left depend on the model
        if is_minimum and now["guide"] < now["lowest"] + NEAR_BEST:
            _note_minimum(now, tabu.minima, model.basis.terms[:size])
    if leaving != NO_TERM:
        moves.tabu_until[leaving] = step + 2 + next_below(state, min(outside, 10 + free // 2))
    if entering != NO_TERM:
        moves.tabu_until[entering] = step + 2 + next_below(state, 2 * free // 3)
    return leaving, entering


@inner_kernel
def _grows_on(now: np.void, limits: Limits, model: WorkingModel, rules: Rules) -> bool:
    """Whether an addition does not count towards the perturbation's length."""
    if now["perturbations"] > 1:
        return False
    has_signal = has_signal_left(model, rules)
    now["signs"] += has_signal
    return has_signal or now["signs"] >= limits.signs_for_all


@inner_kernel
def _draw(odds: Floats, state: Words) -> int:
    drawn, term = next_uniform(state) * odds[-1], 0
    while odds[term] < drawn:
        term += 1
    return term


@inner_kernel
def _note_minimum(now: np.void, minima: Words, terms: Ints) -> None:
    key = ~order_and_key(terms)[1]  # so that a blank entry is not the empty model's
    place = key % np.uint64(len(minima))
    if minima[place] != key:
        minima[place], now["last_news"] = key, now["step"]
        now["near_minima"] += 1
