"""Differential equations: the rate of each state as a sum of terms without lags.

In an equation of the second order the states are the outputs and then their velocities, and the
terms add up to the accelerations. A term's signals are the states, and then the inputs.
"""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from termsift_tasks.algebra import vectors
from termsift_tasks.arrays import Floats, Ints
from termsift_tasks.jit import inner_kernel, kernel
from termsift_tasks.term_set import (
    TermArrays,
    TermSet,
    factor_slope,
    write_term,
    write_term_without,
)
from termsift_tasks.terms import Sum, Term, term_name

MOST_PARTS = 4096  # of a step. A run that needs more has diverged, or is too stiff to follow.


class Flow(NamedTuple):
    terms: TermArrays
    chosen: Ints
    owners: Ints  # by chosen term: the output whose equation it is in
    coefficients: Floats
    outputs: int
    states: int

    @classmethod
    def of(cls, equations: Sequence[Sum], order: int) -> Flow:
        terms = [term for equation in equations for term in equation]
        owners = np.repeat(np.arange(len(equations)), list(map(len, equations)))
        coefficients = np.array(
            [value for equation in equations for value in equation.values()], float
        )
        arrays, outputs = TermSet([*terms, ()], 0).arrays, len(equations)
        return cls(arrays, np.arange(len(terms)), owners, coefficients, outputs, order * outputs)


def state_names(signals: Sequence[str], outputs: int, order: int) -> tuple[str, ...]:
    """Name the signals as terms number them. A velocity is written with a prime."""
    velocities = [f"{name}'" for name in signals[:outputs]] * (order - 1)
    return (*signals[:outputs], *velocities, *signals[outputs:])


def rate_term_name(term: Term, names: Sequence[str]) -> str:
    """Name a term without its times, as in `x*y` or `sin(theta)`."""
    return term_name(term, names).replace("[t]", "")


def runs_of(steps: Floats) -> list[slice]:
    """Return the samples of each run, where a step of 0 parts one from the next."""
    borders = [0, *(np.flatnonzero(steps == 0) + 1).tolist(), len(steps) + 1]
    return [slice(*ends) for ends in pairwise(borders)]


def input_stages(inputs: Floats, steps: Floats, are_held: bool) -> Floats:
    """Return the inputs at the start, middle and end of each step, as (3, inputs, steps).

    An input that is not held follows a cubic spline.
    """
    stages = np.array([inputs[:, :-1]] * 3)
    for run in () if are_held or not len(inputs) else runs_of(steps):
        if len(lengths := steps[run.start : run.stop - 1]):
            from scipy.interpolate import CubicSpline

            times, within = np.cumsum(np.append(0, lengths)), slice(run.start, run.stop - 1)
            stages[1, :, within] = CubicSpline(times, inputs[:, run], axis=1)(
                times[1:] - lengths / 2
            )
            stages[2, :, within] = inputs[:, run][:, 1:]
    return stages


def inputs_within(stages: Floats, share: Floats | float) -> Floats:
    """Return the inputs at some share of their steps."""
    first, second, third = stage_weights(share)
    return first * stages[0] + second * stages[1] + third * stages[2]


@kernel
def stage_weights(share: Any) -> tuple[Any, Any, Any]:
    """Return the weights that give the parabola through the three stages."""
    return (1 - share) * (1 - 2 * share), 4 * share * (1 - share), share * (2 * share - 1)


@inner_kernel
def write_rates(flow: Flow, points: Floats, column: Floats, rates: Floats) -> None:
    """Write the rates at points of shape (signals, points). `column` is space for one row."""
    positions = flow.states - flow.outputs
    for state in range(flow.states):
        if state < positions:
            vectors.copy(rates[state], points[flow.outputs + state])
        else:
            vectors.fill(rates[state], 0.0)
    for k, term in enumerate(flow.chosen):
        write_term(flow.terms, 0, term, points, 0, column)
        vectors.add_multiple(rates[positions + flow.owners[k]], flow.coefficients[k], column)


