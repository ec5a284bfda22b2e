"""Tests of a model's residuals, as a table and as a plot."""

import math
from statistics import NormalDist
from typing import TYPE_CHECKING

import numpy as np

from termsift.modelling.equation import Equation
from termsift_tasks.dynamics.correlations import Correlation, residual_correlations
from termsift_tasks.dynamics.recording import Recording

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

LEVEL = 0.05
USUAL_LAGS = 20


class ResidualTests:
    """Correlations of the one-step errors e, which are zero if nothing is left to model.

    The limits are set for all tests and lags together: a right model fails about once in twenty.

    Attributes:
        correlations: each has the names `later` and `earlier`, its `lags` and its `values`.
    """

    def __init__(self, equation: Equation, recording: Recording, lags: int = USUAL_LAGS) -> None:
        residuals = equation.model.residuals(recording)
        if residuals @ residuals <= 1e-24 * (recording.target @ recording.target):
            residuals = np.zeros_like(residuals)  # rounding errors have patterns of their own
        longest = max(min(lags, recording.rows // 4), 1)
        self.correlations = residual_correlations(
            residuals, recording, equation.signals[1:], longest
        )
        count = sum(len(test.lags) for test in self.correlations)
        self._deviations = NormalDist().inv_cdf(1 - LEVEL / 2 / count)

    def __repr__(self) -> str:
        return self.table.to_string(float_format="{:.3f}".format)

    @property
    def passed(self) -> bool:
        return bool(self.table["passed"].all())

    @property
    def table(self) -> "pd.DataFrame":
        """For each test, the lag that comes nearest to its limit, or passes it furthest."""
        import pandas as pd

        rows = []
        for test in self.correlations:
            limits = self._deviations * test.standard_errors
            worst = int(np.argmax(abs(test.values) / limits))
            value, limit = test.values[worst], limits[worst]
            rows.append((_title(test), test.lags[worst], value, limit, abs(value) <= limit))
        columns = ["test", "lag", "correlation", "limit", "passed"]
        return pd.DataFrame(rows, columns=columns).set_index("test")

    def plot(self, figure: "Figure | None" = None) -> "Figure":
        """One panel a test, on `figure` or on a new one from pyplot."""
        from matplotlib.ticker import MaxNLocator

        if figure is None:
            from matplotlib import pyplot

            figure = pyplot.figure()
        columns = min(len(self.correlations), 3 if len(self.correlations) <= 9 else 4)
        rows = math.ceil(len(self.correlations) / columns)
        figure.set_size_inches(max(3.4 * columns, 5), 0.5 + 2.4 * rows)
        figure.set_layout_engine("constrained")
        for place, test in enumerate(self.correlations, 1):
            axes = figure.add_subplot(rows, columns, place)
            limits = self._deviations * test.standard_errors
            axes.fill_between(test.lags, -limits, limits, color="0.9")
            colours = np.where(abs(test.values) > limits, "tab:red", "tab:blue").tolist()
            axes.bar(test.lags, test.values, width=0.5, color=colours)
            axes.set_title(_title(test), fontsize="medium", parse_math=False)
            axes.set(xlabel="lag", ylabel="correlation")
            axes.xaxis.set_major_locator(MaxNLocator(integer=True, steps=[1, 2, 5, 10]))
        figure.suptitle(f"Residuals e. Grey: the {1 - LEVEL:.0%} band for all panels together")
        return figure


def _title(test: Correlation) -> str:
    return f"{test.later} with past {test.earlier}"
