"""A regression design whose columns are simulated: correlated, and normal or binary."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Literal

import numpy as np
from annotated_types import Ge, Gt, Le, Lt

from termsift_tasks.arrays import Floats
from termsift_tasks.errors import TermsiftError
from termsift_tasks.jit import kernel
from termsift_tasks.ranges import Count, CountOrZero
from termsift_tasks.recording import Layout
from termsift_tasks.sources.design import Design
from termsift_tasks.sources.distributions import Normal
from termsift_tasks.streams import Streams

MOST_COLUMNS = 999_999


@dataclass(frozen=True, kw_only=True)
class RegressionDesign(Design):
    """The regression y = Xβ + e, with simulated columns `x1`, `x2` and so on.

    Attributes:
        rows: the rows of X. More rows only add to those of a smaller design.
        columns: the columns of X, which are normal with variance 1 unless they are binary.
        correlation: that of neighbouring columns, before any is made binary.
        structure: with `"ar1"`, columns d places apart have the d-th power of `correlation`. With
            `"equal"` all pairs have it. With `"block"` the pairs within a block have it, and the
            others none.
        block_size: the number of neighbouring columns in each block. The last may have fewer.
        binary_columns: so many first columns are 1 where their normal draw is large, and else 0.
        binary_share: the probability of a 1 in those.
    """

    rows: Count
    columns: Annotated[int, Ge(1), Le(MOST_COLUMNS)]
    correlation: Annotated[float, Gt(-1), Lt(1)] = 0.0
    structure: Literal["ar1", "equal", "block"] = "ar1"
    block_size: Count | None = None
    binary_columns: CountOrZero = 0
    binary_share: Annotated[float, Gt(0), Lt(1)] = 0.5

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.structure == "block" and not self.block_size:
            raise TermsiftError('structure = "block" needs a size. Add one, as in block_size = 5.')
        if self.block_size and self.structure != "block":
            raise TermsiftError('block_size needs structure = "block". Set it, or drop the size.')
        if self.structure != "ar1" and 1 + (self._reach - 1) * self.correlation <= 0:
            raise TermsiftError(
                f"No {self._reach} columns can all have the correlation {self.correlation}. "
                f"Raise it above {-1 / (self._reach - 1):.3g}."
            )
        if self.binary_columns > self.columns:
            raise TermsiftError(
                f"binary_columns = {self.binary_columns} exceeds the {self.columns} columns. "
                "Give fewer."
            )

    @property
    def width(self) -> int:
        return self.columns

    @cached_property
    def means(self) -> Floats:
        return np.where(np.arange(self.columns) < self.binary_columns, self.binary_share, 0.0)

    def layout(self) -> Layout:
        return self._layout

    def variances(self, weights: Floats) -> Floats:
        if self.structure == "ar1" and not self.binary_columns:
            return _chain_variances(weights, self.correlation)
        return _pairwise_variances(weights, self._covariances, self.binary_columns)

    def fill_columns(self, streams: Streams, recordings: Floats) -> None:
        """Draw row by row, so that more rows only add to fewer."""
        white = np.empty((len(streams), 1, self.rows * self.columns))
        Normal().draw(streams.states("design"), white, 0)
        if self.structure == "ar1":
            _fill_chain(recordings, white, self.correlation)
        else:
            _fill_blocks(recordings, white, self.correlation, self._reach)
        if self.binary_columns:
            binary = recordings[:, 1 : 1 + self.binary_columns]
            binary[...] = binary > self._cut

    @cached_property
    def _layout(self) -> Layout:
        return Layout(("y", *(f"x{j + 1}" for j in range(self.columns))), self.rows)

    @property
    def _reach(self) -> int:
        """The size of a block, outside which no column is correlated with those in it."""
        return min(self.block_size or self.columns, self.columns)

    @cached_property
    def _cut(self) -> float:
        from scipy.special import ndtri

        return float(-ndtri(self.binary_share))

    @cached_property
    def _covariances(self) -> Floats:
        """The covariance of two columns in a block, by how many are binary and their distance."""
        from scipy.special import owens_t

        gaps, share = np.arange(self._reach), self.binary_share
        normal = self.correlation ** (gaps if self.structure == "ar1" else np.minimum(gaps, 1))
        density = math.exp(-(self._cut**2) / 2) / math.sqrt(2 * math.pi)
        both_above = share - 2 * owens_t(self._cut, np.sqrt((1 - normal) / (1 + normal)))
        return np.array([normal, density * normal, both_above - share**2])


@kernel
def _fill_chain(recordings: Floats, white: Floats, correlation: float) -> None:
    """Each column is a share of the one before it, and fresh noise."""
    fresh_share, columns = math.sqrt(1 - correlation**2), recordings.shape[1] - 1
    for index in range(len(recordings)):
        recording, draws = recordings[index], white[index, 0]
        for j in range(columns):
            for row in range(recording.shape[1]):
                value = draws[row * columns + j]
                if j:
                    value = correlation * recording[j, row] + fresh_share * value
                recording[j + 1, row] = value


@kernel
def _fill_blocks(recordings: Floats, white: Floats, correlation: float, size: int) -> None:
    """A block's mean and the deviations from it are stretched apart, which allows any sign."""
    separate_share, columns = math.sqrt(1 - correlation), recordings.shape[1] - 1
    for index in range(len(recordings)):
        for row in range(recordings.shape[2]):
            draws = white[index, 0, row * columns :]
            for first in range(0, columns, size):
                count, total = min(size, columns - first), 0.0
                for j in range(first, first + count):
                    total += draws[j]
                common = (math.sqrt(1 + (count - 1) * correlation) - separate_share) * total / count
                for j in range(first, first + count):
                    recordings[index, j + 1, row] = separate_share * draws[j] + common


@kernel
def _chain_variances(weights: Floats, correlation: float) -> Floats:
    """Return the sum of the squares of what falls on each draw."""
    variances = np.zeros(len(weights))
    for index in range(len(weights)):
        carried = 0.0
        for j in range(weights.shape[1] - 1, -1, -1):
            carried = weights[index, j] + correlation * carried
            variances[index] += carried**2 * (1 - correlation**2 if j else 1.0)
    return variances


@kernel
def _pairwise_variances(weights: Floats, covariances: Floats, binary: int) -> Floats:
    variances, size = np.zeros(len(weights)), covariances.shape[1]
    for index in range(len(weights)):
        row = weights[index]
        for j in range(len(row)):
            for i in range(j - j % size, j + 1 if row[j] else 0):
                covariance = covariances[int(i < binary) + int(j < binary), j - i]
                variances[index] += (1 if i == j else 2) * row[i] * row[j] * covariance
    return variances
