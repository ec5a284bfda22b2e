"""Many terms as arrays, and their values on recordings of shape (recordings, signals, samples)."""

import copy
import math
from collections.abc import Sequence
from functools import cached_property, lru_cache
from typing import NamedTuple, Self

import numpy as np

from termsift_tasks.algebra import vectors
from termsift_tasks.algebra.problems import NO_FACTOR, Problems, window_problems
from termsift_tasks.arrays import Flags, Floats, Ints
from termsift_tasks.jit import inner_kernel, kernel
from termsift_tasks.terms import NAMED, RADIAL, TIME, Factor, Function, Term

UNUSED = -2  # in place of a signal, where a term has fewer factors than the longest


class TermArrays(NamedTuple):
    """The fields of every factor, with shape (terms, degree) and padded on the left."""

    signals: Ints
    lags: Ints
    functions: Ints
    at: Floats  # (1 or recordings, terms, degree), since a family may place them from the data
    widths: Floats  # (1 or recordings, terms)


class TermSet:
    """Terms that are evaluated on the same rows: those after the first `history` samples.

    A lagged signal is a window into the recording, and its tanh is one into the signal's tanh. Any
    other factor is computed and stored once, however many terms share it. No product is stored.
    """

    def __init__(self, terms: Sequence[Term], history: int) -> None:
        self.terms, self.history = terms, history
        numbers, degree = {Factor(UNUSED): 0}, max([1, *map(len, terms)])
        table = np.zeros((len(terms), degree), np.int64)
        for row, term in zip(table, terms, strict=True):
            row[degree - len(term) :] = [numbers.setdefault(f, len(numbers)) for f in term]
        fields = np.array(list(numbers), float).T
        signals, lags, functions = (field.astype(np.int64)[table] for field in fields[:3])
        at, widths = fields[3][table], fields[4][table[:, -1]]
        self.arrays = TermArrays(signals, lags, functions, at[None], widths[None])
        self.signals_read = sorted({factor.signal for factor in numbers if factor.signal >= 0})
        self._numbers, self._is_time = table, signals == TIME
        self._is_named = (functions >= min(NAMED.values())) & (at == 0) & ~self._is_time
        is_plain = (functions == Function.IDENTITY) & (at == 0)
        self._is_stored = ~is_plain & ~self._is_time & ~self._is_named
        self._are_windows = bool(is_plain.all() and not self._is_time.any())

    @cached_property
    def is_nonlinear(self) -> Flags:
        """Whether each term is a product, or some function of a signal."""
        signals, _, functions, *_ = self.arrays
        return ((signals != UNUSED).sum(axis=1) > 1) | functions.any(axis=1)

    @cached_property
    def places(self) -> dict[Term, int]:
        return {term: place for place, term in enumerate(self.terms)}

    def from_time(self, start: int) -> TermArrays:
        """Adjust for kernels that count samples from 0, in a recording that begins then."""
        return self.arrays._replace(at=self.arrays.at - start * self._is_time)

    def placed(self, at: Floats, widths: Floats | None = None) -> Self:
        """The same terms, with each recording's own thresholds or centres."""
        placed = copy.copy(self)
        widths = np.ones(at.shape[:2]) if widths is None else np.ascontiguousarray(widths)
        placed.arrays = self.arrays._replace(at=np.ascontiguousarray(at), widths=widths)
        return placed

    def of(self, index: int) -> Self:
        """Return the terms as they are placed for one recording of the batch."""
        at, widths = self.arrays.at, self.arrays.widths
        return self if len(at) == 1 else self.placed(at[index, None], widths[index, None])

    def placed_terms(self, chosen: Ints) -> tuple[Term, ...]:
        """Some terms of the first recording."""
        if self._are_windows:
            return tuple([self.terms[j] for j in chosen.tolist()])
        at, widths = self.arrays.at[0, chosen].tolist(), self.arrays.widths[0, chosen].tolist()
        return tuple(
            tuple(f._replace(at=row[place], width=width) for place, f in enumerate(t, -len(t)))
            for t, row, width in zip((self.terms[j] for j in chosen), at, widths, strict=True)
        )

    def problems(self, recordings: Floats, output: int = 0, start: int = 0) -> Problems:
        """Regressions of one output on the terms. `start` is the time of the first sample."""
        signals, lags = self.arrays.signals, self.arrays.lags
        targets = recordings[:, output, self.history :]
        starts = signals * recordings.shape[2] + self.history - lags
        offsets = np.where(signals == UNUSED, NO_FACTOR, starts)
        if self._are_windows:
            return window_problems(np.ascontiguousarray(recordings), offsets, targets)
        values = recordings.reshape(len(recordings), -1)
        if self._is_stored.any():
            values = np.hstack([values, self._store(recordings, offsets)])
        if self._is_named.any():
            values = self._append_functions(values, offsets, recordings)
        if self._is_time.any():
            values = self._append_time(values, offsets, start + self.history, targets.shape[1])
        return window_problems(values, offsets, targets)

    def _store(self, recordings: Floats, offsets: Ints) -> Floats:
        """The factors that are no windows, to follow the recordings. Points `offsets` at them."""
        is_radial = np.isin(self.arrays.functions, RADIAL)
        is_stored = self._is_stored & ~is_radial
        is_stored[:, -1] |= is_radial[:, -1]  # stands for its whole term
        terms, places = is_stored.nonzero()
        keys = np.where(is_radial[terms, places], -1 - terms, self._numbers[terms, places])
        first, window = np.unique(keys, return_index=True, return_inverse=True)[1:]
        terms, places = terms[first], places[first, None]
        signals, lags, functions = (field[terms] for field in self.arrays[:3])
        signals[(np.arange(signals.shape[1]) != places) & ~is_radial[terms]] = UNUSED
        at, widths = (np.ascontiguousarray(field[:, terms]) for field in self.arrays[3:])
        alone = TermArrays(signals, lags, functions, at, widths)
        stored = _term_values(alone, np.ascontiguousarray(recordings), self.history)
        offsets[is_radial] = NO_FACTOR
        offsets[is_stored] = recordings[0].size + window * stored.shape[2]
        return stored.reshape(len(stored), -1)

    def _append_functions(self, values: Floats, offsets: Ints, recordings: Floats) -> Floats:
        """Each function of a whole signal, which serves all its lags."""
        signals, lags, functions = (field[self._is_named] for field in self.arrays[:3])
        pairs, which = np.unique(signals * len(Function) + functions, return_inverse=True)
        unlagged = (divmod(pair, len(Function)) for pair in pairs.tolist())
        whole = TermSet([(Factor(signal, 0, Function(f)),) for signal, f in unlagged], 0)
        stored = _term_values(whole.arrays, np.ascontiguousarray(recordings), 0)
        offsets[self._is_named] = values.shape[1] + which * stored.shape[2] + self.history - lags
        return np.hstack([values, stored.reshape(len(stored), -1)])

    def _append_time(self, values: Floats, offsets: Ints, first: int, rows: int) -> Floats:
        """A step or a ramp at any border is the one at time 0, delayed, and so a window too."""
        borders = self.arrays.at[0][self._is_time].astype(np.int64)
        functions, shape = np.unique(self.arrays.functions[self._is_time], return_inverse=True)
        time = np.arange(first - borders.max(), first - borders.min() + rows, dtype=float)
        at_zero = TermSet([(Factor(0, 0, Function(f)),) for f in functions], 0)
        shapes = _term_values(at_zero.arrays, time[None, None], 0).reshape(1, -1)
        offsets[self._is_time] = values.shape[1] + shape * len(time) + borders.max() - borders
        return np.hstack([values, shapes.repeat(len(values), axis=0)])


