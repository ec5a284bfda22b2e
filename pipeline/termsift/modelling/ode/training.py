"""The record of a fit: the training data, the search, and the equations that it found."""

from collections.abc import Mapping, Sequence
from dataclasses import fields
from functools import cached_property
from itertools import combinations
from typing import Any

import numpy as np

from termsift.modelling.batch_of_one import streams_of
from termsift.modelling.frozen_settings import frozen
from termsift.modelling.ode.doubts import Diagnosis
from termsift.modelling.ode.model import OdeModel
from termsift.settings import build, build_method
from termsift.tables.arrays import check_unique
from termsift.tables.messages import listed
from termsift.tables.sample_time import SampleTime
from termsift.tables.signals import Signals
from termsift_tasks.arrays import Floats
from termsift_tasks.candidates.rates import FEWEST_SAMPLES, Rates
from termsift_tasks.errors import TermsiftError
from termsift_tasks.identification.ode.procedure import FlowProcedure
from termsift_tasks.identification.ode.start import grid_of
from termsift_tasks.recording import Layout
from termsift_tasks.search.algorithms import algorithm_named

SIZES = (1e-12, 1e12)  # of a signal's spread and of a step, within which powers stay ordinary


class OdeTraining:
    """One run of the procedure on a user's signals, with all that it found on the way."""

    def __init__(
        self,
        signals: Signals,
        settings: Mapping[str, Any],
        seed: Any,
        kept: Sequence[Sequence[str]] = (),
    ) -> None:
        """Run the procedure with the settings of `ODE`. `kept` names any settled terms."""
        self.signals, self.recording = signals, signals.with_time()
        check_unique(signals.names)
        _check_signals(signals, self.recording)
        given = {key: value for key, value in settings.items() if value is not None}
        family_keys = {field.name for field in fields(Rates)} & given.keys()
        self.family = build(Rates, {key: given.pop(key) for key in family_keys})
        algorithm = algorithm_named(given.pop("algorithm")).algorithm
        layout = Layout.of(signals.names, signals.values, signals.outputs)
        self.catalogue = self.family.catalogue(layout, self.family.row_count(layout.samples))
        method = build_method(algorithm, {"noise": "auto"} | given)
        self.procedure = FlowProcedure(self.catalogue, method, layout)
        if not self.procedure.models_noise:
            raise TermsiftError(
                "These settings leave out the likelihood, which ODE needs. Drop noise, tune and "
                'criterion = "press", or compare such a method in a study.'
            )
        places = [
            np.array(sorted(self.catalogue.places[n] for n in names), np.int64) for names in kept
        ]
        placing, searching = streams_of(frozen(seed))
        try:
            batch = self.family.batch(self.recording[None], layout, placing)
            identified, (self.found,) = self.procedure.follow(
                batch._replace(streams=searching), places
            )
        except FloatingPointError:
            raise TermsiftError(
                "A candidate is too large or too small to fit. Rescale the signals, or lower the "
                "degree."
            ) from None
        estimates = identified.estimates(0)
        self.chosen = [estimate.chosen.tolist() for estimate in estimates]
        self.coefficients = [estimate.coefficients.tolist() for estimate in estimates]
        self.outliers = np.unique(np.concatenate(identified.outliers(0)))
        self.cleaned = self.recording.copy()
        for output, estimate in enumerate(estimates):
            self.cleaned[output] = estimate.task.recording.values[output]

    @cached_property
    def model(self) -> OdeModel:
        terms, variances = self.found.fitter.terms.terms, self.found.path.variances
        low, mean, high = (f(self.cleaned[:-1], axis=1) for f in (np.nanmin, np.nanmean, np.nanmax))
        return OdeModel(
            signals=self.signals.names,
            order=self.family.order,
            factors=tuple(
                tuple(tuple((f.signal, f.function) for f in terms[j]) for j in places)
                for places in self.chosen
            ),
            coefficients=tuple(map(tuple, self.coefficients)),
            covariance=tuple(map(tuple, np.nan_to_num(self.found.covariance).tolist())),
            sensor_sd=tuple(np.sqrt(variances.sensor).tolist()),
            inside_sd=tuple(np.sqrt(variances.inside[-self.signals.outputs :]).tolist()),
            holds_inputs=self.found.holds_inputs,
            has_input_names=self.signals.has_input_names,
            sample_time=self.signals.sample_time or SampleTime(1.0),
            low=tuple(low.tolist()),
            mean=tuple(mean.tolist()),
            high=tuple(high.tolist()),
        )

    @cached_property
    def diagnosis(self) -> Diagnosis:
        return Diagnosis(self.model, self.found, self.cleaned, self.catalogue)

    @cached_property
    def doubts(self) -> list[str]:
        return self.diagnosis.doubts()

    @property
    def notes(self) -> list[str]:
        notes = list(self.signals.notes)
        if self.signals.times is None:
            notes.append("There is no clock, so the unit of time is one sample.")
        if len(self.outliers):
            rows = listed(self.outliers.tolist(), self.signals.label)
            notes.append(f"Outliers were set aside in {rows}.")
        return notes


def _check_signals(signals: Signals, recording: Floats) -> None:
    if not signals.outputs:
        raise TermsiftError("y is None. Give the measured outputs as y, after any inputs.")
    outputs = zip(signals.names[: signals.outputs], recording, strict=False)
    for (name, one), (other, two) in combinations(outputs, 2):
        if np.array_equal(one, two, equal_nan=True):
            raise TermsiftError(f"{other!r} is a copy of {name!r}. Leave it out.")
    for signal, (name, values) in enumerate(zip(signals.names, recording, strict=False)):
        known = values[~np.isnan(values)]
        if len(known) < FEWEST_SAMPLES:
            raise TermsiftError(
                f"{name!r} has {len(known)} values. Give at least {FEWEST_SAMPLES}."
            )
        if signal < signals.outputs and not SIZES[0] < np.ptp(known) < SIZES[1]:
            raise TermsiftError(
                f"{name!r} has a range of {np.ptp(known):g}. Rescale it, or leave it out if it "
                "never changes."
            )
    steps = grid_of(recording, signals.outputs, True).steps
    if not SIZES[0] < steps.max() < SIZES[1]:
        raise TermsiftError(f"The time has steps of {steps.max():g}. Give it in another unit.")