@kernel
def rates_at(flow: Flow, points: Floats) -> Floats:
    """Return the rate of each state, as (states, points)."""
    rates = np.empty((flow.states, points.shape[1]))
    write_rates(flow, points, np.empty(points.shape[1]), rates)
    return rates


@kernel
def slopes_at(flow: Flow, points: Floats) -> Floats:
    """Return the derivative of each rate by each signal, as (states, signals, points)."""
    slopes = np.zeros((flow.states, len(points), points.shape[1]))
    column = np.empty(points.shape[1])
    terms, positions = flow.terms, flow.states - flow.outputs
    for state in range(positions):
        vectors.fill(slopes[state, flow.outputs + state], 1.0)
    for k, term in enumerate(flow.chosen):
        for place, signal in enumerate(terms.signals[term]):
            if signal >= 0:
                write_term_without(terms, 0, term, place, points, 0, column)
                function, at = terms.functions[term, place], terms.at[0, term, place]
                for point in range(len(column) if function else 0):
                    column[point] *= factor_slope(function, points[signal, point] - at)
                total = slopes[positions + flow.owners[k], signal]
                vectors.add_multiple(total, flow.coefficients[k], column)
    return slopes


@kernel
def integrate(
    flow: Flow, start: Floats, steps: Floats, inputs: Floats, pushes: Floats, tolerance: float
) -> Floats:
    """Return one run as (states, samples), with NaN from where it diverges.

    `pushes` are added to the states after each step.

    Studies and bands need thousands of runs, for which SciPy's solvers are too slow. Each step is
    split into parts for Runge and Kutta's rule, until twice as many change it by no more than
    `tolerance`, as a share of each state's largest size so far.
    """
    states = len(start)
    path, ends = np.empty((states, len(steps) + 1)), np.empty((2, states))
    point, sizes = np.empty((states + inputs.shape[1], 1)), np.zeros(states)
    rates, parts = np.empty((3, states, 1)), 1
    vectors.fill(path.reshape(-1), np.nan)
    for i in range(states):
        path[i, 0] = start[i]
    for k, length in enumerate(steps):
        error = np.inf
        while not error <= tolerance:
            if parts > MOST_PARTS:
                return path
            for finer in range(2):
                for i in range(states):
                    ends[finer, i] = path[i, k]
                _runge_kutta(flow, length, parts << finer, inputs, k, point, rates, ends[finer])
            error, largest = 0.0, 1e-300
            for i in range(states):
                largest = max(largest, sizes[i], abs(ends[1, i]))
            for i in range(states):
                size = max(sizes[i], abs(ends[1, i]), tolerance * largest)
                change = abs(ends[1, i] - ends[0, i]) / size
                error = max(error, change) if math.isfinite(change) else np.inf
            parts *= 1 + (error > tolerance)
        parts = max(parts // (1 + (32 * error < tolerance)), 1)
        for i in range(states):
            path[i, k + 1] = ends[1, i] + (ends[1, i] - ends[0, i]) / 15 + pushes[i, k]
            sizes[i] = max(sizes[i], abs(path[i, k + 1]))
    return path


@inner_kernel
def _runge_kutta(
    flow: Flow,
    length: float,
    parts: int,
    inputs: Floats,
    k: int,
    point: Floats,
    space: Floats,
    state: Floats,
) -> None:
    """Move `state` through step `k`."""
    h, rates, change, column = length / parts, space[0], space[1], space[2, 0]
    for part in range(parts):
        for stage in range(4):
            ahead = (stage + 1) // 2 / 2
            first, second, third = stage_weights((part + ahead) / parts)
            for j in range(inputs.shape[1]):
                level = first * inputs[0, j, k] + second * inputs[1, j, k] + third * inputs[2, j, k]
                point[len(state) + j, 0] = level
            for i in range(len(state)):
                point[i, 0] = state[i] + ahead * h * rates[i, 0] if stage else state[i]
            write_rates(flow, point, column, rates)
            for i in range(len(state)):
                weighted = rates[i, 0] * (1 + (ahead == 0.5))
                change[i, 0] = change[i, 0] + weighted if stage else weighted
        for i in range(len(state)):
            state[i] += h / 6 * change[i, 0]
