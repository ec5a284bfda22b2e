"""Signals over time. NaN is a missing value, and a break of unknown length is a sample of NaN."""

from collections.abc import Sequence
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from termsift_tasks.algebra.problems import Problems, take_rows
from termsift_tasks.arrays import Flags, Floats, Ints
from termsift_tasks.term_set import TermSet

FEWEST_WHOLE_ROWS = 1 / 3  # of those whose outputs were measured


class Layout(NamedTuple):
    signals: tuple[str, ...]  # the outputs, then the inputs
    samples: int
    outputs: int = 1
    not_positive: tuple[int, ...] = ()  # the signals that are known to have no logarithm

    @classmethod
    def of(cls, signals: tuple[str, ...], values: Floats, outputs: int) -> Layout:
        """Describe measured values, which have the shape (signals, samples)."""
        not_positive = np.flatnonzero((values <= 0).any(axis=1))
        return cls(signals, values.shape[1], outputs, tuple(not_positive.tolist()))


def whole_rows(values: Floats, history: int) -> Ints:
    """The rows of the lagged table whose samples, back to the longest lag, miss no value."""
    gaps_before = np.concatenate([[0], np.isnan(values).any(axis=0).cumsum()])
    return np.flatnonzero(gaps_before[history + 1 :] == gaps_before[: -history - 1])


def held(values: Floats) -> Floats:
    """Replace each missing value by the last one known, or at the start by the first."""
    is_known = ~np.isnan(values)
    if is_known.all():
        return values
    first = is_known.argmax(axis=-1)[..., None]
    places = np.maximum.accumulate(np.where(is_known, np.arange(values.shape[-1]), first), axis=-1)
    return np.take_along_axis(values, places, axis=-1)


class Recording:
    """Signals, and the rows of their lagged table that are to be explained.

    Attributes:
        values: (signals, samples).
        samples: the sample that each row explains.
        start: the time of sample 0.
    """

    def __init__(
        self,
        values: Floats,
        history: int,
        rows: Ints | None = None,
        start: int = 0,
        breaks: Flags | None = None,
    ) -> None:
        self.values, self.history, self.start, self._rows = values, history, start, rows
        self.samples = np.arange(history, values.shape[1]) if rows is None else history + rows
        self.rows, self._breaks = len(self.samples), breaks

    @cached_property
    def breaks(self) -> Flags:
        """The samples where time does not run on: by default, those where nothing is known."""
        return (
            np.logical_and.reduce(np.isnan(self.values)) if self._breaks is None else self._breaks
        )

    @cached_property
    def held(self) -> Floats:
        return held(self.values)

    @cached_property
    def first_rows(self) -> Ints:
        """The row at which each stretch begins."""
        if self._rows is None:
            return np.zeros(min(self.rows, 1), np.int64)
        return np.flatnonzero(np.diff(self.samples, prepend=-2) > 1)

    @cached_property
    def stretches(self) -> list[slice]:
        """The unbroken runs of rows, each with the samples before it that supply its lags."""
        rows, samples = pairwise([*self.first_rows.tolist(), self.rows]), self.samples
        return [slice(samples[first] - self.history, samples[end - 1] + 1) for first, end in rows]

    def unbroken_rows(self, inputs: Sequence[int]) -> Ints:
        """All the rows of the lagged table that miss none of these signals, and span no break."""
        marks = np.where(self.breaks, np.nan, 0)
        return whole_rows(np.vstack([marks, self.values[list(inputs)]]), self.history)

    def runs(self, inputs: Sequence[int]) -> Ints:
        """Return the first and end sample of each run of rows. Missing outputs end no run."""
        samples = self.samples
        if self.rows == samples[-1] - samples[0] + 1:
            return np.array([[samples[0], samples[-1] + 1]])
        gaps = (self.breaks | np.isnan(self.values[list(inputs)]).any(axis=0)).cumsum()
        cuts = np.flatnonzero(np.diff(gaps[samples]))
        return np.column_stack([samples[np.r_[0, cuts + 1]], samples[np.r_[cuts, -1]] + 1])

    def rows_to_fit(self, read: Sequence[int], outputs: int, may_hide: bool) -> Ints:
        """The rows that miss no value of the signals that are read.

        If those are few and outputs may be hidden, it is all the rows whose outputs were measured.
        Least squares then takes held values for their missing lags, and only starts the search.
        """
        whole = whole_rows(self.values[list(read)], self.history)
        if not may_hide:
            return whole
        rows = self.unbroken_rows([signal for signal in read if signal >= outputs])
        rows = rows[~np.isnan(self.values[:outputs, self.history + rows]).any(axis=0)]
        return whole if len(whole) >= FEWEST_WHOLE_ROWS * len(rows) else rows

    def target(self, output: int | slice = 0) -> Floats:
        return self.values[output, self.samples]

    def problems(self, terms: TermSet, output: int = 0) -> Problems:
        if self._rows is None:
            return terms.problems(self.values[None], output, self.start)
        return take_rows(terms.problems(self.held[None], output, self.start), self._rows[None])

    def with_values(self, values: Floats) -> Recording:
        return Recording(values, self.history, self._rows, self.start, self.breaks)

    def with_samples(self, samples: Ints, history: int | None = None) -> Recording:
        history = self.history if history is None else history
        return Recording(self.values, history, samples - history, self.start, self.breaks)

    def by_sample(self, by_row: Floats) -> Floats:
        """Spread the last axis over all the samples, with zero outside the rows."""
        spread = np.zeros((*by_row.shape[:-1], self.values.shape[1]))
        spread[..., self.samples] = by_row
        return spread
