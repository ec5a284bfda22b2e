"""What a model predicts of some data, for pictures and tables."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
lazy import pandas as pd

from termsift.modelling.narx.bands import band, has_bands
from termsift.modelling.narx.given_data import at_its_rate
from termsift.modelling.narx.model import NarxModel
from termsift.modelling.uncertainty import USUAL_LEVEL
from termsift.tables.arrays import refuse_infinity
from termsift.tables.signals import Signals, as_signals
from termsift_tasks.arrays import Floats, Ints
from termsift_tasks.errors import TermsiftError
from termsift_tasks.recording import Recording


class Prediction(NamedTuple):
    """A prediction and its band, each as (outputs, samples) with NaN where there is none."""

    centre: Floats
    low: Floats
    high: Floats


@dataclass(frozen=True, eq=False)
class Predictions:
    """A model's predictions of one recording, each worked out when it is first needed."""

    model: NarxModel
    signals: Signals
    recording: Recording
    held_out_from: int | None = None  # the first sample that the model was not fitted to
    is_measured: bool = True  # or else the recording's outputs only start the run
    steps: int = 1  # a further horizon for the table

    @property
    def measured(self) -> Floats:
        outputs = self.recording.values[: self.model.outputs]
        return outputs if self.is_measured else np.full_like(outputs, np.nan)

    @property
    def runs_freely(self) -> bool:
        """Whether its free run is what to look at. Without an input, that only dies away."""
        has_input = len(self.model.signals) > self.model.outputs
        return not self.is_measured or (has_input and self.recording.history > 0)

    @property
    def first_held_out(self) -> int | None:
        first = self.held_out_from
        return first if first is not None and first < self.measured.shape[1] else None

    @property
    def times(self) -> tuple[np.ndarray, str]:
        """The time axis and its label: the clock if it rises throughout, or else the samples."""
        signals, count = self.signals, self.measured.shape[1]
        stamps = signals.row_names[0].stamps if signals.starts is None else None
        places = np.arange(count) if signals.places is None else signals.places
        if stamps is not None and len(stamps) == len(places) and places.max() < count:
            index = pd.Index(stamps)
            index = index.to_timestamp() if isinstance(index, pd.PeriodIndex) else index
            index = index.tz_localize(None) if isinstance(index, pd.DatetimeIndex) else index
            label = str(index.name or "time")
            if isinstance(index, pd.TimedeltaIndex):
                index, label = index.total_seconds(), f"{label} (s)"
            if index.dtype.kind in "Mif":
                clock = (
                    pd.Series(index, places)
                    .groupby(level=0)
                    .first()
                    .reindex(range(count))
                    .ffill()
                    .bfill()
                )
                if clock.is_monotonic_increasing:
                    return clock.to_numpy(), label
        return np.arange(count), "sample"

    @cached_property
    def diverged(self) -> Ints:
        """The samples at which the run that is shown has diverged."""
        return self.recording.samples[np.isnan(self._shown[0])]

    @cached_property
    def _shown(self) -> Floats:
        return self.model.predict(self.recording, None if self.runs_freely else 1)

    @cached_property
    def one_step(self) -> Prediction:
        return self._prediction(1)

    @cached_property
    def free_run(self) -> Prediction:
        return self._prediction(None)

    def remarks(self) -> Iterator[str]:
        """Say where the free run diverges, or else where it leaves the training range."""
        values, samples = self.recording.values.copy(), self.recording.samples
        values[: self.model.outputs, samples] = self._shown
        if len(lost := self.diverged):
            yield f"The free run diverged in {self.signals.label(int(lost[0]))}."
        elif remark := self.model.extrapolation(self.signals, values):
            yield remark

    def table(self) -> pd.DataFrame:
        """A row for each of the rows of one file, under its number there."""
        by_row, (numbers, stamps) = self.signals.by_row, self.signals.row_names[0]
        samples = by_row(np.arange(self.measured.shape[1], dtype=float))
        columns: list[tuple[str, Any]] = [
            ("row", np.arange(len(samples)) if numbers is None else numbers)
        ]
        columns += [] if stamps is None else [("time", list(map(str, stamps)))]
        if self.first_held_out is not None:
            columns.append(("held_out", np.asarray(samples) >= self.first_held_out))
        kinds = {}
        if self.is_measured:
            kinds["one_step" if self.recording.history else "predicted"] = self.one_step
        if self.steps > 1:
            kinds[f"{self.steps}_steps"] = self._prediction(self.steps)
        if self.recording.history or not self.is_measured:
            kinds["free_run"] = self.free_run
        for output, name in enumerate(self.model.signals[: self.model.outputs]):
            columns += [(name, by_row(self.measured[output]))] if self.is_measured else []
            for kind, prediction in kinds.items():
                for end, values in zip(("", "_low", "_high"), prediction, strict=True):
                    columns.append((f"{name}_{kind}{end}", by_row(values[output])))
        table: dict[str, Any] = {}
        for name, values in reversed(columns):  # so that an output called `row` keeps its name
            while name in table:
                name += "_"
            table[name] = np.asarray(values)
        return pd.DataFrame(dict(reversed(table.items())))

    def _prediction(self, steps: int | None) -> Prediction:
        centre = np.full_like(self.measured, np.nan)
        ends = (centre.copy(), centre.copy())
        if has_bands(self.model):
            ends = band(self.model, self.recording, steps, USUAL_LEVEL)
        centre[:, self.recording.samples] = self.model.predict(self.recording, steps)
        return Prediction(centre, *ends)


def run_from_means(model: NarxModel, u: Any, start: int) -> tuple[Signals, Floats]:
    """The free run on inputs alone, as if every signal had been at its training mean before."""
    if u is None:
        raise TermsiftError("u and y are both None. Give y, from which the model predicts.")
    given = at_its_rate(model, as_signals(u, None, model.input_names))
    refuse_infinity(given.names, given.values)
    lag, means = model.core.longest_lag, model.ranges.mean[:, None]
    values = np.vstack([means[: model.outputs].repeat(given.values.shape[1], 1), given.values])
    if len(values) == len(means):  # or else `recording` refuses them
        values = np.hstack([means.repeat(lag, 1), values])
    recording = model.recording(values, start - lag)
    values[: model.outputs, recording.samples] = model.predict(recording, None)
    return given, values[: model.outputs, lag:]
