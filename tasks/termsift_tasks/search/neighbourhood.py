"""What each addition, removal and swap is expected to do to a model.

A move is a term that leaves and one that enters, of which either may be NO_TERM. Its ratio is
exp(change in score / rows): the factor on the RSS, times that for the penalties. Below 1 is better.
"""

import math
from typing import NamedTuple

import numpy as np

from termsift_tasks.algebra import vectors
from termsift_tasks.algebra.projection import gain
from termsift_tasks.algebra.qr import rss_floor, write_removal_costs
from termsift_tasks.algebra.working_model import WorkingModel
from termsift_tasks.arrays import Floats, Ints
from termsift_tasks.jit import inner_kernel
from termsift_tasks.search.archive import TIE
from termsift_tasks.search.results import NO_TERM
from termsift_tasks.search.rules import Rules

CANCELLATION = 1e-12  # the share of an RSS that is uncertain after a gain is taken from it
NEARLY_EXACT = 1e8  # times the RSS floor: a removal that costs less may cost nothing
STAND_IN = 0.25  # the share of its squared norm that such a candidate has outside the model
PRESS_PENALTY = 2.0  # the penalty of PRESS for a term when all rows have the same leverage


class Moves(NamedTuple):
    weights: Floats  # by candidate: its penalty as a factor; infinite unless it is free
    growth: Floats  # by size: the factor for the penalty of one more term
    tabu_until: Ints  # by candidate: the step before which it may not enter, or leave, again
    by_position: Floats  # this and the next two are space to work in
    along: Floats
    ratios: Floats


def new_moves(capacity: int, rules: Rules) -> Moves:
    candidates, largest = len(rules.free), 100.0 * rules.rows  # stands in for an infinite penalty
    penalties = np.diff(np.minimum(rules.size_penalties, largest), append=largest)
    return Moves(
        np.where(rules.free, np.exp(rules.term_penalties / rules.rows), np.inf),
        np.exp((penalties + PRESS_PENALTY * rules.leave_one_out) / rules.rows),
        np.empty(candidates, np.int64),
        np.empty(capacity),
        np.empty(candidates),
        np.empty(candidates),
    )


@inner_kernel
def best_move(
    moves: Moves, model: WorkingModel, smallest: int, largest: int, step: int, record: float
) -> tuple[int, int, bool]:
    """The best move towards or within these sizes, and whether the model is a local minimum.

    A tabu move is allowed only if its ratio is below `record`.
    """
    size, terms, tabu_until = model.size[0], model.basis.terms, moves.tabu_until
    leaving, entering, best, improvable = NO_TERM, NO_TERM, np.inf, False
    if size > smallest:
        _write_removal_ratios(moves, model)
        for position in range(size):
            term, ratio = terms[position], moves.by_position[position]
            improvable |= ratio < 1
            if ratio < best and (tabu_until[term] <= step or ratio < record or size > largest):
                leaving, best = term, ratio
    # Position `size` stands for an addition. Swaps take long to judge, so they come last.
    for position in range(size if size < largest else size - 1, -1, -1):
        if position < size and (best < 1 or not smallest <= size <= largest):
            break
        term = terms[position] if position < size else NO_TERM
        if not write_entry_ratios(moves, model, position):
            continue
        may_leave = term == NO_TERM or tabu_until[term] <= step
        for j, ratio in enumerate(moves.ratios):
            if ratio < best * (1 - TIE):
                improvable |= ratio < 1 - TIE
                if (may_leave and tabu_until[j] <= step) or ratio < record:
                    leaving, entering, best = term, j, ratio
    return leaving, entering, not improvable


