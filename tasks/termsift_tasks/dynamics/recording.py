"""Measured signals with gaps. Several recordings are one, with a gap at each border."""

from functools import cached_property

import numpy as np

from termsift_tasks.algebra.problems import Problems, take_rows
from termsift_tasks.arrays import Floats, Ints
from termsift_tasks.candidates.polynomial import Products
from termsift_tasks.sources.measured import whole_rows


class Recording:
    """Its rows are the samples that have all their lags: none of the first `history` after a gap.

    Attributes:
        values: (signals, samples), the output first, with NaN where a value is missing.
        is_whole: no value is missing.
        rows: how many there are.
    """

    def __init__(self, values: Floats, history: int) -> None:
        self.values, self.history = values, history
        self.is_whole = bool(np.isfinite(values).all())
        self._kept = None if self.is_whole else whole_rows(values, history)
        self.rows = max(values.shape[1] - history, 0) if self._kept is None else len(self._kept)

    @cached_property
    def samples(self) -> Ints:
        """The sample that each row explains."""
        return self.history + (np.arange(self.rows) if self._kept is None else self._kept)

    @cached_property
    def first_rows(self) -> Ints:
        """The row at which each stretch begins."""
        return np.flatnonzero(np.diff(self.samples, prepend=-2) > 1)

    @cached_property
    def stretches(self) -> list[slice]:
        """The unbroken runs of rows, each with the samples before it that supply its lags."""
        runs = np.split(self.samples, self.first_rows[1:])
        return [slice(run[0] - self.history, run[-1] + 1) for run in runs if len(run)]

    @property
    def target(self) -> Floats:
        return self.values[0, self.samples]

    def problems(self, products: Products) -> Problems:
        problems = products.problems(self.values[None])
        return problems if self._kept is None else take_rows(problems, self._kept[None])

    def with_signal(self, by_row: Floats | float) -> "Recording":
        """With one more signal, which is zero outside the rows."""
        signal = np.zeros(self.values.shape[1])
        signal[self.samples] = by_row
        return Recording(np.vstack([self.values, signal]), self.history)

    def free_runs(self, products: Products, coefficients: Floats) -> Floats:
        """(models, rows). Each stretch starts again from its first measured outputs."""
        runs = [
            products.free_run(
                np.tile(self.values[:, part], (len(coefficients), 1, 1)), coefficients
            )
            for part in self.stretches
        ]
        return np.concatenate(runs, axis=1)
