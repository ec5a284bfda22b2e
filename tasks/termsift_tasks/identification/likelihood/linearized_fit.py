"""All that is kept of one model while it is fitted: its filter, errors and sensitivities."""

from typing import NamedTuple

import numpy as np

from termsift_tasks.algebra import qr
from termsift_tasks.algebra.problems import Problem
from termsift_tasks.algebra.qr import Basis
from termsift_tasks.arrays import Flags, Floats, Ints
from termsift_tasks.identification.likelihood.whitening import HIGHEST_ORDER, Whitener
from termsift_tasks.jit import inner_kernel
from termsift_tasks.models import kalman
from termsift_tasks.models.kalman import Equations, Filter, Measurements
from termsift_tasks.term_set import TermArrays

LANES = 16  # terms that go through the filter side by side
UNLIMITED = np.array([[-np.inf], [np.inf]])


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


class LinearizedFit(NamedTuple):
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
) -> LinearizedFit:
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
    return LinearizedFit(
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


@inner_kernel
def whitener_of(data: Observations, fit: LinearizedFit, output: int) -> Whitener:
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
