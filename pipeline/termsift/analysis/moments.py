"""Central moments that can be taken in parts and merged, and the estimates that they give."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from termsift_tasks.arrays import Flags, Floats, Ints


class Moments(NamedTuple):
    """The sums of the second to fourth powers are about the mean, which is 0 for no values."""

    n: Ints
    centre: Floats
    squares: Floats
    cubes: Floats
    fourths: Floats

    @classmethod
    def of(cls, values: NDArray[Any], given: Flags) -> Moments:
        """Take the moments along the last axis, without the third and fourth powers."""
        n, complete = np.count_nonzero(given, axis=-1), given.all()
        deviations = (values if complete else np.where(given, values, 0)).astype(float, order="C")
        centre = deviations.sum(axis=-1) / np.maximum(n, 1)
        deviations -= centre[..., None]
        if not complete:
            deviations *= given
        squares = np.einsum("...i,...i", deviations, deviations)  # BLAS would start more threads
        return cls(n, centre, squares, *np.full((2, *n.shape), np.nan))

    @classmethod
    def in_bins(
        cls, values: Floats, bins: Ints, shape: tuple[int, ...], higher: bool = True
    ) -> Moments:
        """Take the moments of each bin's values.

        Each value belongs to one place in an array, whose flat index `bins` gives.

        Without `higher`, the third and fourth powers are not taken.
        """
        size = int(np.prod(shape))
        n = np.bincount(bins, minlength=size)
        centre = np.bincount(bins, values, size) / np.maximum(n, 1)
        deviations = centre.take(bins)
        np.subtract(values, deviations, out=deviations)
        squared = np.square(deviations, out=None if higher else deviations)
        sums = np.full((3, size), np.nan)
        sums[0] = np.bincount(bins, squared, size)
        if higher:
            sums[1:] = [np.bincount(bins, squared * each, size) for each in (deviations, squared)]
        return cls(n, centre, *sums).changed(lambda field: field.reshape(shape))

    @classmethod
    def stack(cls, parts: Sequence[Moments]) -> Moments:
        return cls(*(np.stack(fields, axis=-1) for fields in zip(*parts, strict=True)))

    @classmethod
    def zeros(cls, n: Ints) -> Moments:
        """Return the moments of `n` values that are all 0."""
        return cls(n, *np.zeros((4, *n.shape)))

    def changed(self, change: Callable[[Any], Any]) -> Moments:
        return Moments(*map(change, self))

    def merged(self, other: Moments) -> Moments:
        """Merge by Pébay's update. If the last axis of one is shorter, it has no values there."""
        length = max(self.n.shape[-1], other.n.shape[-1])
        a, b = (each.changed(lambda field: padded(field, length)) for each in (self, other))
        n = a.n + b.n
        p, q, gap = a.n / np.maximum(n, 1), b.n / np.maximum(n, 1), b.centre - a.centre
        between = n * p * q * gap**2
        return Moments(
            n,
            np.where(np.isfinite(gap), a.centre + q * gap, a.centre + b.centre),
            a.squares + b.squares + between,
            a.cubes + b.cubes + gap * (between * (p - q) + 3 * (p * b.squares - q * a.squares)),
            a.fourths
            + b.fourths
            + gap**2 * (between * (1 - 3 * p * q) + 6 * (p**2 * b.squares + q**2 * a.squares))
            + 4 * gap * (p * b.cubes - q * a.cubes),
        )

    @property
    def mean(self) -> Floats:
        return np.where(self.n > 0, self.centre, np.nan)

    @property
    def std(self) -> Floats:
        return np.sqrt(self.squares / np.where(self.n > 1, self.n - 1, np.nan))

    @property
    def se(self) -> Floats:
        """The Monte Carlo standard error of the mean."""
        return self.std / np.sqrt(self.n)


def is_given(values: NDArray[Any]) -> Flags:
    return values >= 0 if values.dtype.kind == "i" else ~np.isnan(values)


def padded(values: NDArray[Any], length: int) -> NDArray[Any]:
    """Add zeros at the end of the last axis, up to this length."""
    if values.shape[-1] == length:
        return values
    return np.pad(values, [(0, 0)] * (values.ndim - 1) + [(0, length - values.shape[-1])])
