"""The record of a fit: the training data, the search, and the model that follows from them."""

import os
import sys
import time
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Any

import numpy as np

from termsift.modelling.batch_of_one import identify_one, streams_of
from termsift.modelling.frozen_settings import frozen
from termsift.modelling.narx.doubts import doubts, outlier_remarks
from termsift.modelling.narx.model import NarxModel, parameters
from termsift.modelling.narx.settings import checked_family, checked_procedure
from termsift.modelling.noise import NoiseModel, loudest, loudness_by_level
from termsift.modelling.remarks import Remark
from termsift.modelling.training_ranges import Ranges
from termsift.tables.arrays import refuse_infinity
from termsift.tables.signals import Signals
from termsift_tasks.arrays import Floats, Ints
from termsift_tasks.candidates.polynomial import Columns
from termsift_tasks.errors import TermsiftError
from termsift_tasks.identification.estimate import Estimate
from termsift_tasks.identification.judging.verdict import held_out_errors
from termsift_tasks.identification.structure.choice import Progress
from termsift_tasks.identification.uncertainty import covariance
from termsift_tasks.models.committee import HeldOut
from termsift_tasks.recording import Layout, Recording
from termsift_tasks.rivals.rival import Rival
from termsift_tasks.threads import using_cores

SELDOM_MEASURED = ' If the output is seldom measured, fit it with noise = "auto".'


QUIET_SECONDS = 5.0


