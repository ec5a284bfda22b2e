"""Fit given terms by their Gaussian likelihood, with Gauss-Newton steps on the innovations.

Without noise at the sensor the innovations are the one-step errors, and without noise inside a
stable plant they are the errors of its free run. Each is scaled by its own standard deviation and
by the geometric mean of them all, so that their sum of squares alone gives the likelihood. Colour
is an autoregression of those scaled innovations.
"""

import math
from typing import NamedTuple

import numpy as np

from termsift_tasks.algebra import qr, vectors
from termsift_tasks.algebra.limits import solve_within_limits
from termsift_tasks.algebra.problems import LARGEST, SMALLEST, Problem, write_column
from termsift_tasks.algebra.qr import Basis
from termsift_tasks.arrays import Flags, Floats, Ints
from termsift_tasks.identification import kalman
from termsift_tasks.identification.kalman import Equations, Filter, Measurements
from termsift_tasks.identification.whitening import (
    HIGHEST_ORDER,
    Orders,
    Whitener,
    fit_whitener,
    whiten,
)
from termsift_tasks.jit import inner_kernel, kernel
from termsift_tasks.term_set import TermArrays, write_term

SHORTEST_STEP = 1e-3  # of a whole Gauss-Newton step
STAND_IN = 2.0  # favours a candidate that is nearly the model's own, and may replace some terms
LANES = 16  # terms that go through the filter side by side
UNDERFLOW = 1e-200  # keeps a response from dying away into subnormal numbers, which are slow
NUISANCE = -1  # in place of a term, for a column of the noise's parameters
NUDGE, LONGEST_STRIDE = 1e-4, 2.5  # in the logarithm of the two noises' ratio
UNLIMITED = np.array([[-np.inf], [np.inf]])
QUIETEST = 1e-12  # as a share of the output's variance. The filter's sums would lose less.


class Observations(NamedTuple):
    """The measured outputs that count, as rows: all of the first output's, and then the next's."""

    measured: Measurements  # without runs if no output is hidden
    problem: Problem  # the regression on the measured lags, unweighted, which then serves
    samples: Ints  # by row
    roots: Floats  # by row: the square root of its weight
    depths: Ints  # by row: how many rows directly precede it
    coloured_roots: Floats  # as in `Whitener`
    first_rows: Ints  # by output, and lastly the number of rows
    floors: Floats  # by output: the RSS of an exact fit


class Stop(NamedTuple):
    iterations: int
    tolerance: float  # the fall in the criterion that a further step must promise
    hopeless: float  # give up when a few more steps would still leave the criterion above this


class Trace(NamedTuple):
    """What the filter did at each sample, from which the sensitivities follow."""

    terms: TermArrays  # the candidates, which read each tracked lag from a signal of its own
    values: Floats  # the signals, and then the estimate of each tracked lag when it was read
    slopes: Floats  # (samples, outputs, reads)
    gains: Floats  # (samples, outputs, tracked)
    has_gain: Flags  # by sample
    innovations: Floats  # (outputs, samples)
    variances: Floats
    changes: Floats  # (outputs, LANES, samples): of the predictions, for each of some terms
    responses: Floats  # the same for the latest states, in a ring, and a spare row


class Fit(NamedTuple):
    """A model, linearized at its parameters."""

    filter: Filter
    trace: Trace
    log_ratios: Floats  # by output: of the variance inside to the sensor's. Fitted if finite.
    scales: Floats  # by output: the sum of the two variances that the filter assumes
    found_scales: Floats  # and the sum that its innovations show
    orders: Ints  # this and the next two are by output, as in `Whitener`
    predictors: Floats
    whitener_gains: Floats
    row_scales: Floats  # what each innovation was multiplied by
    errors: Floats  # by row: the scaled innovations
    rss: Floats  # by output
    norms: Floats  # by output: the factor that makes its errors as large as the first one's
    ridge: Floats  # by term: the factor that turns its coefficient into one more error
    limits: Floats  # (2, terms): the least and the most that each coefficient may be
    whitened: Floats  # by row; then a zero for each output, to damp its ratio; then the ridge's
    basis: Basis  # the noises' columns, and then the terms' sensitivities
    column: Floats  # this and the next are space to work in
    spare_scales: Floats


