"""The one filter: what the measurements so far say of the true outputs, which are hidden.

Each true output is the sum of its terms plus noise inside the equation, and a sensor adds noise of
its own. Either noise may be absent, and any sample may be missing. This is Kalman's filter, with
the equations expanded to the second order about its present estimate. For a linear model it is
exact. Its state is the latest true outputs, the oldest first, and then any levels.
"""

import math
from typing import NamedTuple

import numpy as np

from termsift_tasks.algebra import vectors
from termsift_tasks.algebra.problems import LARGEST
from termsift_tasks.arrays import Flags, Floats, Ints
from termsift_tasks.jit import inner_kernel, kernel
from termsift_tasks.term_set import (
    UNUSED,
    TermArrays,
    factor_slope,
    factor_value,
    is_radial,
    radial_slope,
    radial_value,
    write_term_without,
)
from termsift_tasks.terms import TIME, Function

DEEPEST = 32  # lags. An older output stays at its estimate, since the work grows with the square.
CERTAIN = 1e-14  # the state's variance, as a share of the sensor's, at which it counts as known
NOT_HIDDEN = -1


class Measurements(NamedTuple):
    """One recording. The hidden outputs are neighbours among its signals."""

    values: Floats  # (signals, samples), with NaN for an output that was not observed
    first: int  # the signal of the first hidden output
    history: int  # the samples before a run that supply its lags
    runs: Ints  # (runs, 2): where each unbroken run of the filter begins and ends
    loudness: Floats  # (outputs, samples): a factor on the variances of both noises
    means: Floats  # this and the next are what is known of each output without a measurement
    variances: Floats


class Equations(NamedTuple):
    """Each hidden output is the sum of its terms."""

    terms: TermArrays
    chosen: Ints
    owners: Ints  # by chosen term: the hidden output that it adds to
    coefficients: Floats
    inside: Floats  # this and the next are the noises' variances, by hidden output
    sensor: Floats


class Filter(NamedTuple):
    """A read is a hidden output at a lag, as some term has it."""

    measured: Measurements
    equations: Equations
    tracked: int  # how many of the latest outputs the covariance covers
    reach: Ints  # by read: how far back it lies in `states`
    reads: Ints  # (chosen terms, factors): the read, or NOT_HIDDEN
    curved: Ints  # the chosen terms that are not linear in the hidden outputs
    drive: Floats  # (outputs, samples): the sum of the terms without a hidden output
    linear: Floats  # (outputs, reads, samples): the factor on each read, from the linear terms
    states: Floats  # the estimates, sample by sample
    levels: Floats  # by output, if it may stand off from the model by a constant
    covariance: Floats
    is_uncertain: Flags  # one element. If it is not, the covariance is zero.
    slopes: Floats  # (outputs, reads), at the present sample
    curvature: Floats  # (outputs, reads, reads)
    gain: Floats  # of the last observation
    cross: Floats  # this and the rest are space to work in
    by_factor: Floats
    product: Floats
    column: Floats


def new_filter(measured: Measurements, equations: Equations, depth: int, levels: int) -> Filter:
    """It tracks the doubt about the latest `depth` lags. With none, it is a free run."""
    outputs, samples = measured.loudness.shape
    chosen = equations.chosen[: None if len(measured.runs) else 0]  # without runs, none is read
    reach, reads, curved = _reads(equations.terms, chosen, measured.first, outputs)
    distinct, degree = len(reach), reads.shape[1]
    size = depth * outputs + levels
    return Filter(
        measured,
        equations,
        depth * outputs,
        reach,
        reads,
        curved,
        np.empty((outputs, samples)),
        np.empty((outputs, distinct, samples)),
        np.zeros(samples * outputs),
        np.zeros(levels),
        np.zeros((size, size)),
        np.zeros(1, np.bool_),
        np.zeros((outputs, distinct)),
        np.zeros((outputs, distinct, distinct)),
        np.zeros(size),
        np.zeros((outputs, size + outputs)),
        np.zeros((degree + 1, degree)),
        np.zeros((distinct, distinct)),
        np.empty(samples),
    )