@lru_cache(maxsize=256)
def equation_terms(terms: tuple[Term, ...], history: int) -> TermSet:
    """Return the set for an equation, which is run many times. An empty one gets the constant."""
    return TermSet(terms or [()], history)


@inner_kernel
def factor_value(function: int, x: float) -> float:
    """A radial factor's value is its part of the squared distance."""
    if function == Function.ABOVE:
        return 1.0 * (x > 0)
    if function == Function.AT_LEAST:
        return 1.0 * (x >= 0)
    if function == Function.AT_MOST:
        return 1.0 * (x <= 0)
    if function == Function.BELOW:
        return 1.0 * (x < 0)
    if function == Function.RAMP_AFTER:
        return max(x, 0.0)
    if function == Function.RAMP_BEFORE:
        return min(x, 0.0)
    if function == Function.SQRT:
        return 0.0 if x < 0 else math.sqrt(x)
    if function == Function.ABS:
        return abs(x)
    if function == Function.SIGN:
        return 1.0 * (x > 0) - 1.0 * (x < 0)
    if function == Function.SIN:
        return math.sin(x)
    if function == Function.COS:
        return math.cos(x)
    if function == Function.TANH:
        return math.tanh(x)
    if function == Function.EXP:
        return math.exp(x)
    if function == Function.LOG:
        return math.log(x)
    if function == Function.INVERSE:
        return 1 / x
    return x * x if is_radial(function) else x


