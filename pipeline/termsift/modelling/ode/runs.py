"""What differential equations make of a recording."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
lazy import pandas as pd

from termsift.modelling.narx.bands import USUAL_LEVEL
from termsift.modelling.ode.model import OdeModel
from termsift.modelling.ode.training import OdeTraining, timed
from termsift.tables.signals import Signals
from termsift_tasks.arrays import Floats
from termsift_tasks.errors import TermsiftError
from termsift_tasks.identification.collocation import HIDDEN
from termsift_tasks.identification.flow_start import grid_of, spikes


def on_its_clock(model: OdeModel, signals: Signals) -> Floats:
    """The signals and their time, in the model's unit. Without a clock, its own step applies."""
    inputs, wanted = len(signals.names) - signals.outputs, len(model.signals) - model.outputs
    if inputs != wanted or signals.outputs not in (0, model.outputs):
        raise TermsiftError(
            f"The model has {model.outputs} outputs and {wanted} inputs, and these data have "
            f"{signals.outputs} and {inputs}. Give it {', '.join(model.signals)}."
        )
    recording, step = timed(signals), signals.sample_time
    recording[-1] *= step.in_unit(model.step.unit) / step.step if step else model.step.step
    return recording


class OdeRuns:
    """Each series has the shape (outputs, samples), and is NaN between the runs."""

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
        """By output. It is infinite if the series ends early."""
        counts = ~np.isnan(self.measured + self.smoothed)
        squares = np.where(counts, np.square(series - self.measured), 0)
        return np.nan_to_num(np.sqrt(squares.sum(axis=1) / counts.sum(axis=1)), nan=np.inf)

    def table(self) -> pd.DataFrame:
        columns = {"t": self.recording[-1]}
        kinds = ("", " smoothed", " free run", " free run low", " free run high")
        for output, name in enumerate(self.model.signals[: self.model.outputs]):
            series = self.measured, self.smoothed, self.free_run, *self.band
            columns |= {name + kind: own[output] for kind, own in zip(kinds, series, strict=True)}
        return pd.DataFrame(columns).dropna(subset="t")


def ode_findings(
    model: OdeModel, runs: OdeRuns | None, training: OdeTraining | None
) -> dict[str, Any]:
    """As plain values for JSON."""
    outputs = [
        {
            "output": model.signals[output],
            "rate": model.left_side(output),
            "terms": model.terms[output],
            "coefficients": list(model.coefficients[output]),
            "standard_errors_ignoring_selection": model.standard_errors[output].tolist(),
            "sensor_sd": model.sensor_sd[output],
        }
        for output in range(model.outputs)
    ]
    for output, own in enumerate(outputs if runs else ()):
        assert runs
        errors = runs.rmse(runs.smoothed)[output], runs.rmse(runs.free_run)[output]
        own["sd"] = float(np.nanstd(runs.measured[output]))
        own["smoothed_rmse"], own["free_run_rmse"] = (e if e < np.inf else None for e in errors)
    return {
        "equation": str(model),
        "verdict": list(_verdict(training)) if training else [],
        "notes": training.notes if training else [],
        "time_unit": model.step.unit,
        "holds_inputs": model.holds_inputs if len(model.signals) > model.outputs else None,
        "outputs": outputs,
    }


def _verdict(training: OdeTraining) -> Iterator[str]:
    count = len(training.found.path.chosen)
    offered = int(training.procedure.rules.offered.sum()) * training.model.outputs
    percent = float(f"{100 * training.sensor_share:.2g}")
    yield (
        f"{count} of {offered:,} candidate terms were chosen. The sensors' noise is up to "
        f"{percent:g}% of their signals' standard deviation."
    )
    yield from training.doubts or ["The equations explain the path, and no other terms came close."]
