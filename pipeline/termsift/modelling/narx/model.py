"""A NARX model as a value: all that is needed to predict from it, print it and save it."""

import math
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from termsift.modelling.remarks import DivergenceWarning, ExtrapolationWarning
from termsift.modelling.saved_form import sum_text
from termsift.modelling.training_ranges import Ranges
from termsift.tables.sample_time import SampleTime
from termsift.tables.signals import Signals
from termsift_tasks.algebra.problems import stored_columns
from termsift_tasks.arrays import Flags, Floats
from termsift_tasks.errors import TermsiftError
from termsift_tasks.identification.estimate import Estimate
from termsift_tasks.models.committee import Committee, HeldOut
from termsift_tasks.models.model import Equation, Model
from termsift_tasks.recording import Recording
from termsift_tasks.simulation import ran_away
from termsift_tasks.term_set import TermSet
from termsift_tasks.terms import NOISE, term_name

FEWEST_DIGITS, ALL_DIGITS = 6, 17
ROUNDING = 1e-5  # of the output's range: what the printed equation may change in a free run


@dataclass(frozen=True, eq=False)
class NarxModel:
    """The core's equations, with their names and the little that is kept of the training data.

    Lists have an entry for each output, and results have the shape (outputs, ...).
    """

    signals: tuple[str, ...]
    has_input_names: bool
    terms: list[list[str]]
    core: Model  # or a Committee, which is a kind of Model
    ranges: Ranges
    covariances: list[Floats]  # of `parameters`
    is_table: bool = False  # its candidates were plain columns
    sample_time: SampleTime | None = None
    held_out: Sequence[HeldOut | None] = ()
    loudness: Sequence[Floats] = ()  # (2, any): levels, and the factor on the noise's sd at each

    def __str__(self) -> str:
        """The equations, with centres written out and enough digits to give the same run."""
        return "\n".join(
            filter(None, [self.caption, *map(self.equation_text, range(self.outputs))])
        )

    @property
    def is_committee(self) -> bool:
        return isinstance(self.core, Committee)

    @property
    def caption(self) -> str:
        """What must stand above the equations, so that nobody takes one member for the model."""
        if not isinstance(self.core, Committee):
            return ""
        return f"The leading member of a committee of {self.core.size}, not the whole model:"

    def members(self) -> list[NarxModel]:
        """Each member as a model. Only the leading one's standard errors are known."""
        if not isinstance(self.core, Committee):
            return [self]
        members: list[NarxModel] = []
        for core in self.core.members():
            terms = [
                [term_name(t, self.signals) for t in equation.terms] for equation in core.equations
            ]
            unknown = [np.full((len(names),) * 2, np.nan) for names in terms]
            covariances = unknown if members else self.covariances
            members.append(
                replace(self, terms=terms, core=core, covariances=covariances, held_out=())
            )
        return members

    @property
    def is_series(self) -> bool:
        """Whether its terms are written with a time."""
        return not self.is_table or any("[t]" in n for names in self.terms for n in names)

    @property
    def outputs(self) -> int:
        return self.core.outputs

    @property
    def input_names(self) -> tuple[str, ...] | None:
        """The names by which to take a DataFrame's columns, if the inputs had any."""
        return self.signals[self.outputs :] if self.has_input_names else None

    @cached_property
    def inputs_read(self) -> list[int]:
        return sorted({f.signal for f in self.core.factors if f.signal >= self.outputs})

    @property
    def has_dynamics(self) -> bool:
        """Whether it responds to some input over time."""
        return bool(self.core.longest_lag and self.inputs_read)

    @property
    def step(self) -> float:
        """The sample time, which is 1 without a clock."""
        return self.sample_time.step if self.sample_time else 1.0

    @cached_property
    def complex_poles(self) -> np.ndarray:
        """The poles of its linearization about the means of the training data."""
        return self.core.complex_poles(self.ranges.mean, self.ranges.scales)

    @property
    def poles(self) -> Floats:
        """The magnitudes of those poles."""
        return np.abs(self.complex_poles)

    def parameters(self, output: int) -> tuple[list[str], Floats]:
        return parameters(self.terms[output], self.core.equations[output])

    def standard_errors(self, output: int) -> Floats:
        return np.sqrt(np.diag(self.covariances[output]))

    def check_inputs(self, count: int) -> None:
        if count != len(self.signals) - self.outputs:
            raise TermsiftError(
                f"u has {count} inputs, but the model was fitted to "
                f"{', '.join(self.signals[self.outputs :]) or 'none'}. Give the same ones."
            )

    def recording(
        self, values: Floats, start: int = 0, history: int = 0, breaks: Flags | None = None
    ) -> Recording:
        """The values as a recording, with a row for each predictable sample from `history` on."""
        self.check_inputs(len(values) - self.outputs)
        recording = self.core.recording(values, start, breaks)
        if history > recording.history:
            recording = recording.with_samples(recording.samples[recording.samples >= history])
        if not recording.rows:
            raise TermsiftError(
                f"There is nothing to predict: the first {recording.history} samples only supply "
                "lags. Give more, without missing values."
            )
        return recording

    def predict(self, recording: Recording, steps: int | None) -> Floats:
        """Predict each row `steps` ahead, or with None in free run.

        A run is NaN where it has diverged, which is for the caller to tell the user.
        """
        with np.errstate(all="ignore"):
            predicted = self.core.predict(recording, steps)
            lost = ran_away(predicted[..., None], self._plausible_outputs(recording)[:, None])
        if steps == 1:
            return predicted
        lost = np.logical_or.reduce(lost | np.isinf(predicted))  # the limit may have overflowed too
        if steps is None and lost.any():
            parts = np.split(lost, recording.first_rows[1:])
            lost = np.concatenate([np.maximum.accumulate(part) for part in parts])
        return np.where(lost, np.nan, predicted)

    def series(self, signals: Signals, recording: Recording, steps: int | None) -> Floats:
        """Predict each sample, and warn of divergence or extrapolation.

        A sample without the lags to predict it from keeps its measured output.
        """
        values = recording.values.copy()
        values[: self.outputs, recording.samples] = predicted = self.predict(recording, steps)
        lost = recording.samples[np.isnan(predicted[0])]
        if len(lost):
            warnings.warn(
                f"The simulation diverged at sample {lost[0]}, and is NaN where it has. Stay "
                "within the range of the training data, or fit a model of lower degree.",
                DivergenceWarning,
                stacklevel=3,
            )
        elif remark := self.extrapolation(signals, values):
            warnings.warn(remark, ExtrapolationWarning, stacklevel=3)
        return values[: self.outputs]

    def extrapolation(self, signals: Signals, values: Floats) -> str:
        """Say where a signal of the model first leaves its training range, if any does."""
        (low, _, high, _), is_beyond = self.ranges, self.ranges.is_beyond(values)
        for signal in self.signals_used():
            is_out = is_beyond[signal]
            for sample in np.flatnonzero(is_out)[:1].tolist():
                name, place, count = self.signals[signal], signals.label(sample), int(is_out.sum())
                return (
                    f"{name} is {values[signal, sample]:.4g} in {place}, and "
                    f"leaves its training range of {low[signal]:.4g} to {high[signal]:.4g} in "
                    f"{count:,} sample{'s' * (count > 1)}. "
                    "The data do not vouch for the model there."
                )
        return ""

    def rmse(self, recording: Recording, predicted: Floats) -> Floats:
        """The RMSE of predictions by row, where there are measurements. Divergence gives inf."""
        targets = recording.target(slice(self.outputs))
        squares = np.where(np.isnan(predicted), np.inf, (predicted - targets) ** 2)
        return np.sqrt(np.mean(squares, axis=1, where=~np.isnan(targets)))

    @np.errstate(all="ignore")
    def r_squared(self, recording: Recording, predicted: Floats, weights: Floats) -> float:
        """The outputs' mean R², for predictions and weights by row. It is -inf after divergence."""
        scores = []
        for measured, series in zip(recording.target(slice(self.outputs)), predicted, strict=True):
            is_known = ~np.isnan(measured)
            target, weight = measured[is_known], weights[is_known]
            error = weight @ (series[is_known] - target) ** 2
            spread = weight @ (target - weight @ target / (weight.sum() or 1)) ** 2
            score = 1 - error / spread if spread else error == 0
            scores.append(-np.inf if np.isnan(error) else score)
        return float(np.mean(scores))

    def signals_used(self) -> list[int]:
        """The signals that matter to a run. The inputs come first, since they are the cause."""
        return [*self.inputs_read, *range(self.outputs)]

    def _plausible_outputs(self, recording: Recording) -> Floats:
        """The size that each output may reach on these data, by which divergence is judged.

        Larger signals than in training may give a larger output without any instability.
        """
        outputs, largest = self.outputs, self.ranges.largest
        growth = np.fmax.reduce(abs(recording.values), axis=1) / largest
        degree = max(
            (len(term) for equation in self.core.equations for term in equation.terms), default=1
        )
        driven = growth[outputs:].max(initial=1, where=np.isfinite(growth[outputs:])) ** degree
        return largest[:outputs] * np.fmax(growth[:outputs], driven)

    def equation_text(self, output: int) -> str:
        equation = self.core.equations[output]
        names = [term_name(term, self.signals) for term in equation.terms]
        right = sum_text(*parameters(names, equation), self.digits(output), f"{NOISE}[t]")
        text = f"{self.signals[output]}[t] = {right}"
        return text if self.is_series else text.replace("[t]", "")

    def digits(self, output: int) -> int:
        """The digits that the printed coefficients need in order to give the same free run.

        Large terms that cancel, and poles near 1, magnify the rounding of a coefficient.
        """
        equation, lag = self.core.equations[output], self.core.longest_lag
        low, _, high, samples = self.ranges
        if not equation.terms or math.isnan(
            equation.noise.sd
        ):  # the first saved format has no ranges
            return ALL_DIGITS
        corner = np.where(-low > high, low, high)[None, :, None].repeat(lag + 1, axis=2)
        problems = TermSet(equation.terms, lag).problems(corner, start=samples)
        sizes = abs(stored_columns(problems, 0, np.arange(len(equation.terms)))[:, 0])
        allowed = ROUNDING * (high - low)[output] / self._peak_gain()
        for digits in range(FEWEST_DIGITS, ALL_DIGITS):
            rounded = np.array([float(f"{value:.{digits}g}") for value in equation.coefficients])
            if np.nansum(abs(rounded - equation.coefficients) * sizes) <= allowed:
                return digits
        return ALL_DIGITS

    def _peak_gain(self) -> float:
        """The largest gain at the poles' frequencies. An unstable pole counts as nearly 1."""
        poles = self.complex_poles
        directions = np.exp(1j * np.angle(poles))
        distances = abs(directions[:, None] - directions * np.minimum(abs(poles), 1 - 1e-9))
        return 1 / max(float(distances.prod(axis=1).min()), 1e-100)


def parameters(terms: Sequence[str], equation: Equation | Estimate) -> tuple[list[str], Floats]:
    """The names and coefficients of the terms, and then of those that `noise_lags` asked for."""
    lagged = equation.noise.moving_average
    names = [*terms, *(f"{NOISE}[t-{1 + k}]" for k in range(len(lagged)))]
    coefficients = np.concatenate([equation.coefficients, lagged])
    coefficients.flags.writeable = False  # a change to this copy would not reach the model
    return names, coefficients