def new_fit(
    data: Observations,
    terms: TermArrays,
    lagged: TermArrays,
    model: tuple[Ints, Ints, Floats],
    noise: Floats,
    depth: int,
) -> Fit:
    """`model` has the terms, their outputs and coefficients; `noise` the log-ratios and scales."""
    (chosen, owners, coefficients), rows = model, len(data.samples)
    (outputs, samples), signals = data.measured.loudness.shape, len(data.measured.values)
    equations = Equations(
        terms, chosen, owners, coefficients.copy(), np.zeros(outputs), np.zeros(outputs)
    )
    filtering = kalman.new_filter(data.measured, equations, depth, 0)
    trace = Trace(
        lagged,
        np.zeros((signals + filtering.tracked, samples)),
        np.empty((samples, outputs, len(filtering.reach))),
        np.empty((samples, outputs, filtering.tracked)),
        np.zeros(samples, np.bool_),
        np.empty((outputs, samples)),
        np.empty((outputs, samples)),
        np.empty((outputs, LANES, samples)),
        np.empty((1 + 2 ** (outputs * (data.measured.history + 1)).bit_length(), LANES)),
    )
    trace.values[:signals] = data.measured.values
    return Fit(
        filtering,
        trace,
        noise[0].copy(),
        noise[1].copy(),
        np.empty(outputs),
        np.zeros(outputs, np.int64),
        np.zeros((outputs, HIGHEST_ORDER + 1, HIGHEST_ORDER)),
        np.zeros((outputs, HIGHEST_ORDER + 1)),
        np.empty(rows),
        np.empty(rows),
        np.empty(outputs),
        np.empty(outputs),
        np.zeros(len(chosen)),
        UNLIMITED.repeat(len(chosen), axis=1),
        np.zeros(rows + outputs + len(chosen)),
        qr.new_basis(len(chosen) + outputs * (HIGHEST_ORDER + 1), rows + outputs + len(chosen)),
        np.empty(rows),
        np.empty(rows),
    )


@kernel
def descend(data: Observations, fit: Fit, orders: Orders, stop: Stop) -> tuple[float, int]:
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
        trial = _evaluate(data, fit, orders)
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
        size = _linearize(data, fit) if criterion < np.inf else -1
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
def promises(data: Observations, fit: Fit, size: int, output: int, candidates: Ints) -> Floats:
    """Estimate what each candidate would gain the criterion, in one output's equation."""
    basis, rows = fit.basis, len(fit.whitened)
    columns, coordinates = np.empty((LANES, rows)), np.empty((LANES, size))
    rss, gains = vectors.dot(basis.residual, basis.residual), np.zeros(len(candidates))
    owners = np.zeros(LANES, np.int64)
    vectors.fill(owners, output)
    for first in range(0, len(candidates), LANES):
        some = candidates[first : first + LANES]
        _write_sensitivities(data, fit, some, owners, columns)
        vectors.dot_table(coordinates[: len(some)], columns, basis.vectors)
        for lane, column in enumerate(columns[: len(some)]):
            squares, along = vectors.dot(column, column), coordinates[lane]
            new = max(squares - vectors.dot(along, along), 1e-14 * squares)
            gain = rows * vectors.dot(column, basis.residual) ** 2 / (new * rss)
            is_usable = 0 < new < LARGEST
            gains[first + lane] = (
                gain + STAND_IN * math.log(squares / new) if is_usable else -np.inf
            )
    return gains


@kernel
def linearized_table(
    data: Observations, fit: Fit, size: int, listed: Ints, owners: Ints, coefficients: Floats
) -> tuple[Floats, Floats]:
    """The columns and the target of a linear selection among models near this one.

    The listed terms are for one output. Those that the model has must be its last, and
    `coefficients` is zero for the others. All else in the model is projected out.
    """
    basis, table = fit.basis, np.empty((len(listed), len(fit.whitened)))
    target, others = basis.residual.copy(), size
    for owner in fit.filter.equations.owners:
        others -= owner == owners[0]
    nuisance = basis.scratch[:others]
    for k, column in enumerate(table):
        if k % LANES == 0:  # few at a time stay in the cache
            _write_sensitivities(data, fit, listed[k : k + LANES], owners, table[k:])
        vectors.dot_rows(nuisance, basis.vectors, column)
        vectors.add_rows(column, -1.0, nuisance, basis.vectors)
        if not SMALLEST < vectors.dot(column, column) < LARGEST:
            vectors.fill(column, 0.0)
        if coefficients[k]:
            vectors.add_multiple(target, coefficients[k], column)
    vectors.add_rows(target, 1.0, basis.coordinates[others:size], basis.vectors[others:])
    return table, target


