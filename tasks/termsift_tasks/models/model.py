"""A fitted model, and what it predicts."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from termsift_tasks.algebra.problems import predictions
from termsift_tasks.arrays import Flags, Floats, Ints
from termsift_tasks.models.forecasting import (
    Colours,
    Forecast,
    Forecaster,
    forecast,
    new_forecaster,
)
from termsift_tasks.models.kalman import DEEPEST, Equations, Measurements, new_filter
from termsift_tasks.recording import Recording
from termsift_tasks.simulation import free_run, linear_filter, simulate
from termsift_tasks.term_set import TermSet, equation_terms
from termsift_tasks.terms import TIME, Factor, Term

NOISE_MODELS = ("white", "coloured", "sensor", "coloured_sensor", "both", "coloured_both")
NOISE_FREE = 1e-12  # as a share of the output's variance, which is the least that a filter assumes
NUDGE = 1e-5  # of a signal's range, to take a slope


class Noise(NamedTuple):
    """The disturbance v[t] = a1 v[t-1] + a2 v[t-2] + ... + c1 e[t-1] + c2 e[t-2] + ... + e[t].

    e is white. A share of the variance is added by the sensor, and the rest enters the recursion.
    """

    moving_average: Floats = np.empty(0)  # c
    autoregression: Floats = np.empty(0)  # a
    sensor_share: float = 0.0
    sd: float = np.nan  # of v
    white_sd: float = np.nan  # of e
    # From the last few measurements to the true outputs, if those move less than the noise.
    start_map: Floats = np.empty((0, 0))

    @property
    def order(self) -> int:
        return max(len(self.moving_average), len(self.autoregression))

    @property
    def name(self) -> str:
        place = 0 if self.sensor_share == 0 else 1 if self.sensor_share == 1 else 2
        return NOISE_MODELS[2 * place + bool(self.order)]

    @property
    def polynomials(self) -> tuple[Floats, Floats]:
        """The numerator and the denominator of the filter from e to v."""
        return np.append(1, self.moving_average), np.append(1, -self.autoregression)

    def whiten(self, disturbance: Floats, recording: Recording) -> Floats:
        """e from v, by row. Each stretch starts from rest."""
        if not self.order:
            return disturbance
        inverse, stretches = self.polynomials[::-1], np.split(disturbance, recording.first_rows[1:])
        return np.hstack([linear_filter(*inverse, v[None])[0] for v in stretches])

    def smoothed(self, measured: Floats) -> Floats:
        """The true outputs that the start map gives for the last of these, along the last axis."""
        first = measured.shape[-1] - len(self.start_map)
        true = np.einsum("ij,...j->...i", self.start_map, measured[..., first:])
        return np.concatenate([measured[..., :first], true], axis=-1)

    def smoothing(self, states: Floats) -> Noise:
        """Add the start map for true outputs such as these, given as (lags, rows)."""
        return self._replace(start_map=start_map_for(states, self.sensor_share * self.white_sd**2))


def start_map_for(windows: Floats, sensor: float, included: float = 0.0) -> Floats:
    """Work out a start map from outputs as (lags, rows), which include a given variance.

    Their level stays as measured. So does every change that is larger than the sensor's noise, and
    the others shrink as in Wiener's filter. It is empty if none does.
    """
    lags = len(windows)
    if lags < 2 or not sensor > 0:
        return np.empty((0, 0))
    changes = windows - windows.mean(axis=0)
    level = 2 * (sensor + included) / lags  # a variance that keeps it from shrinking
    moments = np.einsum("it,jt->ij", changes, changes) / changes.shape[1] + level
    variances, directions = np.linalg.eigh(moments)
    true = np.maximum(variances - included, 0)
    shrunk = np.where(true < sensor, sensor / (sensor + true), 0)
    start_map = np.eye(lags) - np.einsum("ik,k,jk->ij", directions, shrunk, directions)
    return start_map if shrunk.any() else np.empty((0, 0))


class Equation(NamedTuple):
    """One output as the sum of its terms and of a disturbance."""

    terms: tuple[Term, ...]
    coefficients: Floats
    noise: Noise = Noise()
    mean: float = 0.0  # this and the next are the output's in training
    variance: float = 1.0


class Model:
    """An equation for each output. Results have shape (outputs, rows)."""

    def __init__(self, equations: Sequence[Equation], estimates_starts: bool = True) -> None:
        """Without `estimates_starts`, a free run sets out from the last measurements alone."""
        self.estimates_starts = estimates_starts
        self.equations, self.outputs = tuple(equations), len(equations)
        self.read([term for equation in equations for term in equation.terms])
        self.has_sensor_noise = any(equation.noise.sensor_share for equation in equations)

    @staticmethod
    def of_one(equation: Equation, output: int, outputs: int) -> Model:
        """Make a model of one equation that reads no other output. The others get no terms."""
        return Model(
            [equation if i == output else Equation((), np.empty(0)) for i in range(outputs)]
        )

    def moved(self, output: int, change: Floats) -> Model:
        """Return the model with a change in the coefficients of one equation."""
        equations, old = list(self.equations), self.equations[output]
        equations[output] = old._replace(coefficients=old.coefficients + change)
        return Model(equations, self.estimates_starts)

    def read(self, terms: Sequence[Term]) -> None:
        """Note which lagged signals it needs."""
        self.factors = {factor for term in terms for factor in term}
        self.longest_lag = max((factor.lag for factor in self.factors), default=0)
        self.output_lag = max((f.lag for f in self.factors if self._is_output(f)), default=0)

    def recording(self, values: Floats, start: int = 0, breaks: Flags | None = None) -> Recording:
        """Give a row to every sample that it can predict. Missing outputs do not end a run."""
        history, is_gap = self.longest_lag, np.isnan(values)
        whole = Recording(values, history, None, start, breaks)
        if not is_gap.any():
            return whole
        lacking = is_gap.copy()
        lacking[: self.outputs] = whole.breaks
        rows = np.ones(whole.rows, np.bool_)
        for signal, lag in {factor[:2] for factor in self.factors if factor.signal != TIME}:
            rows &= ~lacking[signal, history - lag :][: len(rows)]
        if self.output_lag:
            # A run needs all its lags from one recording, and a measurement to start from.
            rows &= np.isin(np.arange(len(rows)), whole.unbroken_rows([]))
            can_start = ~np.logical_or.reduce(is_gap[: self.outputs, history - self.output_lag :])
            places = np.arange(len(rows))
            latest_start = np.maximum.accumulate(np.where(rows & can_start[places], places, -1))
            rows &= latest_start > np.maximum.accumulate(np.where(rows, -1, places))
        return Recording(values, history, np.flatnonzero(rows), start, whole.breaks)

    def predict(self, recording: Recording, steps: int | None) -> Floats:
        """Predict from outputs measured at least `steps` earlier. None asks for a free run."""
        if steps is None:
            return self.free_run(recording)
        is_plain = (
            not any(equation.noise.order for equation in self.equations)
            and not self.has_sensor_noise
        )
        if steps == 1 and is_plain and not np.isnan(recording.values[: self.outputs]).any():
            problems = recording.problems(self.term_set(recording.history))
            return np.vstack([predictions(problems, row[None]) for row in self.coefficients])
        return self.forecast(recording, steps).predicted[:, recording.samples]

    def residuals(self, recording: Recording) -> Floats:
        """The one-step errors, which are zero where an output is missing."""
        errors = recording.target(slice(self.outputs)) - self.predict(recording, 1)
        return np.where(np.isnan(recording.target(slice(self.outputs))), 0, errors)

    def forecast(
        self, recording: Recording, steps: int = 1, with_variance: bool = False
    ) -> Forecast:
        """All that the filter gives, by sample."""
        forecaster = self.forecaster(recording)
        forecast(forecaster, min(steps, recording.values.shape[1] + 1), with_variance)
        return forecaster.result

    def forecaster(self, recording: Recording) -> Forecaster:
        """The filter, before it has seen any sample."""
        outputs, noises = self.outputs, [equation.noise for equation in self.equations]
        terms = self.term_set(recording.history).from_time(recording.start)
        owners, chosen = np.nonzero(self.coefficients)
        means, variances = np.array([equation[3:] for equation in self.equations], float).T.copy()
        sds = np.array([(noise.sd, noise.white_sd, noise.sensor_share) for noise in noises]).T
        has_colour = np.array([noise.order > 0 for noise in noises])
        totals = np.where(has_colour, sds[0], sds[1]) ** 2
        totals = np.fmax(totals, NOISE_FREE * variances + 1e-200)
        equations = Equations(
            terms,
            chosen,
            owners,
            self.coefficients[owners, chosen],
            totals * (1 - sds[2]),
            totals * sds[2],
        )
        values = np.require(recording.values, requirements=["C", "W"])
        runs = np.array(
            [(part.start + recording.history, part.stop) for part in recording.stretches]
        )
        loudness = np.ones((outputs, values.shape[1]))
        measured = Measurements(values, 0, recording.history, runs, loudness, means, variances)
        white_shares = np.nan_to_num(sds[1] ** 2 / totals, nan=1.0).clip(NOISE_FREE)
        depth, (autoregression, moving_average) = (
            min(max(self.output_lag, 1), DEEPEST),
            self._colours(),
        )
        colours = Colours(
            autoregression,
            moving_average,
            white_shares,
            self._start_maps(min(self.output_lag, depth)),
        )
        return new_forecaster(new_filter(measured, equations, depth, outputs), colours)

    def free_run(self, recording: Recording) -> Floats:
        """Each stretch starts from the state that the measurements before it give."""
        history, outputs = recording.history, self.outputs
        terms, coefficients = self.term_set(history), self.coefficients.reshape(1, -1)
        runs = []
        for part in recording.stretches:
            run = recording.values[None, :, part].copy()
            run[0, :outputs, :history], levels = self.start_of(recording, part)
            simulate(
                run, terms, coefficients, history, range(outputs), recording.start + part.start
            )
            runs.append(run[0, :outputs, history:] + levels[:, None])
        return np.hstack(runs)

    def start_of(self, recording: Recording, part: slice) -> tuple[Floats, Floats]:
        """The true outputs that supply a stretch's first lags, and the level of each.

        They are filtered from all the measurements that lead up to the stretch without a break.
        """
        outputs, first = self.outputs, part.start + recording.history
        lags = slice(part.start, first)
        starts = recording.values[:outputs, lags]
        if not (self.output_lag and (self.has_sensor_noise or np.isnan(starts).any())):
            return starts, np.zeros(outputs)
        if part.start and part == recording.stretches[0]:
            before = self.recording(
                recording.values[:, :first], recording.start, recording.breaks[:first]
            )
            if before.rows and before.samples[-1] == first - 1 and self.estimates_starts:
                found = self.forecast(before)
                return found.states[:, lags], found.levels[:, -1]
        pairs = zip(self.equations, recording.held[:outputs, lags], strict=True)
        return np.array([equation.noise.smoothed(start) for equation, start in pairs]), np.zeros(
            outputs
        )

    @property
    def is_curved(self) -> bool:
        """Whether it is nonlinear in the outputs."""
        terms = (term for equation in self.equations for term in equation.terms)
        powers = (sum(1 + bool(f.function) for f in term if self._is_output(f)) for term in terms)
        return any(power > 1 for power in powers)

    def _colours(self) -> Floats:
        noises = [equation.noise for equation in self.equations]
        padded = np.zeros((2, self.outputs, max(noise.order for noise in noises)))
        for output, noise in enumerate(noises):
            padded[0, output, : len(noise.autoregression)] = noise.autoregression
            padded[1, output, : len(noise.moving_average)] = noise.moving_average
        return padded

    def _start_maps(self, depth: int) -> Floats:
        maps = np.tile(np.eye(depth), (self.outputs, 1, 1))
        for start_map, (_, _, noise, *_) in zip(maps, self.equations, strict=True):
            if 0 < (lags := len(noise.start_map)) <= depth:
                start_map[-lags:, -lags:] = noise.start_map
        return maps

    def _is_output(self, factor: Factor) -> bool:
        return 0 <= factor.signal < self.outputs

    def complex_poles(self, point: Floats, scales: Floats) -> np.ndarray:
        """Return the poles of the dynamics, linearized where each signal rests at `point`."""
        outputs, lags = self.outputs, self.longest_lag
        if not self.output_lag:
            return np.zeros(1)
        size, signals = outputs * self.output_lag, np.arange(outputs)
        window = np.tile(point[:, None], (1, 1, lags + 1))
        slopes = self.slopes(window, scales, signals)[0, :, :, 1 : self.output_lag + 1]
        companion = np.eye(size, k=-outputs)
        companion[:outputs] = slopes.transpose(0, 2, 1).reshape(outputs, size)
        return np.linalg.eigvals(np.nan_to_num(companion))

    def next_outputs(self, windows: Floats, time: int = 0) -> Floats:
        """Return what the equations give for each window's last sample, as (cases, outputs).

        `windows` is (cases, signals, samples), and `time` is that of the last sample.
        """
        history = windows.shape[2] - 1
        terms, coefficients = self.term_set(history), self.coefficients.reshape(1, -1)
        return free_run(np.ascontiguousarray(windows), terms, coefficients, time - history)[..., 0]

    def slopes(self, windows: Floats, scales: Floats, signals: Ints, time: int = 0) -> Floats:
        """Differentiate `next_outputs`, as (cases, outputs, these signals, lags from 0)."""
        cases, _, length = windows.shape
        read = {factor[:2] for factor in self.factors}
        places = [
            (i, lag) for i, s in enumerate(signals) for lag in range(length) if (s, lag) in read
        ]
        slopes = np.zeros((cases, self.outputs, len(signals), length))
        if places:
            (place, lag), count = np.array(places).T, len(places)
            nudges, nudged = NUDGE * scales[signals[place]], np.tile(windows, (2, count, 1, 1, 1))
            for side, sign in zip(nudged, (1, -1), strict=True):
                side[np.arange(count), :, signals[place], length - 1 - lag] += (
                    sign * nudges[:, None]
                )
            moved = self.next_outputs(nudged.reshape(-1, *windows.shape[1:]), time)
            up, down = moved.reshape(2, count, cases, self.outputs)
            slopes[:, :, place, lag] = (up - down).transpose(1, 2, 0) / (2 * nudges)
        return slopes

    def term_set(self, history: int) -> TermSet:
        terms = tuple(term for equation in self.equations for term in equation.terms)
        return equation_terms(terms, history)

    @cached_property
    def coefficients(self) -> Floats:
        """The coefficients as one table, with shape (outputs, the terms of `term_set`)."""
        sizes = [len(equation.terms) for equation in self.equations]
        if not any(sizes):
            return np.zeros((self.outputs, 1))
        is_in_equation = (
            np.repeat(np.arange(self.outputs), sizes) == np.arange(self.outputs)[:, None]
        )
        return np.where(
            is_in_equation, np.hstack([equation.coefficients for equation in self.equations]), 0.0
        )