@kernel
def _reads(terms: TermArrays, chosen: Ints, first: int, outputs: int) -> tuple[Ints, Ints, Ints]:
    """The fields `reach`, `reads` and `curved` of a filter."""
    count, degree = len(chosen), terms.signals.shape[1]
    reads, reach = np.empty((count, degree), np.int64), np.empty(count * degree + 1, np.int64)
    curved, distinct, bent = np.empty(count, np.int64), 0, 0
    for k, term in enumerate(chosen):
        power = 0
        for place in range(degree):
            output, read = terms.signals[term, place] - first, NOT_HIDDEN
            if 0 <= output < outputs:
                reach[distinct], read = terms.lags[term, place] * outputs - output, 0
                while reach[read] != reach[distinct]:
                    read += 1
                distinct += read == distinct
                is_bent = terms.functions[term, place] != Function.IDENTITY
                power += 2 if is_bent or terms.at[0, term, place] != 0 else 1
            reads[k, place] = read
        curved[bent] = k
        bent += power > 1
    return reach[:distinct], reads, curved[:bent]


@inner_kernel
def prepare(kalman: Filter) -> None:
    """Work out for all samples at once what does not depend on the state."""
    equations, values, first = kalman.equations, kalman.measured.values, kalman.measured.runs[0, 0]
    for output in range(len(kalman.drive)):
        vectors.fill(kalman.drive[output], 0.0)
        for factors in kalman.linear[output]:
            vectors.fill(factors, 0.0)
    column, bent = kalman.column[first:], 0
    for k, term in enumerate(equations.chosen):
        if bent < len(kalman.curved) and kalman.curved[bent] == k:
            bent += 1
            continue
        total, left_out = kalman.drive[equations.owners[k]], -1
        for place, read in enumerate(kalman.reads[k]):
            if read != NOT_HIDDEN:
                total, left_out = kalman.linear[equations.owners[k], read], place
        write_term_without(equations.terms, 0, term, left_out, values, first, column)
        vectors.add_multiple(total[first:], equations.coefficients[k], column)


@inner_kernel
def begin(kalman: Filter, t: int) -> None:
    """Start a run at sample `t`, from the measurements before it. A missing one is held."""
    measured, outputs, covariance = kalman.measured, len(kalman.drive), kalman.covariance
    for row in covariance:
        vectors.fill(row, 0.0)
    vectors.fill(kalman.levels, 0.0)
    kalman.is_uncertain[0] = kalman.tracked > 0
    for output in range(outputs):
        estimate = measured.means[output]
        for sample in range(t - measured.history, t):
            value, variance = measured.values[measured.first + output, sample], 0.0
            if math.isnan(value):
                variance = measured.variances[output]
            else:
                estimate = value
                variance = kalman.equations.sensor[output] * measured.loudness[output, sample]
            kalman.states[sample * outputs + output] = estimate
            slot = kalman.tracked - (t - sample) * outputs + output
            if slot >= 0:
                covariance[slot, slot] = variance


@inner_kernel
def advance(kalman: Filter, t: int) -> None:
    """Predict the true outputs at sample `t`, before they are observed."""
    is_curved = kalman.is_uncertain[0] and len(kalman.curved) > 0
    extrapolate(kalman, t, is_curved)
    if kalman.is_uncertain[0]:
        _spread(kalman, t, is_curved)


@inner_kernel
def extrapolate(kalman: Filter, t: int, with_curvature: bool) -> None:
    """The equations at the estimated outputs, with their slopes."""
    states, reach, slopes, outputs = kalman.states, kalman.reach, kalman.slopes, len(kalman.drive)
    now, sample = t * outputs, np.uint64(t)
    for output in range(np.uint64(outputs)):
        value = kalman.drive[output, sample]
        for read in range(np.uint64(len(reach))):
            slopes[output, read] = slope = kalman.linear[output, read, sample]
            value += slope * states[np.uint64(now - reach[read])]
            for other in range(np.uint64(len(reach) * with_curvature)):
                kalman.curvature[output, read, other] = 0.0
        states[np.uint64(now) + output] = value
    for k in kalman.curved:
        _add_curved_term(kalman, k, t, with_curvature)


