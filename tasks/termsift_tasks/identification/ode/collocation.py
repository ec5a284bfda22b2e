"""A differential equation as a map from one node of a grid to the next, near a given path.

The path between two nodes is the cubic that has the equation's rates at both, and Simpson's rule
integrates the rates along it. This is Hermite-Simpson collocation, which is of the fourth order.
"""

from typing import NamedTuple

import numpy as np

from termsift_tasks.algebra import vectors
from termsift_tasks.arrays import Floats, Ints
from termsift_tasks.flow import Flow, inputs_within, rates_at, slopes_at
from termsift_tasks.jit import inner_kernel, kernel
from termsift_tasks.term_set import write_term

HIDDEN = -1


class Grid(NamedTuple):
    """The samples, and any hidden nodes between them. Each step leads to the next node."""

    steps: Floats  # their lengths, with 0 where a new run begins
    measured: Floats  # (outputs, nodes), with NaN for what was not observed
    inputs: Floats  # (3, inputs, steps): at the start, the middle and the end of each step
    samples: Ints  # by node: its place in the recording, or HIDDEN


class Steps(NamedTuple):
    """How a small change of one node's state, or of a coefficient, reaches the next node."""

    points: Floats  # (3, signals, steps), as for the inputs
    defects: Floats  # (states, steps): where the equation leads, minus where the path goes
    transitions: Floats  # (states, states, steps)
    # (2, states, states, steps): the effect of each rate's integral, and of its change
    responses: Floats


def subdivided(flow: Flow, grid: Grid, path: Floats, parts: Ints) -> tuple[Grid, Floats]:
    """Divide each step into so many equal parts, with the path's cubic at the new nodes."""
    old = np.repeat(np.arange(len(parts)), parts)
    part, count = np.arange(len(old)) - (np.cumsum(parts) - parts)[old], parts[old]
    share, h, stages = part / count, grid.steps[old], grid.inputs[..., old]
    start = rates_at(flow, np.vstack([path[:, :-1], grid.inputs[0]]))[:, old]
    end = rates_at(flow, np.vstack([path[:, 1:], grid.inputs[2]]))[:, old]
    between = path[:, old] + share**2 * (3 - 2 * share) * np.diff(path)[:, old]
    between += h * share * (1 - share) * ((1 - share) * start - share * end)
    inputs = [inputs_within(stages, (part + stage / 2) / count) for stage in range(3)]
    measured = np.c_[np.where(part, np.nan, grid.measured[:, old]), grid.measured[:, -1]]
    samples = np.append(np.where(part, HIDDEN, grid.samples[old]), grid.samples[-1])
    finer = Grid(h / count, np.ascontiguousarray(measured), np.array(inputs, order="C"), samples)
    return finer, np.ascontiguousarray(np.c_[between, path[:, -1]])


def rule_errors(flow: Flow, grid: Grid, path: Floats) -> Floats:
    """Return how far from each step's end two half steps would lead, as (states, steps)."""
    halves = linearize(flow, *subdivided(flow, grid, path, np.full(len(grid.steps), 2)))
    carried = np.einsum("abk,bk->ak", halves.transitions[..., 1::2], halves.defects[:, ::2])
    return carried + halves.defects[:, 1::2] - linearize(flow, grid, path).defects


@kernel
def linearize(flow: Flow, grid: Grid, path: Floats) -> Steps:
    """`path` has shape (states, nodes). Each loop takes all steps at once."""
    states, h, count = flow.states, grid.steps, len(grid.steps)
    points = np.empty((3, states + grid.inputs.shape[1], count))
    for stage in range(3):
        for signal in range(states, points.shape[1]):
            vectors.copy(points[stage, signal], grid.inputs[stage, signal - states])
    for i in range(states):
        vectors.copy(points[0, i], path[i])
        vectors.copy(points[2, i], path[i, 1:])
    start, end = rates_at(flow, points[0]), rates_at(flow, points[2])
    for i in range(states):
        for k in range(count):
            mean = (points[0, i, k] + points[2, i, k]) / 2
            points[1, i, k] = mean + h[k] / 8 * (start[i, k] - end[i, k])
    middle, gaps = rates_at(flow, points[1]), np.empty((states, 1, count))
    for i in range(states):
        for k in range(count):
            integral = h[k] / 6 * (start[i, k] + 4 * middle[i, k] + end[i, k])
            gaps[i, 0, k] = points[0, i, k] + integral - points[2, i, k]
    slopes = slopes_at(flow, points[1])
    inverse = _inverse(_by_end(slopes_at(flow, points[2]), slopes, h, -1.0))
    responses = np.empty((2, states, states, count))
    vectors.copy(responses[0].reshape(-1), inverse.reshape(-1))
    vectors.copy(responses[1].reshape(-1), _product(inverse, slopes, states).reshape(-1))
    transitions = _product(inverse, _by_end(slopes_at(flow, points[0]), slopes, h, 1.0), states)
    return Steps(points, _product(inverse, gaps, 1).reshape(states, count), transitions, responses)


@kernel
def forcings(flow: Flow, grid: Grid, steps: Steps, terms: Ints) -> Floats:
    """Return each term's integral and its change, as (terms, 2, steps)."""
    h = grid.steps
    out, values = np.empty((len(terms), 2, len(h))), np.empty((3, len(h)))
    for j, term in enumerate(terms):
        for stage in range(3):
            write_term(flow.terms, 0, term, steps.points[stage], 0, values[stage])
        for k in range(len(h)):
            out[j, 0, k] = h[k] / 6 * (values[0, k] + 4 * values[1, k] + values[2, k])
            out[j, 1, k] = h[k] * h[k] / 12 * (values[0, k] - values[2, k])
    return out


@kernel
def _by_end(slopes: Floats, middle: Floats, h: Floats, sign: float) -> Floats:
    """The rule's derivative by the start's state. A sign of -1 gives minus that by the end's."""
    out = _product(middle, slopes, len(slopes))
    for i in range(len(out)):
        for j in range(len(out)):
            jacobian, at_end, at_middle = out[i, j], slopes[i, j], middle[i, j]
            for k in range(len(h)):
                first_order = sign * (at_end[k] + 2 * at_middle[k]) / 6
                jacobian[k] = (i == j) + h[k] * (first_order + h[k] / 12 * jacobian[k])
    return out


@kernel
def _product(left: Floats, right: Floats, columns: int) -> Floats:
    """Multiply matrices that have the steps along their last axis."""
    out = np.zeros((len(left), columns, left.shape[2]))
    for i in range(len(left)):
        for j in range(columns):
            for inner in range(len(right)):
                _add_product(out[i, j], 1.0, left[i, inner], right[inner, j])
    return out


@kernel
def _inverse(matrices: Floats) -> Floats:
    """Invert in place, by Gauss-Jordan steps. A short step's matrix needs no pivoting."""
    size, factor = len(matrices), np.empty(matrices.shape[2])
    for pivot in range(size):
        for k in range(len(factor)):
            factor[k], matrices[pivot, pivot, k] = 1 / matrices[pivot, pivot, k], 1.0
        for j in range(size):
            vectors.multiply_by(matrices[pivot, j], factor)
        for i in range(size):
            if i != pivot:
                vectors.copy(factor, matrices[i, pivot])
                vectors.fill(matrices[i, pivot], 0.0)
                for j in range(size):
                    _add_product(matrices[i, j], -1.0, factor, matrices[pivot, j])
    return matrices


@inner_kernel
def _add_product(out: Floats, sign: float, a: Floats, b: Floats) -> None:
    for k in range(len(out)):
        out[k] += sign * a[k] * b[k]
