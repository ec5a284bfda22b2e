"""The likelihood of one model, from the errors of its filter's predictions: the innovations.

Without noise at the sensor the innovations are the one-step errors, and without noise inside a
stable plant they are the errors of its free run. Each is scaled by its own standard deviation and
by the geometric mean of them all, so that their sum of squares alone gives the likelihood. Colour
is an autoregression of those scaled innovations.
"""

import math

import numpy as np

from termsift_tasks.algebra import vectors
from termsift_tasks.algebra.problems import LARGEST, write_column
from termsift_tasks.arrays import Floats
from termsift_tasks.identification.likelihood.linearized_fit import (
    LinearizedFit,
    Observations,
    Trace,
    whitener_of,
)
from termsift_tasks.identification.likelihood.whitening import (
    Orders,
    fit_whitener,
    whiten,
)
from termsift_tasks.jit import inner_kernel
from termsift_tasks.models import kalman
from termsift_tasks.models.kalman import Filter

QUIETEST = 1e-12  # as a share of the output's variance. The filter's sums would lose less.


@inner_kernel
def evaluate(data: Observations, fit: LinearizedFit, orders: Orders) -> float:
    equations, errors, criterion = fit.filter.equations, fit.errors, 0.0
    if len(data.measured.runs):
        run_filter(data, fit, True)
        scale_innovations(data, fit, fit.row_scales, errors)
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
def run_filter(data: Observations, fit: LinearizedFit, is_traced: bool) -> None:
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
def scale_innovations(
    data: Observations, fit: LinearizedFit, scales: Floats, errors: Floats
) -> None:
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