@inner_kernel
def _write_sensitivities(
    data: Observations, fit: Fit, terms: Ints, owners: Ints, out: Floats
) -> None:
    """How the whitened predictions change with each coefficient, if the gains stay as they are."""
    trace, runs, column = fit.trace, data.measured.runs, fit.column
    for k, term in enumerate(terms):
        if len(runs) and k % LANES == 0:
            _propagate(fit, terms[k : k + LANES], owners[k:], runs)
        for output in range(len(fit.scales) if len(runs) else 0):
            moved, first = trace.changes[output, k % LANES], data.first_rows[output]
            end = data.first_rows[output + 1]
            if data.depths[end - 1] == end - first - 1:  # without a gap
                unbroken = moved[data.samples[first] :]
                vectors.multiply(column[first:end], unbroken, fit.row_scales[first:])
                continue
            for row in range(np.uint64(first), np.uint64(end)):
                column[row] = moved[np.uint64(data.samples[row])] * fit.row_scales[row]
        if not len(runs):
            write_column(data.problem, term, column)
        _whiten_outputs(data, fit, column, out[k])


@inner_kernel
def _propagate(fit: Fit, terms: Ints, owners: Ints, runs: Ints) -> None:
    """Send some terms side by side through the filter, into `trace.changes`."""
    trace, reach, outputs, lanes = fit.trace, fit.filter.reach, len(fit.scales), len(terms)
    changes, ring, tracked = trace.changes, trace.responses, fit.filter.tracked
    mask, moved = len(ring) - 2, ring[len(ring) - 1, :lanes]
    for lane, term in enumerate(terms):
        for output in range(outputs):
            forcing = changes[output, lane, runs[0, 0] :]
            if output == owners[lane]:
                write_term(trace.terms, 0, term, trace.values, runs[0, 0], forcing)
            else:
                vectors.fill(forcing, 0.0)
    for first, end in runs:
        for response in ring:
            vectors.fill(response, 0.0)
        for t in range(np.uint64(first), np.uint64(end)):
            now = np.int64(t) * outputs
            for output in range(np.uint64(outputs)):
                response = ring[np.uint64((now + np.int64(output)) & mask), :lanes]
                for lane in range(np.uint64(lanes)):
                    response[lane] = changes[output, lane, t] + UNDERFLOW
                for read in range(np.uint64(len(reach))):
                    earlier = ring[np.uint64((now - reach[read]) & mask)]
                    vectors.add_multiple(response, trace.slopes[t, output, read], earlier)
            for output in range(np.uint64(outputs)):
                response = ring[np.uint64((now + np.int64(output)) & mask)]
                for lane in range(np.uint64(lanes)):
                    changes[output, lane, t] = moved[lane] = response[lane]
                for a in range(tracked * trace.has_gain[t]):
                    earlier = ring[np.uint64((now + outputs - tracked + a) & mask), :lanes]
                    vectors.add_multiple(earlier, -trace.gains[t, output, np.uint64(a)], moved)


@inner_kernel
def _evaluate(data: Observations, fit: Fit, orders: Orders) -> float:
    equations, errors, criterion = fit.filter.equations, fit.errors, 0.0
    if len(data.measured.runs):
        _run_filter(data, fit, True)
        _scale_innovations(data, fit, fit.row_scales, errors)
    else:
        vectors.copy(errors, data.problem.target)
        for k, term in enumerate(equations.chosen):
            write_column(data.problem, term, fit.column)
            vectors.add_multiple(errors, -equations.coefficients[k], fit.column)
        fit.scales[0] = vectors.dot(errors, errors) / len(errors)
    if not vectors.dot(errors, errors) < LARGEST:
        return np.inf
    shrunk = fit.whitened[len(errors) + len(fit.scales) :]
    for k in range(len(shrunk)):
        shrunk[k] = -fit.ridge[k] * equations.coefficients[k]
    for output in range(len(fit.scales)):
        first, end = data.first_rows[output], data.first_rows[output + 1]
        whitener, whitened = whitener_of(data, fit, output), fit.whitened[first:end]
        criterion += fit_whitener(whitener, errors[first:end], orders)
        whiten(whitener, errors[first:end], whitened)
        rss = vectors.dot(whitened, whitened) + vectors.dot(shrunk, shrunk)
        fit.rss[output] = max(rss, data.floors[output])
        criterion += (end - first) * math.log(fit.rss[output] / (end - first))
        fit.norms[output] = math.sqrt(
            fit.rss[0] / data.first_rows[1] * (end - first) / fit.rss[output]
        )
        vectors.scale(whitened, fit.norms[output])
    return criterion


