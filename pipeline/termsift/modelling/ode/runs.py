"""What differential equations make of a recording."""

from functools import cached_property

import numpy as np
lazy import pandas as pd

from termsift.modelling.ode.given_data import on_its_clock
from termsift.modelling.ode.model import OdeModel
from termsift.modelling.uncertainty import USUAL_LEVEL
from termsift.tables.signals import Signals
from termsift_tasks.arrays import Floats
from termsift_tasks.identification.ode.collocation import HIDDEN
from termsift_tasks.identification.ode.start import grid_of, spikes


class OdeRuns:
    """The smoothed path and the free runs of one recording.

    Each series has the shape (outputs, samples), and is NaN between the runs.
    """

    def __init__(self, model: OdeModel, signals: Signals) -> None:
        self.model, self.signals, self.recording = model, signals, on_its_clock(model, signals)
        cleaned, grid = self.recording.copy(), grid_of(self.recording, model.outputs, True)
        for output, marks in enumerate(spikes(grid)):
            cleaned[output, grid.samples[marks]] = np.nan
        self.path = model.hidden_path(cleaned)
        self.runs = model.runs(self.path, self.recording)
        self.measured = self.recording[: model.outputs]

    @cached_property
    def smoothed(self) -> Floats:
        """The estimate of the true outputs."""
        series, samples = np.full(self.measured.shape, np.nan), self.path.grid.samples
        series[:, samples[samples != HIDDEN]] = self.path.states[: len(series), samples != HIDDEN]
        return series

    @cached_property
    def free_run(self) -> Floats:
        series = np.full(self.measured.shape, np.nan)
        for run in self.runs:
            series[:, run.samples] = self.model.free_run(run)[: len(series)]
        return series

    @cached_property
    def band(self) -> Floats:
        ends = np.full((2, *self.measured.shape), np.nan)
        for run in self.runs:
            ends[..., run.samples] = self.model.band(run, USUAL_LEVEL)
        return ends

    @property
    def has_diverged(self) -> bool:
        return bool((np.isnan(self.free_run) & ~np.isnan(self.smoothed)).any())

    def rmse(self, series: Floats) -> Floats:
        """Each output's RMSE, which is infinite if the series ends early."""
        counts = ~np.isnan(self.measured + self.smoothed)
        squares = np.where(counts, np.square(series - self.measured), 0)
        return np.nan_to_num(np.sqrt(squares.sum(axis=1) / counts.sum(axis=1)), nan=np.inf)

    def table(self) -> pd.DataFrame:
        columns = {"t": self.recording[-1]}
        kinds = ("", " smoothed", " free run", " free run low", " free run high")
        for output, name in enumerate(self.model.signals[: self.model.outputs]):
            series = self.measured, self.smoothed, self.free_run, *self.band
            columns |= {
                name + kind: values[output] for kind, values in zip(kinds, series, strict=True)
            }
        return pd.DataFrame(columns).dropna(subset="t")