class NarxTraining:
    """One run of the procedure on a user's signals, with all that it found on the way.

    Building `model` takes longer than a small search, so it and the other costly results are worked
    out when they are first asked for. Lists have an entry for each output.
    """

    def __init__(
        self,
        signals: Signals,
        settings: Mapping[str, Any],
        seed: Any,
        sample_weight: Any = None,
        progress: Progress | None = None,
    ) -> None:
        """Run the procedure. `settings` has the keys of a study's [candidates] and [methods]."""
        settings = {key: frozen(value) for key, value in settings.items()}
        self.signals, self.breaks = signals, signals.breaks
        self.layout = Layout.of(signals.names, signals.values, signals.outputs)
        self.family, history, _ = checked_family(self.layout, **settings)
        rows, weights = self._rows_and_weights(settings, sample_weight)
        count = self.layout.samples - history if rows is None else len(rows)
        self.procedure = checked_procedure(self.layout, count, **settings)
        placing, searching = streams_of(frozen(seed))
        batch = self.family.batch(
            signals.values[None], self.layout, placing, None if rows is None else rows[None]
        )._replace(
            streams=searching,
            weights=weights,
            breaks=self.breaks,
            groups=signals.groups,
            has_clock=signals.has_clock,
        )
        with using_cores(_spare_cores()):
            self.identified = identify_one(self.procedure, batch, progress)
        self.estimates = self.identified.estimates(0)
        self.terms = [estimate.names for estimate in self.estimates]

    def _rows_and_weights(
        self, settings: dict[str, Any], sample_weight: Any
    ) -> tuple[Ints | None, Floats | None]:
        """The rows to fit, or None for all, and any weight of each sample."""
        signals, samples = self.signals, self.layout.samples
        _, history, read = checked_family(self.layout, **settings)
        rows, weights, may_hide = None, None, True
        if not np.isfinite(signals.values).all():
            refuse_infinity(signals.names, signals.values)
            # Only a noise model can estimate a missing output, and keep the rows that read it.
            may_hide = checked_procedure(self.layout, samples, **settings).models_noise
            whole = Recording(signals.values, history, breaks=self.breaks)
            rows = whole.rows_to_fit(read, signals.outputs, may_hide)
        if sample_weight is not None:
            weights = signals.sample_weights(sample_weight)
            rows = np.arange(samples - history) if rows is None else rows
            rows = rows[weights[history + rows] > 0]
            weights /= (weights[history + rows] / len(rows)).sum() or 1  # only their ratios count
        count = samples - history if rows is None else len(rows)
        if count < 2:
            gaps = "" if rows is None else " and their missing values"
            raise TermsiftError(
                f"{samples} samples with lags up to {history}{gaps} leave "
                f"{max(count, 0)} rows to fit. Use more samples or shorter lags."
                + ("" if may_hide else SELDOM_MEASURED)
            )
        return rows, weights

    def parameters(self, output: int) -> tuple[list[str], Floats]:
        """The same as the model's, but without the wait for its covariances."""
        return parameters(self.terms[output], self.estimates[output])

    @property
    def is_judged(self) -> bool:
        """Whether the search's winner was examined further, as by its free run."""
        return self.estimates[0].reason != "search"

    @property
    def reached_cap(self) -> bool:
        sizes = ((len(estimate.chosen), estimate.task.rules) for estimate in self.estimates)
        return any(rules.capped and size >= rules.max_size for size, rules in sizes)

    @cached_property
    def model(self) -> NarxModel:
        covariances = list(map(covariance, self.estimates))
        method = self.procedure.method
        if isinstance(method, Rival) and not method.refit:  # they would be those of least squares
            covariances = [np.full_like(matrix, np.nan) for matrix in covariances]
        names, has_input_names = self.signals.names, self.signals.has_input_names
        return NarxModel(
            names,
            has_input_names,
            self.terms,
            self.identified.model(0),
            Ranges.of(self.cleaned),
            covariances,
            isinstance(self.family, Columns),
            self.signals.sample_time,
            [estimate.held_out for estimate in self.estimates],
            list(map(loudness_by_level, self.estimates)),
        )

    @cached_property
    def cleaned(self) -> Floats:
        return without_outliers(self.signals.values, self.estimates)

    @cached_property
    def recording(self) -> Recording:
        """The rows that the model can predict, but for those without a weight."""
        history = max(estimate.task.recording.history for estimate in self.estimates)
        values, core = self.cleaned.copy(), self.model.core
        if core.has_sensor_noise and core.output_lag:
            # These were not fitted, and a glitch among them would pass for a shift in level.
            values[: core.outputs, : max(history - core.output_lag, 0)] = np.nan
        recording = self.model.recording(values, 0, history, self.breaks)
        samples, weights = recording.samples, self.estimates[0].task.weights
        if weights is not None:
            samples = samples[weights[samples] > 0]
        return recording.with_samples(samples, recording.history or history)

    @cached_property
    def noises(self) -> list[NoiseModel]:
        places = self.signals.places
        rows = (
            samples if places is None else np.flatnonzero(np.isin(places, samples))
            for samples in self.identified.outliers(0)
        )
        return [
            NoiseModel.of(
                estimate.sized_noise(),
                loudest(estimate),
                tuple(outliers.tolist()),
                estimate.shared_sd,
            )
            for estimate, outliers in zip(self.estimates, rows, strict=True)
        ]

    @cached_property
    def remarks(self) -> list[Remark]:
        """What a user must know of the data and of the model."""
        outliers = np.unique(np.concatenate(self.identified.outliers(0)))
        remarks = outlier_remarks(self.signals, outliers.tolist())
        if "log" in getattr(self.family, "functions", ()) and self.layout.not_positive:
            names = ", ".join(self.layout.signals[signal] for signal in self.layout.not_positive)
            remarks.append((f"No log was offered of {names}: some values are 0 or less.", None))
        return [*remarks, *doubts(self.model, self.recording)]

    def held_out(self, output: int) -> HeldOut | None:
        """The errors on held-out blocks, if the series has inputs and enough rows."""
        task = self.estimates[output].task
        is_driven = task.can_simulate and bool(task.inputs_read)
        return held_out_errors(self.estimates[output]) if is_driven else None


def without_outliers(values: Floats, estimates: Iterable[Estimate]) -> Floats:
    """A copy of the training data, with a gap for each sample that the fit set aside."""
    cleaned = values.copy()
    for estimate in estimates:
        cleaned[np.isnan(estimate.task.recording.values)] = np.nan
    return cleaned


def _spare_cores() -> int:
    """The cores of this process, or as few as OMP_NUM_THREADS says, which joblib's workers set."""
    cores, limit = os.process_cpu_count() or 1, os.environ.get("OMP_NUM_THREADS", "")
    return min(cores, int(limit)) if limit.isdecimal() else cores


def slow_progress() -> Progress:
    """A callback that prints each step to stderr, once the fit has taken a few seconds."""
    began = time.monotonic()

    def say(step: str) -> None:
        if (seconds := time.monotonic() - began) > QUIET_SECONDS:
            print(f"termsift: {step} ({seconds:.0f} s)", file=sys.stderr)

    return say