@inner_kernel
def write_entry_ratios(moves: Moves, model: WorkingModel, position: int) -> bool:
    """Rate each candidate in place of a term, or after the last. False if it is forced."""
    basis, projection, size = model.basis, model.projection, model.size[0]
    along, ratios, weights = moves.along, moves.ratios, moves.weights
    vectors.fill(along, 0.0)
    lost, factor = 0.0, moves.growth[size]
    if position < size:
        factor = 1 / weights[basis.terms[position]]
        if factor == 0:
            return False
        direction = moves.by_position[: size - position]  # which only this term supplies
        for k in range(len(direction)):
            direction[k] = model.duals[position + k, position]
        vectors.scale(direction, 1 / math.sqrt(vectors.dot(direction, direction)))
        vectors.add_rows(along, 1.0, direction, projection.coordinates[position:])
        lost = vectors.dot(direction, basis.coordinates[position:])
    products, remaining, is_open = projection.products, projection.remaining, projection.open
    rss, floor = (model.rss[0] + lost**2) * (1 - CANCELLATION), rss_floor(basis)
    factor /= model.rss[0]
    for j in range(len(ratios)):
        product, new = products[j] + lost * along[j], remaining[j] + along[j] ** 2
        ratio = max(rss - product * (product / new), floor) * factor * weights[j]
        ratios[j] = ratio if is_open[j] & (new > 0) else np.inf
    return True


@inner_kernel
def list_neighbours(
    moves: Moves,
    model: WorkingModel,
    rules: Rules,
    additions: int,
    swaps: int,
    ceiling: float,
    out: Ints,
) -> int:
    """The best removal and additions, and other moves below `ceiling`. Returns their count."""
    size, terms, count = model.size[0], model.basis.terms, 0
    if size > rules.min_size:
        _write_removal_ratios(moves, model)
        least = np.inf
        for position in range(size):
            least = min(least, moves.by_position[position])
        for position in range(size):
            ratio = moves.by_position[position]
            if ratio < ceiling or ratio == least < np.inf:
                out[count, 0], out[count, 1] = terms[position], NO_TERM
                count += 1
    for position in range(size + (size < rules.max_size)):
        if not write_entry_ratios(moves, model, position):
            continue
        term = terms[position] if position < size else NO_TERM
        for _ in range(additions if term == NO_TERM else swaps):
            entering, best = NO_TERM, np.inf if term == NO_TERM else ceiling
            for j in range(len(moves.ratios)):
                if moves.ratios[j] < best * (1 - TIE):
                    entering, best = j, moves.ratios[j]
            if entering == NO_TERM:
                break
            out[count, 0], out[count, 1], moves.ratios[entering] = term, entering, np.inf
            count += 1
    return count


@inner_kernel
def has_signal_left(model: WorkingModel, rules: Rules) -> bool:
    """Whether the candidates would explain more of the residual than they would of noise.

    Each one's partial F would then be 1 on average, and the largest of m about 2 ln m - ln ln m.
    """
    projection, rss = model.projection, model.rss[0]
    count, total, largest = 0, 0.0, 0.0
    for j in range(len(rules.free)):
        if projection.open[j] and projection.remaining[j] > 0:
            explained = gain(projection, j)
            count, total, largest = count + 1, total + explained, max(largest, explained)
    if count < 2 or rss < NEARLY_EXACT * rss_floor(model.basis):
        return False
    variance = rss / (rules.rows - model.size[0])
    is_spread = total > (count + math.sqrt(2 * count)) * variance
    return is_spread or largest > (2 * math.log(count) - math.log(math.log(count))) * variance


@inner_kernel
def has_stand_ins(model: WorkingModel) -> bool:
    """Whether the model's terms can nearly make up some other candidate."""
    projection, found = model.projection, False
    for j in range(len(projection.open)):
        found |= projection.open[j] & (projection.remaining[j] < STAND_IN * projection.norms[j])
    return found


@inner_kernel
def _write_removal_ratios(moves: Moves, model: WorkingModel) -> None:
    size, ratios = model.size[0], moves.by_position
    negligible = NEARLY_EXACT * rss_floor(model.basis)
    write_removal_costs(model.basis, model.duals, size, ratios)
    for position in range(size):
        weight = moves.weights[model.basis.terms[position]]
        rise = ratios[position] / model.rss[0] if ratios[position] > negligible else 0.0
        ratios[position] = (
            (1 + rise) / (weight * moves.growth[size - 1]) if weight < np.inf else np.inf
        )
