"""The regression statistics of each step on a path, as in Abd Samad's tables."""

import numpy as np

from termsift_tasks.arrays import Floats, Ints


def step_statistics(rss: Floats, sizes: Ints, rows: int, tss: float) -> dict[str, Floats]:
    """From the RSS and size before the first step and after each. R² is about the mean."""
    from scipy.special import fdtrc

    before, after = rss[:-1], rss[1:]
    freedom = rows - sizes[1:]
    larger_model_freedom = rows - np.maximum(sizes[:-1], sizes[1:])
    with np.errstate(divide="ignore", invalid="ignore"):
        unexplained = after / (tss or np.nan)
        partial_f = abs(before - after) / np.minimum(before, after) * larger_model_freedom
        return {
            "rss": after,
            "r2": 1 - unexplained,
            "adjusted_r2": 1 - unexplained * (rows - 1) / freedom,
            "rmse": np.sqrt(after / freedom),
            "partial_f": partial_f,
            "p_value": fdtrc(1, larger_model_freedom, partial_f),
        }
