"""Kalman's filter and smoother for the changes to a path, given its linearized steps.

The filter takes one measurement at a time, and the smoother is that of Durbin and Koopman.
"""

import math
from typing import NamedTuple

import numpy as np

from termsift_tasks.algebra import vectors
from termsift_tasks.arrays import Floats, Ints
from termsift_tasks.identification.ode.collocation import Grid, Steps
from termsift_tasks.jit import kernel


class Variances(NamedTuple):
    sensor: Floats  # by output
    inside: Floats  # by state, for each unit of time
    start: Floats  # by state: of each run's first state about the path


class Gains(NamedTuple):
    """All that the filter does without looking at the measured values."""

    covariances: Floats  # (nodes, states, states), before the node's measurements
    gains: Floats  # (nodes, outputs, states)
    precisions: Floats  # (nodes, outputs): of each innovation, and 0 if it is not observed
    rows: int
    log_determinant: float


class Smoothed(NamedTuple):
    """The statistics have a column for each sensor's noise, and then for each state's."""

    path: Floats
    seen: Floats  # the sum of the squares of each noise's standardized estimates
    expected: Floats  # what that should come to
    surprises: Floats  # (outputs, nodes): each measurement against all the others, in sds


@kernel
def gains_for(grid: Grid, steps: Steps, variances: Variances) -> Gains:
    (outputs, nodes), states = grid.measured.shape, np.uint64(len(variances.start))
    covariances, gains = np.zeros((nodes, states, states)), np.zeros((nodes, outputs, states))
    precisions, now = np.zeros((nodes, outputs)), np.zeros((states, states))
    moved, rows, product, total = np.empty((states, states)), 0, 1.0, 0.0
    for k in range(np.uint64(nodes)):
        before = np.uint64(k - np.uint64(k > 0))
        h = grid.steps[before] * (k > 0)
        for a in range(states):
            for b in range(states):
                value = 0.0
                for c in range(states):
                    value += steps.transitions[a, c, before] * now[c, b]
                moved[a, b] = value
        for a in range(states):
            for b in range(a + np.uint64(1)):
                value = (a == b) * (variances.inside[a] * h if h else variances.start[a])
                for c in range(states * np.uint64(h > 0)):
                    value += moved[a, c] * steps.transitions[b, c, before]
                now[a, b] = now[b, a] = covariances[k, a, b] = covariances[k, b, a] = value
        for i in range(np.uint64(outputs)):
            if math.isnan(grid.measured[i, k]):
                continue
            variance = now[i, i] + variances.sensor[i]
            precisions[k, i] = precision = 1 / variance
            for a in range(states):
                gains[k, i, a] = now[a, i] * precision
            for a in range(states):
                for b in range(states):
                    now[a, b] -= gains[k, i, a] * gains[k, i, b] * variance
            rows, product = rows + 1, product * variance
            if not 1e-100 < product < 1e100:
                product, total = 1.0, total + np.log(product)
    return Gains(covariances, gains, precisions, rows, total + np.log(product))


@kernel
def whitened(
    grid: Grid, steps: Steps, gains: Gains, path: Floats, forcings: Floats, terms: Ints, ends: Ints
) -> Floats:
    """A table with a row for each measurement, whose last column is the innovations.

    The others are their changes with some coefficients: `terms` has the place of each in
    `forcings`, and `ends` tells where those of each state end.
    """
    (outputs, nodes), states, count = grid.measured.shape, len(path), len(terms)
    table, row = np.empty((gains.rows, count + 1)), 0
    now, moved = np.zeros((states, count + 1)), np.zeros((states, count + 1))
    forced = np.empty((2, count))
    for k in range(nodes):
        for i in range(outputs):
            if gains.precisions[k, i]:
                errors = table[row]
                vectors.copy(errors, now[i])
                errors[count] -= grid.measured[i, k] - path[i, k]
                for a in range(states):
                    vectors.add_multiple(now[a], -gains.gains[k, i, a], errors)
                errors[count] = -errors[count]
                vectors.scale(errors, math.sqrt(gains.precisions[k, i]))
                row += 1
        if k == nodes - 1 or not grid.steps[k]:
            vectors.fill(now.reshape(-1), 0.0)
            continue
        for j in range(np.uint64(count)):
            term = np.uint64(terms[j])
            forced[0, j], forced[1, j] = forcings[term, 0, k], forcings[term, 1, k]
        for a in range(states):
            out, first = moved[a], 0
            for b, end in enumerate(ends):
                of_integral, of_change = steps.responses[0, a, b, k], steps.responses[1, a, b, k]
                for j in range(np.uint64(first), np.uint64(end)):
                    out[j] = of_integral * forced[0, j] + of_change * forced[1, j]
                first = end
            out[count] = steps.defects[a, k]
            for b in range(states):
                vectors.add_multiple(out, steps.transitions[a, b, k], now[b])
        now, moved = moved, now
    return table