@inner_kernel
def _run_filter(data: Observations, fit: Fit, is_traced: bool) -> None:
    """Write the innovations and their variances, and if asked the rest of the trace."""
    filtering, trace, measured = fit.filter, fit.trace, data.measured
    outputs, equations = len(fit.scales), filtering.equations
    for output in range(outputs):
        scale = max(fit.scales[output], QUIETEST * measured.variances[output], 1e-200)
        equations.inside[output] = scale / (1 + math.exp(-fit.log_ratios[output]))
        equations.sensor[output] = scale / (1 + math.exp(fit.log_ratios[output]))
    if is_traced:
        kalman.prepare(filtering)
    for first, end in measured.runs:
        kalman.begin(filtering, first)
        t = first
        while t < end and filtering.is_uncertain[0]:
            _filter_sample(filtering, trace, t, is_traced)
            t += 1
        _run_freely(filtering, trace, t, end, is_traced)
    for output in range(outputs * is_traced):
        for sample in range(np.uint64(trace.values.shape[1])):
            estimate = filtering.states[sample * np.uint64(outputs) + np.uint64(output)]
            trace.values[measured.first + output, sample] = estimate


@inner_kernel
def _filter_sample(filtering: Filter, trace: Trace, t: int, is_traced: bool) -> None:
    measured, outputs, now = filtering.measured, len(filtering.drive), np.uint64(t)
    tracked, signals = np.uint64(filtering.tracked * is_traced), np.uint64(len(measured.values))
    for slot in range(tracked):
        trace.values[signals + slot, now] = filtering.states[
            np.uint64(t * outputs) - tracked + slot
        ]
    kalman.advance(filtering, t)
    trace.has_gain[now] |= is_traced
    for output in range(outputs):
        i = np.uint64(output)
        innovation = measured.values[np.uint64(measured.first + output), now]
        innovation -= filtering.states[np.uint64(t * outputs + output)]
        variance, is_known = kalman.weigh(filtering, output, t), not math.isnan(innovation)
        trace.innovations[i, now], trace.variances[i, now] = innovation, variance
        for read in range(np.uint64(len(filtering.reach) * is_traced)):
            trace.slopes[now, i, read] = filtering.slopes[i, read]
        for slot in range(tracked):
            trace.gains[now, i, slot] = filtering.gain[slot] * is_known
        if is_known:
            kalman.observe(filtering, output, t, innovation, variance)


@inner_kernel
def _run_freely(filtering: Filter, trace: Trace, first: int, end: int, is_traced: bool) -> None:
    """Once the state is certain no measurement moves it, so the rest of a run needs no gain."""
    measured, outputs, states = filtering.measured, len(filtering.drive), filtering.states
    for t in range(first, end):
        kalman.extrapolate(filtering, t, False)
        for output in range(np.uint64(outputs * is_traced)):
            for read in range(np.uint64(len(filtering.reach))):
                trace.slopes[np.uint64(t), output, read] = filtering.slopes[output, read]
    for output in range(outputs):
        sensor, signal = (
            filtering.equations.sensor[output],
            measured.values[measured.first + output],
        )
        for now in range(np.uint64(first), np.uint64(end)):
            place = now * np.uint64(outputs) + np.uint64(output)
            trace.innovations[output, now] = signal[now] - states[place]
            trace.variances[output, now] = sensor * measured.loudness[output, now]
    vectors.fill(trace.has_gain[first : end * is_traced], False)
    for slot in range(filtering.tracked * is_traced):
        lagged = trace.values[len(measured.values) + slot, first:end]
        earlier = states[first * outputs - filtering.tracked + slot :]
        for row in range(np.uint64(len(lagged))):
            lagged[row] = earlier[row * np.uint64(outputs)]


@inner_kernel
def _scale_innovations(data: Observations, fit: Fit, scales: Floats, errors: Floats) -> None:
    trace, equations = fit.trace, fit.filter.equations
    for output in range(len(fit.scales)):
        first, end = data.first_rows[output], data.first_rows[output + 1]
        assumed = equations.inside[output] + equations.sensor[output]
        product, log_product, squares = 1.0, 0.0, 0.0
        for row in range(np.uint64(first), np.uint64(end)):
            t = np.uint64(data.samples[row])
            ratio = trace.variances[output, t] / (assumed * data.measured.loudness[output, t])
            scales[row] = 1 / math.sqrt(ratio)
            errors[row] = trace.innovations[output, t] * scales[row]
            squares += (errors[row] * data.roots[row]) ** 2
            product *= ratio
            if not 1e-100 < product < 1e100:
                product, log_product = 1.0, log_product + math.log(product)
        fit.found_scales[output] = squares / (end - first)
        typical = math.exp((log_product + math.log(product)) / (2 * (end - first)))
        vectors.scale(scales[first:end], typical)
        vectors.scale(errors[first:end], typical)


