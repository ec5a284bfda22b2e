"""How a model's innovations change with each coefficient, and with each term that it could gain.

Near one model these are the columns of a linear regression. It gives the next step of a fit, and a
table on which the usual searches choose terms.
"""

import math

import numpy as np

from termsift_tasks.algebra import qr, vectors
from termsift_tasks.algebra.problems import LARGEST, SMALLEST, write_column
from termsift_tasks.algebra.qr import Basis
from termsift_tasks.arrays import Floats, Ints
from termsift_tasks.identification.likelihood.innovations import (
    run_filter,
    scale_innovations,
)
from termsift_tasks.identification.likelihood.linearized_fit import (
    LANES,
    LinearizedFit,
    Observations,
    whitener_of,
)
from termsift_tasks.identification.likelihood.whitening import (
    whiten,
)
from termsift_tasks.jit import inner_kernel, kernel
from termsift_tasks.term_set import write_term

STAND_IN = 2.0  # favours a candidate that is nearly the model's own, and may replace some terms
UNDERFLOW = 1e-200  # keeps a response from dying away into subnormal numbers, which are slow
NUISANCE = -1  # in place of a term, for a column of the noise's parameters
NUDGE, LONGEST_STRIDE = 1e-4, 2.5  # in the logarithm of the two noises' ratio


@kernel
def promises(
    data: Observations, fit: LinearizedFit, size: int, output: int, candidates: Ints
) -> Floats:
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
    data: Observations,
    fit: LinearizedFit,
    size: int,
    listed: Ints,
    owners: Ints,
    coefficients: Floats,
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
    data: Observations, fit: LinearizedFit, terms: Ints, owners: Ints, out: Floats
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
def _propagate(fit: LinearizedFit, terms: Ints, owners: Ints, runs: Ints) -> None:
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
def _whiten_outputs(data: Observations, fit: LinearizedFit, column: Floats, out: Floats) -> None:
    for output in range(len(fit.scales)):
        first, end = data.first_rows[output], data.first_rows[output + 1]
        whiten(whitener_of(data, fit, output), column[first:end], out[first:end])
        if output:
            vectors.scale(out[first:end], fit.norms[output])
    vectors.fill(out[len(column) :], 0.0)


@inner_kernel
def linearize(data: Observations, fit: LinearizedFit) -> int:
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
def _write_ratio_sensitivity(
    data: Observations, fit: LinearizedFit, output: int, out: Floats
) -> None:
    """This takes a second run. A last row damps the step, as either end is flat."""
    ratio, rows = fit.log_ratios[output], len(fit.errors)
    kept = fit.basis.scratch[: len(fit.scales)]
    vectors.copy(kept, fit.found_scales)
    fit.log_ratios[output] = ratio + NUDGE
    run_filter(data, fit, False)
    scale_innovations(data, fit, fit.spare_scales, fit.column)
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
