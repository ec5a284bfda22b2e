"""Find differential equations in a user's signals, and say what the data leave open."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import fields
from functools import cached_property
from itertools import combinations
from typing import Any

import numpy as np

from termsift.modelling.batch_of_one import streams_of
from termsift.modelling.frozen_settings import frozen
from termsift.modelling.narx.model import breaks_of
from termsift.modelling.ode.model import OdeModel
from termsift.settings import build, build_method
from termsift.tables.arrays import check_unique, refuse_infinity
from termsift.tables.messages import listed
from termsift.tables.sample_time import SampleTime
from termsift.tables.signals import Signals
from termsift_tasks.arrays import Floats
from termsift_tasks.candidates.rates import FEWEST_SAMPLES, Rates
from termsift_tasks.errors import TermsiftError
from termsift_tasks.flow import runs_of
from termsift_tasks.identification.flow_fitter import squared_rates
from termsift_tasks.identification.flow_procedure import FlowProcedure
from termsift_tasks.identification.flow_start import grid_of
from termsift_tasks.recording import Layout
from termsift_tasks.search.algorithms import algorithm_named

# These are shares of a signal's standard deviation.
# Its change between samples, as with 10 samples in a period, or with 5 where the fit is clear.
COARSE = (0.6, 1.2)
QUIET = 0.1  # the sensor's noise, in a fit that is clear
UNEXPLAINED = 0.03  # the drift that the equations leave while it moves by one
AT_REST = 0.1  # its movement in the last third of a run
MANY = 8  # terms for each equation
SIZES = (1e-12, 1e12)  # of a signal's spread and of a step, within which powers stay ordinary


def timed(signals: Signals) -> Floats:
    """The signals and then their time, which without a clock counts the samples."""
    refuse_infinity(signals.names, signals.values)
    counted = np.where(breaks_of(signals), np.nan, np.arange(signals.values.shape[1]))
    return np.vstack([signals.values, counted if signals.times is None else signals.times])


class OdeTraining:
    """Equations together with their training data. `settings` are those of `ODE`."""

    def __init__(
        self,
        signals: Signals,
        settings: Mapping[str, Any],
        seed: Any,
        kept: Sequence[Sequence[str]] = (),
    ) -> None:
        """`kept` names each equation's terms, if they are settled."""
        self.signals, self.recording = signals, timed(signals)
        check_unique(signals.names)
        _check_signals(signals, self.recording)
        given = {key: value for key, value in settings.items() if value is not None}
        own = {field.name for field in fields(Rates)} & given.keys()
        self.family = build(Rates, {key: given.pop(key) for key in own})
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
        places = [np.array(sorted(self.catalogue.places[n] for n in own), np.int64) for own in kept]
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
        self.chosen = [estimate.chosen.tolist() for estimate in identified.estimates(0)]
        self.coefficients = [own.coefficients.tolist() for own in identified.estimates(0)]
        self.outliers = np.unique(np.concatenate(identified.outliers(0)))
        self.cleaned = self.recording.copy()
        for output, estimate in enumerate(identified.estimates(0)):
            self.cleaned[output] = estimate.task.recording.values[output]

    @cached_property
    def model(self) -> OdeModel:
        terms, variances = self.found.fitter.terms.terms, self.found.path.variances
        low, mean, high = (f(self.cleaned[:-1], axis=1) for f in (np.nanmin, np.nanmean, np.nanmax))
        return OdeModel(
            signals=self.signals.names,
            order=self.family.order,
            factors=tuple(
                tuple(tuple((f.signal, f.function) for f in terms[j]) for j in own)
                for own in self.chosen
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
    def doubts(self) -> list[str]:
        """What keeps the data from deciding."""
        return [*self._too_coarse()] or [*self._unexplained(), *self._at_rest(), *self._close()]

    @property
    def notes(self) -> list[str]:
        notes = list(self.signals.notes)
        if self.signals.times is None:
            notes.append("There is no clock, so the unit of time is one sample.")
        if len(self.outliers):
            rows = listed(self.outliers.tolist(), self.signals.label)
            notes.append(f"Outliers were set aside in {rows}.")
        return notes

    def _too_coarse(self) -> Iterator[str]:
        is_clear = bool(self.sensor_share < QUIET and self._drifts.max() < UNEXPLAINED)
        for name, values in zip(
            self.signals.names, self.cleaned[: self.signals.outputs], strict=False
        ):
            known = values[~np.isnan(values)]
            if (share := np.diff(known).std() / known.std()) > COARSE[is_clear]:
                yield (
                    f"The sampling is too coarse, or the noise too loud, to decide on equations: "
                    f"from one sample to the next, {name} changes by {share:.0%} of its standard "
                    "deviation. Take at least 20 samples in each period."
                )
                return

    @cached_property
    def sensor_share(self) -> float:
        """The largest of any output's standard deviation."""
        spreads = np.nanstd(self.cleaned[: self.signals.outputs], axis=1)
        return float((self.model.sensor_sd / spreads).max())

    @cached_property
    def _drifts(self) -> Floats:
        path, outputs = self.found.path, self.signals.outputs
        spreads = path.states.var(axis=1).clip(1e-300)
        times = np.sqrt(spreads * path.grid.steps.sum() / squared_rates(path.grid, path.states))
        return np.sqrt(path.variances.inside * times / spreads)[-outputs:]

    def _unexplained(self) -> Iterator[str]:
        shares = self._drifts
        if shares.max() > max(UNEXPLAINED, self.sensor_share / 2):
            second = " If only positions were measured, give order=2." * (self.family.order == 1)
            yield (
                f"The equations leave {shares.max():.0%} of the movement of "
                f"{self.signals.names[shares.argmax()]} unexplained, so their terms may only be "
                "stand-ins. A state or an input may not have been measured, a function may be "
                "missing from the candidates, or disturbances may drive the system or drift in a "
                f"sensor.{second}"
            )
        elif (count := len(self.found.path.chosen)) > MANY * self.signals.outputs:
            yield f"So many terms, {count}, may stand in for a missing function or state."

    def _at_rest(self) -> Iterator[str]:
        path = self.found.path
        states = path.states[: self.signals.outputs]
        runs = [states[:, run] for run in runs_of(path.grid.steps)]
        is_still = all(
            (np.ptp(own[:, 2 * own.shape[1] // 3 :], axis=1) <= AT_REST * own.std(axis=1)).all()
            for own in runs
        )
        # A path that crosses its final value again and again has shown more of the equations.
        beyond = [own - own[:, -1:] for own in runs]
        crossings = sum(
            np.count_nonzero(np.diff(np.sign(own[abs(own) > AT_REST * own.std()])))
            for run in beyond
            for own in run
        )
        if is_still and len(runs) + crossings <= 2 * len(states) and not path.grid.inputs.size:
            yield (
                "The path only settles to rest, and other equations could give the same curve. "
                "Add recordings from other starts."
            )

    def _close(self) -> Iterator[str]:
        for other in self.found.close[:1]:
            ours = self.found.path.chosen
            changes = (
                f"{word} {listed([self._name(j) for j in np.setdiff1d(one, two).tolist()], str)}"
                for word, one, two in (("with", other, ours), ("without", ours, other))
                if len(np.setdiff1d(one, two))
            )
            yield f"The data fit almost as well {' and '.join(changes)}."

    def _name(self, candidate: int) -> str:
        output, term = divmod(candidate, len(self.catalogue))
        return f"{self.catalogue.names[term]} in {self.model.left_side(output)}"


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
