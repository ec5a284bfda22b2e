"""Fit given terms by their Gaussian likelihood, with Gauss-Newton steps on the innovations."""

import math
from typing import NamedTuple

import numpy as np

from termsift_tasks.algebra import qr, vectors
from termsift_tasks.algebra.limits import solve_within_limits
from termsift_tasks.arrays import Floats
from termsift_tasks.identification.likelihood.innovations import (
    evaluate,
)
from termsift_tasks.identification.likelihood.linearized_fit import (
    LinearizedFit,
    Observations,
)
from termsift_tasks.identification.likelihood.sensitivities import (
    LONGEST_STRIDE,
    linearize,
)
from termsift_tasks.identification.likelihood.whitening import (
    Orders,
)
from termsift_tasks.jit import inner_kernel, kernel

SHORTEST_STEP = 1e-3  # of a whole Gauss-Newton step


class IterationLimits(NamedTuple):
    iterations: int
    tolerance: float  # the fall in the criterion that a further step must promise
    hopeless: float  # give up when a few more steps would still leave the criterion above this


@kernel
def descend(
    data: Observations, fit: LinearizedFit, orders: Orders, stop: IterationLimits
) -> tuple[float, int]:
    """Returns the criterion without the terms' penalties, and the size of the basis.

    The criterion is infinite if the model diverges, or if one of its terms depends on the others.
    With fewer than no iterations it is only evaluated.
    """
    rows, count = len(data.samples), len(fit.filter.equations.chosen)
    change, noise_change = np.zeros(count), np.zeros((2, len(fit.scales)))
    criterion, size, length, taken, promised, iteration = np.inf, 0, 0.5, 0.0, 0.0, 0
    aim = np.empty(len(fit.basis.coordinates))
    _move(fit, change, noise_change, 0.0)  # to within the limits
    while True:
        trial = evaluate(data, fit, orders)
        if stop.iterations < 0:
            return trial, 0
        if taken and not trial < criterion:
            # Go back part of the way, or all of it and finish.
            is_worth_it = taken > SHORTEST_STEP and taken * promised > 2 * stop.tolerance
            shorter = taken / 3 if is_worth_it else 0.0
            _move(fit, change, noise_change, shorter - taken)
            taken, length, iteration = shorter, shorter, iteration if shorter else stop.iterations
            continue
        gained, criterion = criterion - trial, trial
        size = linearize(data, fit) if criterion < np.inf else -1
        if size < 0:
            return np.inf, 0
        floor = data.floors[0]
        left = vectors.dot(fit.basis.residual, fit.basis.residual) + _aim(fit, aim[:size])
        left = max(left, floor)
        promised = rows * math.log(max(vectors.dot(fit.whitened, fit.whitened), floor) / left)
        # A promise is too low while the autoregression still hides a misfit.
        is_hopeless = criterion - 3 * max(promised, gained if iteration else 0) > stop.hopeless
        if is_hopeless or not promised > stop.tolerance or iteration >= stop.iterations:
            return criterion, size
        longest = _solve(fit, aim[:size], change, noise_change, math.exp(-promised / rows))
        length = min(2 * length, 1.0)
        taken = min(length, longest)
        _move(fit, change, noise_change, taken)
        iteration += 1


@kernel
def _aim(fit: LinearizedFit, aim: Floats) -> float:
    """The best step that the limits allow, as coordinates. Returns what they add to the RSS."""
    coefficients, (low, high) = fit.filter.equations.coefficients, fit.limits
    count, first, is_limited = len(coefficients), len(aim) - len(coefficients), False
    vectors.copy(aim, fit.basis.coordinates)
    for k in range(count):
        is_limited |= low[k] > -np.inf or high[k] < np.inf
    if not is_limited:
        return 0.0
    columns, room, wanted = np.zeros((count, count)), np.empty((3, count)), aim[first:]
    for k in range(count):
        vectors.copy(columns[k, : k + 1], fit.basis.triangle[first + k, first:])
        room[0, k], room[1, k] = low[k] - coefficients[k], high[k] - coefficients[k]
    forgone = room[2]
    vectors.copy(forgone, wanted)
    vectors.add_rows(forgone, -1.0, solve_within_limits(columns, wanted, room[0], room[1]), columns)
    vectors.add_multiple(wanted, -1.0, forgone)
    return vectors.dot(forgone, forgone)


@inner_kernel
def _solve(
    fit: LinearizedFit, solution: Floats, change: Floats, noise_change: Floats, shrinkage: float
) -> float:
    """The Gauss-Newton step for an aim, and the share of it that keeps each ratio in a stride."""
    size, longest = len(solution), 1.0
    qr.back_substitute(fit.basis.triangle, solution)
    vectors.copy(change, solution[size - len(change) :])
    for output in range(len(fit.scales) * (fit.filter.tracked > 0)):
        if abs(fit.log_ratios[output]) < np.inf:
            noise_change[0, output] = solution[output]
            longest = min(longest, LONGEST_STRIDE / abs(solution[output]))
        found = max(fit.found_scales[output] * math.sqrt(shrinkage), 1e-200)
        noise_change[1, output] = math.log(found / fit.scales[output])
    return longest


@inner_kernel
def _move(fit: LinearizedFit, change: Floats, noise_change: Floats, length: float) -> None:
    coefficients = fit.filter.equations.coefficients
    vectors.add_multiple(coefficients, length, change)
    for k in range(len(coefficients)):
        coefficients[k] = min(max(coefficients[k], fit.limits[0, k]), fit.limits[1, k])
    vectors.add_multiple(fit.log_ratios, length, noise_change[0])
    for output in range(len(fit.scales)):
        fit.scales[output] *= math.exp(length * noise_change[1, output])
