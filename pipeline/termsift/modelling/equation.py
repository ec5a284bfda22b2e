"""A model with its names and the range of its training data: all that is needed to use it."""

import warnings
from dataclasses import dataclass

import numpy as np

from termsift.modelling.signals import fill_unused
from termsift_tasks.arrays import Floats
from termsift_tasks.dynamics.model import Model
from termsift_tasks.dynamics.recording import Recording
from termsift_tasks.errors import TermsiftError
from termsift_tasks.replication.validation import ran_away
from termsift_tasks.terms import CONSTANT, NOISE


class DivergenceWarning(RuntimeWarning):
    """A model's simulated output ran away."""


@dataclass(frozen=True, eq=False)
class Equation:
    signals: tuple[str, ...]
    has_input_names: bool
    names: list[str]  # of the terms, and then of the lagged-noise terms
    model: Model
    history: int  # the candidates' longest lag
    largest: Floats  # each signal's magnitude in the training data
    unused: tuple[int, ...]  # the signals that were in no candidate

    def __str__(self) -> str:
        parts = [
            f"{'-' if value < 0 else '+'} {abs(value):.6g}{'' if name == CONSTANT else f'*{name}'}"
            for name, value in zip(self.names, self.model.all_coefficients, strict=True)
        ]
        time = "[t]" if self.history or any("[t]" in name for name in self.names) else ""
        right = " ".join([*parts, f"+ {NOISE}{time}"])
        return f"{self.signals[0]}{time} = {'-' if right[0] == '-' else ''}{right[2:]}"

    @property
    def input_names(self) -> tuple[str, ...] | None:
        """By which to take a DataFrame's columns."""
        return self.signals[1:] if self.has_input_names else None

    def recording(self, values: Floats, history: int | None = None) -> Recording:
        if len(values) != len(self.signals):
            raise TermsiftError(
                f"u has {len(values) - 1} inputs, but the model was fitted to "
                f"{', '.join(self.signals[1:]) or 'none'}. Give the same ones."
            )
        values = fill_unused(values, self.unused)
        recording = Recording(values, self.history if history is None else history)
        if not recording.rows:
            raise TermsiftError(
                f"There is nothing to predict: the first {recording.history} samples only supply "
                "lags. Give more, without missing values."
            )
        return recording

    def predict(self, recording: Recording, steps: int | None) -> Floats:
        """By row. NaN where a run has diverged, which is for the caller to say."""
        predicted = self.model.predict(recording, steps)
        if steps == 1:
            return predicted
        with np.errstate(all="ignore"):
            lost = ran_away(predicted[:, None], self._plausible_output(recording))
        lost |= np.isinf(predicted)  # the limit may have overflowed too
        if steps is None and lost.any():
            parts = np.split(lost, recording.first_rows[1:])
            lost = np.concatenate([np.maximum.accumulate(part) for part in parts])
        return np.where(lost, np.nan, predicted)

    def series(self, recording: Recording, steps: int | None) -> Floats:
        """By sample, with the measured output where there are no lags to predict it from."""
        series = recording.values[0].copy()
        series[recording.samples] = predicted = self.predict(recording, steps)
        for sample in recording.samples[np.isnan(predicted)][:1]:
            warnings.warn(
                f"The simulation diverged at sample {sample}, and is NaN where it has. Stay within "
                "the range of the training data, or fit a model of lower degree.",
                DivergenceWarning,
                stacklevel=3,
            )
        return series

    def _plausible_output(self, recording: Recording) -> float:
        """Larger signals than in training may give a larger output without any instability."""
        growth = np.nanmax(abs(recording.values), axis=1) / self.largest
        degree = max(map(len, self.model.terms), default=1)
        driven = growth[1:].max(initial=1, where=self.largest[1:] > 0) ** degree
        return float(self.largest[0] * np.fmax(growth[0], driven))
