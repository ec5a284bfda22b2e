"""A regression design whose columns are those of a real table."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from termsift_tasks.algebra import vectors
from termsift_tasks.arrays import Floats
from termsift_tasks.errors import TermsiftError
from termsift_tasks.jit import kernel
from termsift_tasks.ranges import Count
from termsift_tasks.recording import Layout
from termsift_tasks.sources.design import Design
from termsift_tasks.sources.measured import Measured
from termsift_tasks.streams import Streams, draw_without_replacement


@dataclass(frozen=True, kw_only=True, eq=False)
class PlantedDesign(Design):
    """The regression y = Xβ + e, in which X is the inputs of a table.

    Attributes:
        table: the study's `[data]`, whose own output is not used.
        rows: each replication draws so many of the table's rows, without replacement. The default
            is all of them, in their order.
        standardize: centre each column and scale it to variance 1, so that equal coefficients
            are equally strong.
    """

    table: Measured
    rows: Count | None = None
    standardize: bool = True

    def __post_init__(self) -> None:
        super().__post_init__()
        whole = self._whole_rows.shape[1]
        if max(self.rows or 0, 2) > whole:
            raise TermsiftError(
                f"The table has {whole} rows without a missing value, which is fewer than "
                f"{self.rows or 2}. Ask for fewer rows, or leave out the columns that have gaps."
            )
        for j in np.flatnonzero(np.ptp(self._whole_rows, axis=1) == 0):
            name = self.table.signals[j + 1]
            raise TermsiftError(f"The column {name!r} is constant. Leave it out of inputs.")

    @property
    def width(self) -> int:
        return len(self.table.signals) - 1

    @cached_property
    def means(self) -> Floats:
        return self._columns.mean(axis=1)

    def layout(self) -> Layout:
        return Layout(self.table.signals, self.rows or self._columns.shape[1])

    def variances(self, weights: Floats) -> Floats:
        return _variances_over_rows(self._columns, weights)

    def fill_columns(self, streams: Streams, recordings: Floats) -> None:
        if self.rows is None:
            recordings[:, 1:] = self._columns
            return
        rows = draw_without_replacement(streams.states("design"), self._columns.shape[1], self.rows)
        recordings[:, 1:] = self._columns[:, rows].swapaxes(0, 1)

    @property
    def _whole_rows(self) -> Floats:
        inputs = self.table.values[1:]
        return np.ascontiguousarray(inputs[:, ~np.isnan(inputs).any(axis=0)])

    @cached_property
    def _columns(self) -> Floats:
        columns = self._whole_rows
        if self.standardize:
            return (columns - columns.mean(axis=1)[:, None]) / columns.std(axis=1)[:, None]
        return columns


@kernel
def _variances_over_rows(columns: Floats, weights: Floats) -> Floats:
    variances, summed = np.empty(len(weights)), np.empty(columns.shape[1])
    for index in range(len(weights)):
        vectors.fill(summed, 0.0)
        for j in range(len(columns)):
            if weights[index, j]:
                vectors.add_multiple(summed, weights[index, j], columns[j])
        mean = vectors.total(summed) / len(summed)
        for row in range(len(summed)):
            summed[row] -= mean
        variances[index] = vectors.dot(summed, summed) / len(summed)
    return variances