@inner_kernel
def factor_slope(function: int, x: float) -> float:
    """The derivative of `factor_value`, which is taken as 0 at a jump."""
    if function == Function.RAMP_AFTER:
        return 1.0 * (x > 0)
    if function == Function.RAMP_BEFORE:
        return 1.0 * (x < 0)
    if function == Function.SQRT:
        return 0.5 / math.sqrt(x) if x > 0 else 0.0
    if function == Function.ABS:
        return 1.0 * (x > 0) - 1.0 * (x < 0)
    if function == Function.SIN:
        return math.cos(x)
    if function == Function.COS:
        return -math.sin(x)
    if function == Function.TANH:
        return 1 - math.tanh(x) ** 2
    if function == Function.EXP:
        return math.exp(x)
    if function == Function.LOG:
        return 1 / x
    if function == Function.INVERSE:
        return -1 / (x * x)
    return 2 * x if is_radial(function) else 1.0 * (function == Function.IDENTITY)


@inner_kernel
def is_radial(function: int) -> bool:
    return Function.GAUSSIAN <= function <= Function.EXPONENTIAL


@inner_kernel
def radial_value(function: int, squared_distance: float, width: float) -> float:
    exponent = squared_distance if function == Function.GAUSSIAN else math.sqrt(squared_distance)
    return math.exp(-exponent / (width * width))


@inner_kernel
def radial_slope(function: int, squared_distance: float, width: float) -> float:
    """The derivative of `radial_value` by the squared distance, which is taken as 0 at a peak."""
    slope = -radial_value(function, squared_distance, width) / (width * width)
    if function == Function.GAUSSIAN:
        return slope
    return slope / (2 * math.sqrt(squared_distance)) if squared_distance > 0 else 0.0


@inner_kernel
def write_term(
    terms: TermArrays, index: int, term: int, values: Floats, first: int, out: Floats
) -> None:
    """One term of recording `index` from sample `first` on, which is also its time."""
    write_term_without(terms, min(index, len(terms.at) - 1), term, -1, values, first, out)


@inner_kernel
def write_term_without(
    terms: TermArrays, index: int, term: int, left_out: int, values: Floats, first: int, out: Floats
) -> None:
    """`write_term` without the factor at one place."""
    radial = is_radial(terms.functions[term, -1])
    vectors.fill(out, 0.0 if radial else 1.0)
    for place in range(terms.signals.shape[1]):
        signal, function = terms.signals[term, place], terms.functions[term, place]
        at = terms.at[index, term, place]
        if signal == TIME:
            for row in range(len(out)):
                out[row] *= factor_value(function, first + row - at)
        elif signal != UNUSED and place != left_out:
            window = values[signal, first - terms.lags[term, place] :]
            if function == Function.IDENTITY and at == 0:
                vectors.multiply_by(out, window)
            elif function == Function.IDENTITY:
                for row in range(len(out)):
                    out[row] *= window[row] - at
            elif radial:
                for row in range(len(out)):
                    out[row] += (window[row] - at) ** 2
            else:
                for row in range(len(out)):
                    out[row] *= factor_value(function, window[row] - at)
    for row in range(len(out) if radial else 0):
        out[row] = radial_value(terms.functions[term, -1], out[row], terms.widths[index, term])


@kernel
def _term_values(terms: TermArrays, recordings: Floats, history: int) -> Floats:
    values = np.empty((len(recordings), len(terms.signals), recordings.shape[2] - history))
    for index in range(len(recordings)):
        for term in range(len(terms.signals)):
            write_term(terms, index, term, recordings[index], history, values[index, term])
    return values
