"""Run a polynomial difference equation: a true system, a filter, or a model in free run."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from termsift_tasks.algebra import vectors
from termsift_tasks.arrays import Floats, Ints
from termsift_tasks.jit import inner_kernel, kernel
from termsift_tasks.terms import Factor, Term

# Time cannot be vectorized, so neighbouring recordings fill the SIMD lanes instead.
LANES = 32
TILE_STEPS = 64
UNUSED = -1


class Recursion(NamedTuple):
    """The factors of each term, with shape (terms, degree) and padded on the right."""

    signals: Ints
    lags: Ints


class Comparisons(NamedTuple):
    """Further signals, numbered after the recorded ones and used without a lag.

    Each is 1 while a lagged signal exceeds its threshold, and 0 otherwise.
    """

    signals: Ints
    lags: Ints
    thresholds: Floats  # (1 or recordings, comparisons)


def comparisons_of(factors: Sequence[Factor], thresholds: Floats) -> Comparisons:
    signals, lags = np.array(factors, np.int64).reshape(-1, 2).T.copy()
    return Comparisons(signals, lags, np.ascontiguousarray(thresholds))


NO_COMPARISONS = comparisons_of([], np.zeros((1, 0)))


def recursion_of(terms: Sequence[Term]) -> Recursion:
    shape = (len(terms), max([1, *map(len, terms)]))
    signals, lags = np.full(shape, UNUSED), np.zeros(shape, np.int64)
    for row, term in enumerate(terms):
        for place, factor in enumerate(term):
            signals[row, place], lags[row, place] = factor.signal, factor.lag
    return Recursion(signals, lags)


def run_recursion(
    recordings: Floats,
    recursion: Recursion,
    coefficients: Floats,
    start: int = 0,
    comparisons: Comparisons = NO_COMPARISONS,
) -> None:
    """Overwrite signal 0 from sample `start` on. Before sample 0 every signal is zero.

    Args:
        recordings: (recordings, signals, samples), in C order.
        coefficients: (terms,), or (recordings, terms).
    """
    by_recording = np.ascontiguousarray(np.atleast_2d(coefficients))
    history = max([int(recursion.lags.max(initial=0)), *comparisons.lags.tolist()])
    _run_tiles(recordings, recursion, by_recording, comparisons, start, history)


@kernel
def _run_tiles(
    recordings: Floats,
    recursion: Recursion,
    coefficients: Floats,
    comparisons: Comparisons,
    start: int,
    history: int,
) -> None:
    count, signals, samples = recordings.shape
    lanes, steps = min(count, LANES), max(TILE_STEPS, 4 * history)
    tile = np.zeros((signals + len(comparisons.lags), history + steps, lanes))
    weights = np.zeros((len(recursion.lags), lanes))
    thresholds = np.zeros((len(comparisons.lags), lanes))
    product = np.empty(lanes)
    for first in range(0, count, LANES):
        used = min(lanes, count - first)
        _spread(weights, coefficients, first, used)
        _spread(thresholds, comparisons.thresholds, first, used)
        for begin in range(start, samples, steps):
            end = min(begin + steps, samples)
            _load(tile[:signals], recordings[first : first + used], begin, end, history)
            stride = 1 if len(thresholds) else end - begin  # a comparison may read the last output
            for t in range(history, history + end - begin, stride):
                _compare(tile, comparisons, thresholds, t)
                _advance(tile, recursion, weights, product, t, t + stride)
            for lane in range(used):
                output = recordings[first + lane, 0, begin:end]
                for t in range(len(output)):
                    output[t] = tile[0, np.uint64(history + t), lane]


@inner_kernel
def _spread(by_lane: Floats, by_recording: Floats, first: int, used: int) -> None:
    for lane in range(used):
        values = by_recording[min(first + lane, len(by_recording) - 1)]
        for i in range(len(values)):
            by_lane[i, lane] = values[i]


@inner_kernel
def _compare(tile: Floats, comparisons: Comparisons, thresholds: Floats, t: int) -> None:
    for i in range(len(thresholds)):
        values = tile[comparisons.signals[i], t - comparisons.lags[i]]
        out = tile[len(tile) - len(thresholds) + i, t]
        for lane in range(len(out)):
            out[lane] = values[lane] > thresholds[i, lane]


@inner_kernel
def _load(tile: Floats, recordings: Floats, begin: int, end: int, history: int) -> None:
    missing = max(history - begin, 0)
    for signal in range(len(tile)):
        for t in range(missing):
            vectors.fill(tile[signal, t], 0.0)
        rows = tile[signal, missing:]
        for lane in range(len(recordings)):
            known = recordings[lane, signal, begin - history + missing : end if signal else begin]
            for t in range(len(known)):
                rows[t, lane] = known[t]


@inner_kernel
def _advance(
    tile: Floats, recursion: Recursion, weights: Floats, product: Floats, begin: int, end: int
) -> None:
    """Products and sums are separate loops, so no fused operation makes one lane differ."""
    signals, lags = recursion
    for t in range(begin, end):
        output = tile[0, t]
        vectors.fill(output, 0.0)
        for term in range(len(weights)):
            value = weights[term]
            for place in range(signals.shape[1]):
                if signals[term, place] == UNUSED:
                    break
                factor = tile[signals[term, place], t - lags[term, place]]
                if place == 0:
                    vectors.multiply(product, value, factor)
                else:
                    vectors.multiply_by(product, factor)
                value = product
            vectors.add_multiple(output, 1.0, value)