@inner_kernel
def _add_curved_term(kalman: Filter, k: int, t: int, with_curvature: bool) -> None:
    """The product rule, one factor at a time. A function's own curvature is left out."""
    equations, outputs, reads = kalman.equations, len(kalman.drive), kalman.reads[k]
    terms, term, owner = equations.terms, equations.chosen[k], equations.owners[k]
    first, second = kalman.by_factor[len(reads)], kalman.by_factor
    value, distance, last = equations.coefficients[k], 0.0, terms.functions[term, len(reads) - 1]
    for place in range(np.uint64(len(reads))):
        signal, function = terms.signals[term, place], terms.functions[term, place]
        if signal == UNUSED:
            continue
        if reads[place] != NOT_HIDDEN:
            x = kalman.states[t * outputs - kalman.reach[reads[place]]]
        else:
            x = t if signal == TIME else kalman.measured.values[signal, t - terms.lags[term, place]]
        x -= terms.at[0, term, place]
        factor, slope = x, 1.0
        if function != Function.IDENTITY:
            factor, slope = factor_value(function, x), factor_slope(function, x)
            if is_radial(function):
                distance, factor = distance + factor, 1.0
        for earlier in range(place * np.uint64(with_curvature)):
            second[place, earlier] = first[earlier] * slope
            for other in range(earlier):
                second[earlier, other] *= factor
        for earlier in range(place):
            first[earlier] *= factor
        first[place], value = value * slope, value * factor
    outer = 1.0
    if is_radial(last):
        value *= radial_value(last, distance, terms.widths[0, term])
        outer, with_curvature = radial_slope(last, distance, terms.widths[0, term]), False
    kalman.states[t * outputs + owner] += value
    for place in range(np.uint64(len(reads))):
        if reads[place] != NOT_HIDDEN:
            kalman.slopes[owner, reads[place]] += outer * first[place]
            for earlier in range(place * np.uint64(with_curvature)):
                if reads[earlier] != NOT_HIDDEN:
                    kalman.curvature[owner, reads[place], reads[earlier]] += second[place, earlier]
                    kalman.curvature[owner, reads[earlier], reads[place]] += second[place, earlier]


@inner_kernel
def _spread(kalman: Filter, t: int, is_curved: bool) -> None:
    """Carry the covariance forward by one sample."""
    covariance, cross, slopes, reach = kalman.covariance, kalman.cross, kalman.slopes, kalman.reach
    outputs, size = np.uint64(len(slopes)), np.uint64(len(covariance))
    tracked = np.uint64(kalman.tracked)
    for output in range(outputs):
        for a in range(size):
            total = 0.0
            for read in range(np.uint64(len(reach))):
                if reach[read] <= kalman.tracked:
                    total += slopes[output, read] * covariance[tracked - np.uint64(reach[read]), a]
            cross[output, a] = total
        for other in range(outputs):
            total = 0.0
            for read in range(np.uint64(len(reach))):
                if reach[read] <= kalman.tracked:
                    total += slopes[other, read] * cross[output, tracked - np.uint64(reach[read])]
            cross[output, size + other] = total
        inside = kalman.equations.inside[output] * kalman.measured.loudness[output, np.uint64(t)]
        cross[output, size + output] += inside
    for output in range(len(slopes) * is_curved):
        _add_curvature(kalman, output, t)
    kept = tracked - outputs
    for a in range(kept):
        for b in range(kept):
            covariance[a, b] = covariance[a + outputs, b + outputs]
        for b in range(tracked, size):
            covariance[a, b] = covariance[b, a] = covariance[a + outputs, b]
    for output in range(outputs):
        new = kept + output
        for a in range(kept):
            covariance[new, a] = covariance[a, new] = cross[output, a + outputs]
        for a in range(tracked, size):
            covariance[new, a] = covariance[a, new] = cross[output, a]
        for other in range(output + np.uint64(1)):
            covariance[new, kept + other] = cross[output, size + other]
            covariance[kept + other, new] = cross[output, size + other]


