"""The range of each signal in the training data, beyond which a model extrapolates."""

from typing import NamedTuple

import numpy as np

from termsift_tasks.arrays import Flags, Floats

MARGIN = 0.1  # of a signal's training range, by which it may pass that range unremarked


class Ranges(NamedTuple):
    """Each signal's least, mean and largest value in the training data, and their length."""

    low: Floats
    mean: Floats
    high: Floats
    samples: int

    @classmethod
    def of(cls, values: Floats) -> Ranges:
        is_known = ~np.isnan(values)
        means = values.sum(axis=1, where=is_known) / np.maximum(is_known.sum(axis=1), 1)
        low, high = (np.nan_to_num(end.reduce(values, axis=1)) for end in (np.fmin, np.fmax))
        return cls(low, means, high, values.shape[1])

    @property
    def largest(self) -> Floats:
        return np.maximum(-self.low, self.high)

    @property
    def scales(self) -> Floats:
        """The width of each range, or some size for a signal that never moved."""
        return np.where(self.high > self.low, self.high - self.low, np.maximum(self.largest, 1))

    @property
    def trusted(self) -> tuple[Floats, Floats]:
        """The least and the most that each signal may be unremarked."""
        margin = MARGIN * (self.high - self.low) + 1e-9 * self.largest
        return self.low - margin, self.high + margin

    def is_beyond(self, values: Floats) -> Flags:
        """Which values, of the shape (signals, samples), lie outside what is trusted."""
        least, most = self.trusted
        return (values < least[:, None]) | (values > most[:, None])
