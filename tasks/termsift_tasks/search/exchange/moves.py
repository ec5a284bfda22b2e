"""The most promising additions, removals and swaps from a model, with their expected scores."""

import math
from typing import NamedTuple

import numpy as np

from termsift_tasks.algebra import vectors
from termsift_tasks.algebra.basis import rss_floor
from termsift_tasks.algebra.removal import write_removal_costs
from termsift_tasks.algebra.working_model import WorkingModel
from termsift_tasks.arrays import Floats, Ints
from termsift_tasks.jit import inner_kernel
from termsift_tasks.search.models import NO_TERM
from termsift_tasks.search.records import TIE
from termsift_tasks.search.rules import Rules

CANCELLATION = 1e-12  # the share of an RSS that is uncertain after a gain is taken from it
NEARLY_EXACT = 1e8  # times the RSS floor: a removal that costs less may cost nothing
PRESS_CHARGE = 2.0  # what PRESS charges for a term when all rows have the same leverage


class Moves(NamedTuple):
    """Proposals, in which NO_TERM stands for nothing, and the space to work them out."""

    leaving: Ints
    entering: Ints
    expected: Floats  # the change in score. Errs low, since each move is checked once made
    direction: Floats  # by basis vector
    weights: Floats  # by candidate: its charge as a factor on the RSS; infinite if barred
    along: Floats  # by candidate
    losses: Floats  # by candidate
    set_aside: Ints  # candidates that proved dependent


def new_moves(capacity: int, rules: Rules) -> Moves:
    room, candidates = capacity + 1, len(rules.free)
    return Moves(
        np.empty(room, np.int64),
        np.empty(room, np.int64),
        np.empty(room),
        np.empty(room),
        np.exp(rules.term_charges / rules.rows),
        np.empty(candidates),
        np.empty(candidates),
        np.empty(candidates, np.int64),
    )


@inner_kernel
def propose_addition(moves: Moves, count: int, model: WorkingModel, rules: Rules) -> int:
    """Each proposer writes after the first `count` moves, and returns the new count."""
    vectors.fill(moves.along, 0.0)
    return _propose_entrant(moves, count, model, rules, NO_TERM, 0.0)


@inner_kernel
def propose_removals(moves: Moves, count: int, model: WorkingModel, rules: Rules) -> int:
    basis, costs, floor = model.basis, moves.direction, rss_floor(model.basis)
    write_removal_costs(basis, model.duals, model.size[0], costs)
    for position in range(model.size[0]):
        term, cost = basis.terms[position], costs[position]
        if rules.free[term]:
            rss = model.rss[0] + (0.0 if cost < NEARLY_EXACT * floor else cost)
            count = _propose(moves, count, model, rules, term, NO_TERM, rss)
    return count


@inner_kernel
def propose_swaps(moves: Moves, count: int, model: WorkingModel, rules: Rules) -> int:
    """The best replacement for each term."""
    basis, size = model.basis, model.size[0]
    for position in range(size):
        if not rules.free[basis.terms[position]]:
            continue
        direction = moves.direction[: size - position]
        for k in range(len(direction)):
            direction[k] = model.duals[position + k, position]
        vectors.scale(direction, 1 / math.sqrt(vectors.dot(direction, direction)))
        vectors.fill(moves.along, 0.0)
        vectors.add_rows(moves.along, 1.0, direction, model.projection.coordinates[position:])
        lost = vectors.dot(direction, basis.coordinates[position:])
        count = _propose_entrant(moves, count, model, rules, basis.terms[position], lost)
    return count


@inner_kernel
def _propose_entrant(
    moves: Moves, count: int, model: WorkingModel, rules: Rules, leaving: int, lost: float
) -> int:
    """The best candidate once the model has lost a direction, on which the target lay at `lost`."""
    products, remaining = model.projection.products, model.projection.remaining
    along, losses, weights, is_open = (
        moves.along,
        moves.losses,
        moves.weights,
        model.projection.open,
    )
    rss = model.rss[0] + lost**2
    least = max(CANCELLATION * rss, rss_floor(model.basis))
    for j in range(len(losses)):
        product = products[j] + lost * along[j]
        gain = product * (product / (remaining[j] + along[j] ** 2))
        losses[j] = max(rss - gain, least) * weights[j]
    best, to_beat = NO_TERM, np.inf
    for j in range(len(losses)):
        if losses[j] < to_beat and is_open[j]:
            best, to_beat = j, losses[j] * (1 - TIE)
    if best == NO_TERM:
        return count
    rss = max(losses[best] / weights[best] - 2 * CANCELLATION * rss, rss_floor(model.basis))
    return _propose(moves, count, model, rules, leaving, best, rss)


@inner_kernel
def _propose(
    moves: Moves,
    count: int,
    model: WorkingModel,
    rules: Rules,
    leaving: int,
    entering: int,
    rss: float,
) -> int:
    size, growth, charge = model.size[0], 0, 0.0
    if leaving != NO_TERM:
        growth, charge = growth - 1, charge - rules.term_charges[leaving]
    if entering != NO_TERM:
        growth, charge = growth + 1, charge + rules.term_charges[entering]
    size_charge = rules.size_charges[size + growth] - rules.size_charges[size]
    if math.isfinite(size_charge):
        charge += size_charge + PRESS_CHARGE * growth * rules.leave_one_out
    moves.leaving[count], moves.entering[count] = leaving, entering
    moves.expected[count] = rules.rows * math.log(rss / model.rss[0]) + charge
    return count + 1


@inner_kernel
def most_promising(moves: Moves, count: int) -> int:
    best = 0
    for move in range(1, count):
        if moves.expected[move] < moves.expected[best]:
            best = move
    return best
