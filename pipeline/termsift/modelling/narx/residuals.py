"""Tests of a model's residuals, as a table and as a plot."""

import numpy as np
lazy import pandas as pd
lazy from matplotlib.figure import Figure

from termsift.modelling.narx.model import NarxModel
from termsift_tasks.identification.residual_tests import (
    USUAL_LAGS,
    limit_for,
    residual_correlations,
)
from termsift_tasks.recording import Recording

LEVEL = 0.05


class ResidualTests:
    """Correlations of the one-step errors e, which are zero if nothing is left to model.

    The limits are set for all tests and lags together: a right model fails about once in twenty.

    Attributes:
        correlations: one for each test, with the names `later` and `earlier`, its `lags` and its
            `values`.
    """

    def __init__(
        self, model: NarxModel, recording: Recording, output: int = 0, lags: int = USUAL_LAGS
    ) -> None:
        residuals = model.core.residuals(recording)[output]
        is_known = ~np.isnan(recording.target(output))
        residuals = residuals[is_known]
        recording = recording.with_samples(recording.samples[is_known])
        if residuals @ residuals <= 1e-24 * np.sum(recording.target(output) ** 2):
            residuals = np.zeros_like(residuals)  # rounding errors have patterns of their own
        inputs = {name: s for s, name in enumerate(model.signals) if s >= model.outputs}
        self.correlations = residual_correlations(residuals, recording, inputs, lags)
        self.deviations = limit_for(self.correlations, LEVEL)

    def __repr__(self) -> str:
        return self.table.to_string(float_format="{:.3f}".format)

    @property
    def passed(self) -> bool:
        """Whether every correlation lies within its limit."""
        return bool(self.table["passed"].all())

    @property
    def table(self) -> pd.DataFrame:
        """For each test, the lag that comes nearest to its limit, or passes it furthest."""
        rows = []
        for test in self.correlations:
            limits = self.deviations * test.standard_errors
            worst = int(np.argmax(abs(test.values) / limits))
            value, limit = test.values[worst], limits[worst]
            rows.append((test.title, test.lags[worst], value, limit, abs(value) <= limit))
        columns = ["test", "lag", "correlation", "limit", "passed"]
        return pd.DataFrame(rows, columns=columns).set_index("test")

    def plot(self, figure: Figure | None = None) -> Figure:
        """Draw a panel for each test, on `figure` or on a new one from pyplot."""
        from termsift.presentation.model_plots import plot_correlations

        return plot_correlations(self.correlations, self.deviations, LEVEL, figure)
