"""The correlation tests of Billings and Voon, which residuals pass if nothing is left to model."""

from collections.abc import Sequence
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from termsift_tasks.algebra import vectors
from termsift_tasks.arrays import Floats, Ints
from termsift_tasks.jit import kernel
from termsift_tasks.recording import Recording

USUAL_LAGS = 20


class Correlation(NamedTuple):
    """The correlation of `later` at time t with `earlier` at t - lag."""

    later: str
    earlier: str
    lags: range
    values: Floats
    standard_errors: Floats  # of each value, for white residuals: 1/√pairs

    @property
    def title(self) -> str:
        return f"{self.later} with past {self.earlier}"


def residual_correlations(
    residuals: Floats, recording: Recording, inputs: dict[str, int], lags: int = USUAL_LAGS
) -> list[Correlation]:
    """`inputs` are signals by name. Each is centred, so that its offset does not matter.

    The size `|e|` of the residuals is taken to the power 2/3.
    """
    u = recording.values[list(inputs.values())][:, recording.samples]
    is_known = ~np.isnan(u)
    means = u.sum(axis=1, where=is_known) / np.maximum(is_known.sum(axis=1), 1)
    u = np.where(is_known, u - means[:, None], 0)
    e, u = _within_one(residuals), _within_one(u)
    # The cube root of a square is nearly normal, so the limits hold for inputs with rare peaks too.
    series = _standardized(np.vstack([e, np.cbrt(e**2), u, e * u, u**2]))
    tests = [("e", 0, "e", 0, 1)]
    for i, name in enumerate(inputs):
        plain, product, square = range(2 + i, len(series), len(inputs))
        tests += [("e", 0, name, plain, 0), ("e", 0, f"e*{name}", product, 1)]
        tests += [("e", 0, f"{name}^2", square, 0), ("|e|", 1, f"{name}^2", square, 0)]
    pairs = np.array([*((test[1], test[3]) for test in tests), (-1, -1)])
    by_sample = recording.by_sample(np.vstack([series, np.ones(recording.rows)]))
    *sums, counts = _lagged_sums(by_sample, pairs, max(min(lags, recording.rows // 4), 1))
    counts = np.maximum(counts, 1)
    return [
        Correlation(
            later,
            earlier,
            range(first, len(by_lag)),
            (by_lag / counts)[first:],
            counts[first:] ** -0.5,
        )
        for (later, _, earlier, _, first), by_lag in zip(tests, sums, strict=True)
    ]


def limit_for(tests: Sequence[Correlation], level: float) -> float:
    """Return the limit in standard errors that holds for all tests and lags together."""
    return NormalDist().inv_cdf(1 - level / 2 / sum(len(test.lags) for test in tests))


def _within_one(series: Floats) -> Floats:
    """Scaled so that no power overflows."""
    peaks = abs(series).max(axis=-1, keepdims=True)
    return series / np.where(peaks, peaks, 1)


def _standardized(series: Floats) -> Floats:
    centred = series - series.mean(axis=1, keepdims=True)
    spreads = np.sqrt(np.square(centred).mean(axis=1))
    spreads[spreads <= 1e-12 * abs(series).max(axis=1)] = np.inf
    return centred / spreads[:, None]


@kernel
def _lagged_sums(series: Floats, pairs: Ints, longest_lag: int) -> Floats:
    sums = np.empty((len(pairs), longest_lag + 1))
    for i in range(len(pairs)):
        for lag in range(longest_lag + 1):
            sums[i, lag] = vectors.dot(series[pairs[i, 0], lag:], series[pairs[i, 1]])
    return sums