@kernel
def smooth(
    grid: Grid, steps: Steps, gains: Gains, variances: Variances, path: Floats, pushes: Floats
) -> Smoothed:
    """`pushes` is what the defects become once the coefficients have changed."""
    outputs, nodes = grid.measured.shape
    states, new, errors = np.uint64(len(path)), np.empty(path.shape), np.zeros((outputs, nodes))
    now, moved = np.zeros(states), np.zeros(states)
    for k in range(np.uint64(nodes)):
        for a in range(states):
            new[a, k] = path[a, k] + now[a]
        for i in range(np.uint64(outputs)):
            if gains.precisions[k, i]:
                errors[i, k] = error = grid.measured[i, k] - path[i, k] - now[i]
                for a in range(states):
                    now[a] += gains.gains[k, i, a] * error
        for a in range(states):
            value = 0.0
            if k < nodes - 1 and grid.steps[k]:
                value = pushes[a, k]
                for b in range(states):
                    value += steps.transitions[a, b, k] * now[b]
            moved[a] = value
        for a in range(states):
            now[a] = moved[a]
    seen, expected = np.zeros(outputs + len(path)), np.zeros(outputs + len(path))
    # The gradient of the later samples' likelihood by the state, and its variance.
    pull, spread, half = np.zeros(states), np.zeros((states, states)), np.zeros((states, states))
    for node in range(nodes - 1, -1, -1):
        at = np.uint64(node)
        for output in range(outputs - 1, -1, -1):
            state = np.uint64(output)
            precision = gains.precisions[at, state]
            if not precision:
                continue
            estimate, variance = precision * errors[state, at], precision
            for a in range(states):
                value = 0.0
                for b in range(states):
                    value += spread[a, b] * gains.gains[at, state, b]
                moved[a] = value
                estimate -= gains.gains[at, state, a] * pull[a]
                variance += gains.gains[at, state, a] * value
            pull[state] += estimate
            for a in range(states):
                spread[a, state] -= moved[a]
                spread[state, a] -= moved[a]
            spread[state, state] += variance
            seen[state] += variances.sensor[state] * estimate * estimate
            expected[state] += variances.sensor[state] * variance
            errors[state, at] = estimate / math.sqrt(variance)
        before = np.uint64(max(node - 1, 0))
        h = grid.steps[before] * (node > 0)
        for a in range(states):
            for b in range(states):
                new[a, at] += gains.covariances[at, a, b] * pull[b]
            seen[np.uint64(outputs) + a] += variances.inside[a] * h * pull[a] * pull[a]
            expected[np.uint64(outputs) + a] += variances.inside[a] * h * spread[a, a]
        for a in range(states):
            value = 0.0
            for b in range(states):
                value += steps.transitions[b, a, before] * pull[b]
                entry = 0.0
                for c in range(states):
                    entry += steps.transitions[c, a, before] * spread[c, b]
                half[a, b] = entry
            moved[a] = value
        for a in range(states):
            pull[a] = moved[a] * (h > 0)
            for b in range(a + np.uint64(1)):
                value = 0.0
                for c in range(states * np.uint64(h > 0)):
                    value += half[a, c] * steps.transitions[c, b, before]
                spread[a, b] = spread[b, a] = value
    return Smoothed(new, seen, expected, errors)
