"""Fit an autoregression to a model's errors by Burg's method, and filter with it.

The first rows after a gap have too few errors before them. They are predicted by the lower orders
and scaled to the same variance, which makes the likelihood exact even for a random walk.
"""

import math
from typing import NamedTuple

import numpy as np

from termsift_tasks.algebra import vectors
from termsift_tasks.arrays import Floats, Ints
from termsift_tasks.jit import inner_kernel, kernel, sum_kernel

HIGHEST_ORDER = 6
LARGEST_REFLECTION = 1 - 1e-9
ROWS_PER_ORDER = 8  # an order is tried only on at least so many rows for each coefficient


class Orders(NamedTuple):
    """The orders of colour to choose among, and what they add to the criterion."""

    lowest: int
    highest: int
    penalty: float  # for any colour at all
    penalty_each: float


NO_COLOUR = Orders(0, 0, 0.0, 0.0)


class Whitener(NamedTuple):
    depths: Ints  # by row: how many rows directly precede it
    roots: Floats  # by row: the square root of its weight
    coloured_roots: Floats  # the same if there is colour, when some rows may be left out
    order: Ints  # one element
    predictors: Floats  # row p: the coefficients of order p, for the lags 1 to p
    gains: Floats  # by order: the factor that gives its errors the variance of the last order's
    forward: Floats  # this and the next are space to work in
    backward: Floats


def depths_of(samples: Ints) -> Ints:
    """Count how many rows directly precede each row."""
    rows = np.arange(len(samples))
    if samples[-1] - samples[0] + 1 == len(samples):
        return rows
    return rows - np.maximum.accumulate(rows * (np.diff(samples, prepend=-2) != 1))


def autoregression(errors: Floats, samples: Ints, orders: Orders) -> tuple[Floats, Floats]:
    """Return its coefficients, of which white errors have none, and what it leaves."""
    order, roots, (forward, backward) = (
        np.zeros(1, np.int64),
        np.ones(len(errors)),
        np.empty((2, len(errors))),
    )
    predictors, gains = np.zeros((HIGHEST_ORDER + 1, HIGHEST_ORDER)), np.zeros(HIGHEST_ORDER + 1)
    whitener = Whitener(
        depths_of(samples), roots, roots, order, predictors, gains, forward, backward
    )
    _fit_and_whiten(whitener, errors, orders)
    return predictors[order[0], : order[0]], forward


@kernel
def _fit_and_whiten(whitener: Whitener, errors: Floats, orders: Orders) -> None:
    fit_whitener(whitener, errors, orders)
    whiten(whitener, errors, whitener.forward)


@inner_kernel
def fit_whitener(whitener: Whitener, errors: Floats, orders: Orders) -> float:
    """Take the order with the lowest criterion, and return what the criterion owes to it."""
    depths, _, roots, _, predictors, gains, forward, backward = whitener
    vectors.copy(forward, errors)
    vectors.copy(backward, errors)
    best, lowest, owed, log_determinant, gains[0] = 0, 0.0, 0.0, 0.0, 1.0
    for order in range(1, orders.highest + 1):
        # Element i of `backward` belongs to row i + order - 1, so nothing need be shifted.
        later, earlier = forward[order:], backward[: len(errors) - order]
        cross, squares, count = _burg_sums(later, earlier, roots[order:], depths[order:], order)
        if count < ROWS_PER_ORDER * order or not squares > 0:
            break
        reflection = min(max(2 * cross / squares, -LARGEST_REFLECTION), LARGEST_REFLECTION)
        for i in range(len(later)):
            ahead, behind = later[i], earlier[i]
            later[i], earlier[i] = ahead - reflection * behind, behind - reflection * ahead
        lower, higher = predictors[order - 1], predictors[order]
        for lag in range(order - 1):
            higher[lag] = lower[lag] - reflection * lower[order - 2 - lag]
        higher[order - 1], shrinkage = reflection, 1 - reflection**2
        gains[order] = gains[order - 1] * math.sqrt(shrinkage)  # as yet the sd of its errors
        log_determinant -= (len(errors) - count) * math.log(shrinkage)
        cost = log_determinant + orders.penalty + orders.penalty_each * order
        criterion = 2 * len(errors) * math.log(gains[order]) + cost
        if criterion < lowest or order <= orders.lowest:
            best, lowest, owed = order, criterion, cost
    for order in range(best + 1):
        gains[order] = gains[best] / gains[order]
    whitener.order[0] = best
    return owed


@inner_kernel
def whiten(whitener: Whitener, column: Floats, out: Floats) -> None:
    order, depths = whitener.order[0], whitener.depths
    if not order:
        vectors.multiply(out, column, whitener.roots)
        return
    vectors.copy(out, column)
    for lag in range(order):
        vectors.add_multiple(out[lag + 1 :], -whitener.predictors[order, lag], column)
    for row in range(len(out)):
        if depths[row] < order:
            error = column[row]
            for lag in range(depths[row]):
                error -= whitener.predictors[depths[row], lag] * column[row - 1 - lag]
            out[row] = whitener.gains[depths[row]] * error
    vectors.multiply_by(out, whitener.coloured_roots)


@sum_kernel
def _burg_sums(
    later: Floats, earlier: Floats, roots: Floats, depths: Ints, order: int
) -> tuple[float, float, int]:
    cross, squares, count = 0.0, 0.0, 0
    for i in range(len(later)):
        weight = roots[i] * roots[i] * (depths[i] >= order)
        cross += weight * later[i] * earlier[i]
        squares += weight * (later[i] * later[i] + earlier[i] * earlier[i])
        count += depths[i] >= order
    return cross, squares, count
