"""The regression statistics of each step on a path, as in Abd Samad's tables."""

import numpy as np

from termsift_tasks.arrays import Floats, Ints


def fit_statistics(rss: Floats, sizes: Ints, rows: int, tss: Floats | float) -> dict[str, Floats]:
    """R² is about the mean, so a model without a constant can have a negative one."""
    with np.errstate(divide="ignore", invalid="ignore"):
        unexplained = rss / np.where(tss, tss, np.nan)
        return {
            "rss": rss,
            "r2": 1 - unexplained,
            "adjusted_r2": 1 - unexplained * (rows - 1) / (rows - sizes),
            "rmse": np.sqrt(rss / (rows - sizes)),
        }


def step_statistics(rss: Floats, sizes: Ints, rows: int, tss: float) -> dict[str, Floats]:
    """From the RSS and size before the first step and after each."""
    from scipy.special import fdtrc

    before, after = rss[:-1], rss[1:]
    freedom = rows - np.maximum(sizes[:-1], sizes[1:])
    partial_f = abs(before - after) / np.minimum(before, after) * freedom
    tests = {"partial_f": partial_f, "p_value": fdtrc(1, freedom, partial_f)}
    return fit_statistics(after, sizes[1:], rows, tss) | tests