@inner_kernel
def whitener_of(data: Observations, fit: Fit, output: int) -> Whitener:
    first, end = data.first_rows[output], data.first_rows[output + 1]
    return Whitener(
        data.depths[first:end],
        data.roots[first:end],
        data.coloured_roots[first:end],
        fit.orders[output : output + 1],
        fit.predictors[output],
        fit.whitener_gains[output],
        fit.column[first:end],
        fit.spare_scales[first:end],
    )


@inner_kernel
def _whiten_outputs(data: Observations, fit: Fit, column: Floats, out: Floats) -> None:
    for output in range(len(fit.scales)):
        first, end = data.first_rows[output], data.first_rows[output + 1]
        whiten(whitener_of(data, fit, output), column[first:end], out[first:end])
        if output:
            vectors.scale(out[first:end], fit.norms[output])
    vectors.fill(out[len(column) :], 0.0)


@inner_kernel
def _linearize(data: Observations, fit: Fit) -> int:
    """Regress the whitened errors on their sensitivities. Returns the basis's size, or -1."""
    basis, equations, size = fit.basis, fit.filter.equations, 0
    vectors.copy(basis.residual, fit.whitened)
    basis.target_length[0] = math.sqrt(vectors.dot(fit.whitened, fit.whitened))
    for output in range(len(fit.scales)):
        if abs(fit.log_ratios[output]) < np.inf:
            _write_ratio_sensitivity(data, fit, output, basis.vectors[size])
            size = _extend(basis, size, NUISANCE)
            if size <= output:
                return -1
    # The autoregression is fitted anew at each step, and takes its share of it.
    for output, order in enumerate(fit.orders):
        for lag in range(1, order + 1):
            column = basis.vectors[size]
            vectors.fill(column, 0.0)
            for row in range(data.first_rows[output] + order, data.first_rows[output + 1]):
                if data.depths[row] >= order:
                    column[row] = fit.errors[row - lag] * data.coloured_roots[row]
            size = _extend(basis, size, NUISANCE)
            if size < 0:
                return -1
    _write_sensitivities(data, fit, equations.chosen, equations.owners, basis.vectors[size:])
    for k, term in enumerate(equations.chosen):
        basis.vectors[size, len(fit.errors) + len(fit.scales) + k] = fit.ridge[k]
        if _extend(basis, size, term) <= size:
            return -1
        size += 1
    return size


@inner_kernel
def _write_ratio_sensitivity(data: Observations, fit: Fit, output: int, out: Floats) -> None:
    """This takes a second run. A last row damps the step, as either end is flat."""
    ratio, rows = fit.log_ratios[output], len(fit.errors)
    kept = fit.basis.scratch[: len(fit.scales)]
    vectors.copy(kept, fit.found_scales)
    fit.log_ratios[output] = ratio + NUDGE
    _run_filter(data, fit, False)
    _scale_innovations(data, fit, fit.spare_scales, fit.column)
    fit.log_ratios[output] = ratio
    vectors.copy(fit.found_scales, kept)
    for row in range(rows):
        fit.column[row] = (fit.errors[row] - fit.column[row]) / NUDGE
    _whiten_outputs(data, fit, fit.column, out)
    out[rows + output] = fit.basis.target_length[0] / (math.sqrt(rows) * LONGEST_STRIDE) + 1e-100


@inner_kernel
def _extend(basis: Basis, size: int, term: int) -> int:
    """Add the column on trial, unless it depends on the others. Return the size, or -1."""
    column = basis.vectors[size]
    squares = vectors.dot(column, column)
    if not squares < LARGEST**2:
        return -1
    vectors.dot_rows(basis.triangle[size, :size], basis.vectors, column)
    if qr.orthogonalize_trial(basis, size, term, squares) == 0:
        return size
    qr.accept_trial(basis, size)
    return size + 1


@kernel
def _aim(fit: Fit, aim: Floats) -> float:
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
    fit: Fit, solution: Floats, change: Floats, noise_change: Floats, shrinkage: float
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
def _move(fit: Fit, change: Floats, noise_change: Floats, length: float) -> None:
    coefficients = fit.filter.equations.coefficients
    vectors.add_multiple(coefficients, length, change)
    for k in range(len(coefficients)):
        coefficients[k] = min(max(coefficients[k], fit.limits[0, k]), fit.limits[1, k])
    vectors.add_multiple(fit.log_ratios, length, noise_change[0])
    for output in range(len(fit.scales)):
        fit.scales[output] *= math.exp(length * noise_change[1, output])
