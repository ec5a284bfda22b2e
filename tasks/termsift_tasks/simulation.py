"""The one simulator: of a true system, a filter, or a model of any family in free run."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from termsift_tasks.algebra import vectors
from termsift_tasks.arrays import Flags, Floats, Ints
from termsift_tasks.jit import inner_kernel, kernel
from termsift_tasks.term_set import (
    UNUSED,
    TermArrays,
    TermSet,
    factor_value,
    is_radial,
    radial_value,
)
from termsift_tasks.terms import TIME, Factor, Function

# Time cannot be vectorized, so neighbouring recordings fill the SIMD lanes instead.
LANES = 32
TILE_STEPS = 64
NO_LIMITS = np.empty(0)
RUNAWAY = 1000  # times the largest measured output


class Recursion(NamedTuple):
    """Difference equations: each output is the sum of its chosen terms."""

    terms: TermArrays
    chosen: Ints
    outputs: Ints  # the signal that each chosen term adds to
    is_simulated: Flags  # by signal
    starts: Ints  # (1 or recordings): the time of sample 0
    limits: Floats  # the least and the most that an output may be, or nothing


def simulate(
    recordings: Floats,
    terms: TermSet,
    coefficients: Floats,
    first: int,
    outputs: Sequence[int] = (0,),
    start: int | Ints = 0,
    limits: Floats = NO_LIMITS,
) -> None:
    """Overwrite the outputs from sample `first` on. Before sample 0 every signal is zero.

    Args:
        recordings: (recordings, signals, samples), in C order.
        coefficients: (1 or recordings, outputs × terms), with each output's side by side.
        start: the time of sample 0, in all recordings or in each.
        limits: the least and the most that an output may be.
    """
    used = np.flatnonzero(coefficients.any(axis=0))
    output, chosen = np.divmod(used, max(len(terms.terms), 1))
    is_simulated = np.zeros(recordings.shape[1], np.bool_)
    is_simulated[list(outputs)] = True
    starts = np.array(start, np.int64, ndmin=1)
    signals = np.array(outputs)[output]
    recursion = Recursion(terms.arrays, chosen, signals, is_simulated, starts, limits)
    weights = np.ascontiguousarray(coefficients[:, used])
    _run_tiles(recordings, recursion, weights, first, terms.history)


def free_run(recordings: Floats, terms: TermSet, coefficients: Floats, start: int = 0) -> Floats:
    """Feed each model its own outputs after the history, and return (recordings, outputs, rows)."""
    simulated, outputs = recordings.copy(), coefficients.shape[1] // len(terms.terms)
    simulate(simulated, terms, coefficients, terms.history, range(outputs), start)
    return simulated[:, :outputs, terms.history :]


def linear_filter(numerator: Floats, denominator: Floats, signals: Floats) -> Floats:
    """Apply B(z) / A(z) from rest, along each row of `signals`, as in `scipy.signal.lfilter`."""
    terms = [(Factor(0, lag),) for lag in range(1, len(denominator))]
    terms += [(Factor(1, lag),) for lag in range(len(numerator))]
    coefficients = np.concatenate([-denominator[1:], numerator]) / denominator[0]
    recordings = np.stack([signals, signals], axis=1)
    simulate(recordings, TermSet(terms, len(terms) - 1), coefficients[None], 0)
    return recordings[:, 0]


def ran_away(simulated: Floats, largest_output: Floats | float) -> Flags:
    """Return whether each free run, along the last axis, diverged."""
    return ~(abs(simulated).max(axis=-1) <= RUNAWAY * largest_output)


@kernel
def _run_tiles(
    recordings: Floats, recursion: Recursion, coefficients: Floats, first: int, history: int
) -> None:
    count, signals, samples = recordings.shape
    lanes, steps = min(count, LANES), max(TILE_STEPS, 4 * history)
    tile = np.zeros((signals, history + steps, lanes))
    weights, product = np.zeros((len(recursion.chosen), lanes)), np.empty(lanes)
    for index in range(0, count, LANES):
        some = recordings[index : index + lanes]
        for lane in range(len(some)):
            for k in range(len(weights)):
                weights[k, lane] = coefficients[min(index + lane, len(coefficients) - 1), k]
        for begin in range(first, samples, steps):
            end = min(begin + steps, samples)
            _load(tile, some, recursion.is_simulated, begin, end, history)
            for t in range(history, history + end - begin):
                _step(tile, recursion, weights, product, index, t, begin - history + t)
            for signal in range(signals):
                for lane in range(len(some) if recursion.is_simulated[signal] else 0):
                    output = some[lane, signal, begin:end]
                    for t in range(len(output)):
                        output[t] = tile[signal, np.uint64(history + t), lane]


@inner_kernel
def _load(
    tile: Floats, recordings: Floats, is_simulated: Flags, begin: int, end: int, history: int
) -> None:
    missing = max(history - begin, 0)
    for signal in range(len(tile)):
        for t in range(missing):
            vectors.fill(tile[signal, t], 0.0)
        rows, last = tile[signal, missing:], begin if is_simulated[signal] else end
        for lane in range(len(recordings)):
            known = recordings[lane, signal, begin - history + missing : last]
            for t in range(len(known)):
                rows[t, lane] = known[t]


@inner_kernel
def _step(
    tile: Floats,
    recursion: Recursion,
    weights: Floats,
    product: Floats,
    index: int,
    t: int,
    sample: int,
) -> None:
    """Compute place `t` of a tile (signals, places, lanes), whose first lane is recording `index`.

    Products and sums are separate loops, so no fused operation makes one lane differ.
    """
    terms = recursion.terms
    for signal in range(len(tile)):
        if recursion.is_simulated[signal]:
            vectors.fill(tile[signal, t], 0.0)
    for k in range(len(weights)):
        term, value = recursion.chosen[k], weights[k]
        for place in range(terms.signals.shape[1]):
            signal = terms.signals[term, place]
            if signal == UNUSED:
                continue
            function, at = terms.functions[term, place], terms.at[0, term, place]
            is_plain = function == Function.IDENTITY and at == 0
            if signal == TIME or is_radial(function) or (len(terms.at) > 1 and not is_plain):
                _write_by_lane(tile, recursion, term, weights[k], index, t, sample, product)
                value = product
                break
            factor = tile[signal, t - terms.lags[term, place]]
            if not is_plain:
                for lane in range(len(product)):
                    product[lane] = value[lane] * factor_value(function, factor[lane] - at)
            elif value.ctypes.data == product.ctypes.data:
                vectors.multiply_by(product, factor)
            else:
                vectors.multiply(product, value, factor)
            value = product
        vectors.add_multiple(tile[recursion.outputs[k], t], 1.0, value)
    for signal in range(len(tile) if len(recursion.limits) else 0):
        low, high, values = recursion.limits[0], recursion.limits[1], tile[signal, t]
        for lane in range(len(values) if recursion.is_simulated[signal] else 0):
            values[lane] = min(max(values[lane], low), high)


@inner_kernel
def _write_by_lane(
    tile: Floats,
    recursion: Recursion,
    term: int,
    weights: Floats,
    index: int,
    t: int,
    sample: int,
    out: Floats,
) -> None:
    """Evaluate a term that is radial, reads the time, or has its thresholds by recording."""
    terms, starts = recursion.terms, recursion.starts
    last = terms.functions[term, -1]
    for lane in range(len(out)):
        time = starts[min(index + lane, len(starts) - 1)] + sample
        recording, value, distance = min(index + lane, len(terms.at) - 1), weights[lane], 0.0
        for place in range(terms.signals.shape[1]):
            signal, lag = terms.signals[term, place], terms.lags[term, place]
            if signal != UNUSED:
                x = time if signal == TIME else tile[signal, t - lag, lane]
                factor = factor_value(
                    terms.functions[term, place], x - terms.at[recording, term, place]
                )
                value, distance = value * factor, distance + factor
        if is_radial(last):
            value = weights[lane] * radial_value(last, distance, terms.widths[recording, term])
        out[lane] = value