@inner_kernel
def _add_curvature(kalman: Filter, output: int, t: int) -> None:
    """What the doubt about the state adds to the mean and the variance of a curved equation.

    Where that exceeds the output's own variance, as after a long gap, nothing is known of it.
    """
    curvature, product, reach = kalman.curvature[output], kalman.product, kalman.reach
    tracked, reads, shift, variance = kalman.tracked, np.uint64(len(reach)), 0.0, 0.0
    for a in range(reads):
        for c in range(reads):
            product[a, c] = 0.0
        for b in range(reads):
            if curvature[a, b] != 0 and max(reach[a], reach[b]) <= tracked:
                row = kalman.covariance[np.uint64(tracked - reach[b])]
                for c in range(reads):
                    if reach[c] <= tracked:
                        product[a, c] += curvature[a, b] * row[np.uint64(tracked - reach[c])]
    for a in range(reads):
        shift += product[a, a] / 2
        for c in range(reads):
            variance += product[a, c] * product[c, a] / 2
    outputs, size = len(kalman.drive), len(kalman.covariance)
    place = t * outputs + output
    kalman.states[place] += shift
    kalman.cross[output, size + output] += max(variance, 0.0)
    if not (variance <= kalman.measured.variances[output] and abs(kalman.states[place]) < LARGEST):
        kalman.states[place] = kalman.measured.means[output]
        vectors.fill(kalman.slopes[output], 0.0)
        vectors.fill(kalman.cross[output], 0.0)
        for other in range(outputs):
            kalman.cross[other, size + output] = 0.0
        kalman.cross[output, size + output] = kalman.measured.variances[output]


@inner_kernel
def expected(kalman: Filter, output: int, t: int) -> float:
    """What the sensor should read."""
    level = kalman.levels[output] if len(kalman.levels) else 0.0
    return kalman.states[np.uint64(t * len(kalman.drive) + output)] + level


@inner_kernel
def weigh(kalman: Filter, output: int, t: int) -> float:
    """Work out the gain of an observation, and return the variance of its innovation."""
    equations, covariance, gain = kalman.equations, kalman.covariance, kalman.gain
    loudness = kalman.measured.loudness[np.uint64(output), np.uint64(t)]
    variance = equations.sensor[output] * loudness
    if not kalman.is_uncertain[0]:
        return variance
    slot, size = np.uint64(kalman.tracked - len(kalman.drive) + output), np.uint64(len(gain))
    for a in range(size):
        gain[a] = covariance[slot, a]
    if len(kalman.levels):
        vectors.add_multiple(gain, 1.0, covariance[kalman.tracked + output])
        variance += gain[kalman.tracked + output]
    # Rounding must not make a prediction surer than the noises allow.
    variance = max(variance + gain[slot], variance + equations.inside[output] * loudness)
    for a in range(size):
        gain[a] /= variance
    return variance


@inner_kernel
def correct(kalman: Filter, t: int, innovation: float) -> None:
    """Move the estimates by the gain that `weigh` left."""
    if kalman.is_uncertain[0]:
        tracked = np.uint64(kalman.tracked)
        oldest = np.uint64((t + 1) * len(kalman.drive)) - tracked
        for a in range(tracked):
            kalman.states[oldest + a] += kalman.gain[a] * innovation
        for a in range(np.uint64(len(kalman.levels))):
            kalman.levels[a] += kalman.gain[tracked + a] * innovation


@inner_kernel
def observe(kalman: Filter, output: int, t: int, innovation: float, variance: float) -> None:
    """Take in a measurement, after `weigh`."""
    if not kalman.is_uncertain[0]:
        return
    correct(kalman, t, innovation)
    covariance, gain, size, doubt = kalman.covariance, kalman.gain, np.uint64(len(kalman.gain)), 0.0
    for a in range(size):
        for b in range(size):
            covariance[a, b] -= gain[a] * gain[b] * variance
        doubt += covariance[a, a]
    # With no noise inside, a stable plant's start is soon forgotten and the rest is its free run.
    if doubt < CERTAIN * variance and output == len(kalman.drive) - 1:
        kalman.is_uncertain[0] = vectors.total(kalman.equations.inside) > 0
