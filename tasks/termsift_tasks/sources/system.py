"""A simulated system, from its equation."""

import math
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Annotated

import numpy as np
from annotated_types import Len

from termsift_tasks.algebra import vectors
from termsift_tasks.arrays import Flags, Floats
from termsift_tasks.errors import TermsiftError
from termsift_tasks.jit import kernel
from termsift_tasks.ranges import Count, CountOrZero, Positive
from termsift_tasks.recording import Layout
from termsift_tasks.simulation import simulate
from termsift_tasks.sources.distributions import Distribution
from termsift_tasks.sources.equation import has_switch_or_time, parse_equations
from termsift_tasks.sources.source import Draw, Source
from termsift_tasks.streams import Streams
from termsift_tasks.term_set import UNUSED, TermArrays, TermSet
from termsift_tasks.terms import NOISE, TIME, Function, Sum, Term, output_term_name, term_name

MOST_OUTPUTS = 100
BEYOND_BALANCE = 10.0
SINGULAR = (Function.INVERSE, Function.LOG)
FLAT = 1e-12  # an output's range, as a share of its size


@dataclass(frozen=True, kw_only=True)
class System(Source):
    """A simulated system. It starts at t = -`burn_in`, and is recorded from t = 0.

    Attributes:
        equation: the output at time `t`, in terms of its own past, the inputs and the noise `e`.
            For several outputs, a list with an equation for each.
        samples: the length of each recording. Its first samples only supply lags.
        inputs: a distribution for each input, by its name in the equation.
        noise: the distribution of `e`, which enters the equation and so moves the system.
        measurement_noise: a distribution that is added to the recorded output, as by a sensor, and
            is never fed back.
        initial: the outputs before it starts, which are otherwise 0. Give one number, or a
            distribution from which each is drawn. A list has a single output's lags, the oldest
            first, or else a number for each output.
        burn_in: samples that are simulated first, and dropped.
        divergence_limit: a replication has diverged if its output passes this multiple of the
            system's drive: the sum of the magnitudes of the terms without the output, with each
            signal at its root mean square, and of the initial outputs. Without inputs, it may also
            reach ten times the size at which a power of the output catches up with the output.
    """

    equation: str | Annotated[tuple[str, ...], Len(1, MOST_OUTPUTS)]
    samples: Count
    inputs: dict[str, Distribution] = field(default_factory=dict)
    noise: Distribution | None = None
    measurement_noise: Distribution | None = None
    initial: float | tuple[float, ...] | Distribution | None = None
    burn_in: CountOrZero = 0
    divergence_limit: Positive = 1e6

    def __post_init__(self) -> None:
        terms = [term for equation in self._parsed[1] for term in equation]
        uses_noise = any(map(self._has_noise, terms))
        if uses_noise and not self.noise:
            raise TermsiftError(
                f"The equation has {NOISE}[t], but there is no noise. "
                'Add noise = { distribution = "normal", sd = 0.1 }.'
            )
        if self.noise and not uses_noise:
            raise TermsiftError(f"There is noise, but the equation has none. Add + {NOISE}[t].")
        for name, drawn in self.inputs.items():
            if drawn.is_relative:
                raise TermsiftError(
                    f"inputs.{name} has snr_db or spikes, which only noise can have."
                )
        for noise in filter(None, (self.noise, self.measurement_noise)):
            noise.check_ratio()
        if self.noise and self.noise.is_relative and not self.inputs and self.initial is None:
            raise TermsiftError(
                "Without an input the output is nothing but noise, so that noise cannot have "
                "snr_db or spikes. Give its scale, and move spikes to measurement_noise."
            )
        self._check_start()

    def _check_start(self) -> None:
        initial, lags = self.initial, self._output_lag
        if isinstance(initial, Distribution) and initial.is_relative:
            raise TermsiftError("initial has snr_db or spikes, which only noise can have.")
        wanted = lags if self._outputs == 1 else self._outputs
        if isinstance(initial, tuple) and len(initial) != wanted:
            each = "lag of the output" if self._outputs == 1 else "output"
            raise TermsiftError(
                f"initial has {len(initial)} numbers. Give {wanted}, one for each {each}."
            )
        if self.inputs or self.noise or not lags:
            return
        with np.errstate(all="ignore"):
            outputs = self.noise_free(Streams(0, np.arange(1)))[0]
            are_all_flat = is_flat(outputs).all()
        if are_all_flat and np.isfinite(outputs).all():
            raise TermsiftError(
                f"Nothing moves the system, whose output stays at {outputs[0, 0]:.4g}, so no "
                "method could find its terms. Give it initial = 0.3 or the like, an input or noise."
            )

    def layout(self) -> Layout:
        return Layout(self._parsed[0], self.samples, self._outputs)

    def truth(self) -> dict[str, float] | None:
        """With switches or time there is none, since no set of polynomial terms is right."""
        truth = _true_terms(self._texts, tuple(self.inputs))
        return None if truth is None else dict(truth)

    def equation_terms(self) -> Sum | None:
        first, *others = self._parsed[1]
        return None if others else {t: c for t, c in first.items() if not self._has_noise(t)}

    def noise_terms(self) -> Sum:
        """Return the terms of the first equation that `equation_terms` leaves out."""
        return {term: c for term, c in self._parsed[1][0].items() if self._has_noise(term)}

    def drawn_samples(self) -> int:
        drawn = (*self.inputs.values(), self.noise, self.measurement_noise)
        warm_up = max((d.filter.warm_up for d in drawn if d and d.filter), default=0)
        return warm_up + self.burn_in + self.samples

    def record(self, streams: Streams) -> Draw:
        recordings, signals = self._driven(streams), len(self._parsed[0])
        starts = self._starts(streams)
        if self.noise:
            if self.noise.is_relative:
                recordings[:, signals:] = 0
                self._simulate(recordings, starts)
            self._draw_noise(self.noise, "noise", streams, recordings, recordings)
        self._simulate(recordings, starts)
        time = np.sqrt(np.mean(np.arange(-self.burn_in, self.samples, dtype=float) ** 2))
        terms, sizes = self._term_set.arrays, abs(self._coefficients).sum(axis=0)
        first = np.zeros(len(streams)) if starts is None else abs(starts).sum(axis=(1, 2))
        limits = self.divergence_limit, BEYOND_BALANCE * self._balance
        diverged = _diverged(recordings, self._outputs, terms, sizes, time, first, limits)
        self._add_sensor_noise(streams, recordings)
        if self.noise and self.noise.is_relative:  # the noise-free output may have diverged
            diverged |= ~np.isfinite(recordings).all(axis=(1, 2))
        return Draw(np.ascontiguousarray(recordings[..., self.burn_in :]), diverged)

    def noise_free(self, streams: Streams) -> Floats:
        recordings = self._driven(streams)
        recordings[:, len(self._parsed[0]) :] = 0
        self._simulate(recordings, self._starts(streams))
        return np.ascontiguousarray(recordings[..., self.burn_in :])

    def _driven(self, streams: Streams) -> Floats:
        """Draw the inputs into recordings that have room for the outputs and their noises."""
        signals = len(self._parsed[0]) + self._outputs * bool(self.noise)
        recordings = np.empty((len(streams), signals, self.burn_in + self.samples))
        for signal, (name, distribution) in enumerate(self.inputs.items(), self._outputs):
            distribution.draw(streams.states(f"input:{name}"), recordings, signal)
        return recordings

    def _add_sensor_noise(self, streams: Streams, recordings: Floats) -> None:
        if self.measurement_noise:
            sensed = np.empty((len(streams), self._outputs, recordings.shape[2]))
            self._draw_noise(self.measurement_noise, "sensor", streams, recordings, sensed)
            with np.errstate(all="ignore"):
                recordings[:, : self._outputs] += sensed

    def _draw_noise(
        self, noise: Distribution, kind: str, streams: Streams, outputs: Floats, out: Floats
    ) -> None:
        """Draw a noise for each of `outputs`, into the last signals of `out`."""
        for output in range(self._outputs):
            purpose = f"{kind}:{self._parsed[0][output]}" if output else kind
            noise.draw(streams.states(purpose), out, output - self._outputs)
            if noise.is_relative:
                with np.errstate(all="ignore"):
                    sds = outputs[:, output, self.burn_in :].std(axis=1)
                    noise.disturb(streams, purpose, out[:, output - self._outputs], sds)

    def _starts(self, streams: Streams) -> Floats | None:
        """Return the first outputs as (replications, outputs, lags), or None to start from rest."""
        if self.initial is None or not self._output_lag:
            return None
        starts = np.empty((len(streams), self._outputs, self._output_lag))
        if not isinstance(self.initial, Distribution):
            starts[:] = np.reshape(self.initial, (1, -1) if self._outputs == 1 else (-1, 1))
            return starts
        for output, name in enumerate(self._parsed[0][: self._outputs]):
            self.initial.draw(streams.states(f"initial:{name}"), starts, output)
        return starts

    def _simulate(self, recordings: Floats, starts: Floats | None) -> None:
        coefficients, outputs = self._coefficients.reshape(1, -1), range(self._outputs)
        # An input rests at 0 before the start, or at its first value if 0 would be infinite.
        factors = (factor for term in self._term_set.terms for factor in term)
        held = [
            f for f in factors if f.function in SINGULAR and f.lag and f.signal >= self._outputs
        ]
        if starts is None and not held:
            simulate(recordings, self._term_set, coefficients, 0, outputs, -self.burn_in)
            return
        lags = self._term_set.history
        longer = np.pad(recordings, [(0, 0), (0, 0), (lags, 0)])
        for factor in held:
            longer[:, factor.signal, :lags] = recordings[:, factor.signal, :1]
        if starts is not None:
            longer[:, : self._outputs, lags - starts.shape[2] : lags] = starts
        simulate(longer, self._term_set, coefficients, lags, outputs, -self.burn_in - lags)
        recordings[:] = longer[..., lags:]

    @cached_property
    def _balance(self) -> float:
        """The output at which a power of it catches up with it, which takes no drive."""
        sizes = zip(self._term_set.terms, abs(self._coefficients).max(axis=0), strict=True)
        powers = (
            size ** (1 / (1 - len(term)))
            for term, size in sizes
            if len(term) > 1 and all(0 <= f.signal < self._outputs and not f.function for f in term)
        )
        return 0.0 if self.inputs else float(min(powers, default=0))

    @property
    def _output_lag(self) -> int:
        factors = (factor for term in self._term_set.terms for factor in term)
        return max((f.lag for f in factors if 0 <= f.signal < self._outputs), default=0)

    def _has_noise(self, term: Term) -> bool:
        return _has_noise(term, self._parsed[0])

    @property
    def _outputs(self) -> int:
        return len(self._parsed[1])

    @property
    def _texts(self) -> tuple[str, ...]:
        return (self.equation,) if isinstance(self.equation, str) else self.equation

    @cached_property
    def _parsed(self) -> tuple[tuple[str, ...], list[Sum]]:
        return parse_equations(self._texts, tuple(self.inputs))

    @cached_property
    def _term_set(self) -> TermSet:
        terms = list(dict.fromkeys(term for equation in self._parsed[1] for term in equation))
        return TermSet(terms, max((factor.lag for term in terms for factor in term), default=0))

    @cached_property
    def _coefficients(self) -> Floats:
        """The coefficients, as (outputs, terms)."""
        terms = self._term_set.terms
        return np.array(
            [[equation.get(term, 0.0) for term in terms] for equation in self._parsed[1]]
        )


def is_flat(outputs: Floats) -> Flags:
    """Return whether each output of one recording stays where it is."""
    return np.ptp(outputs, axis=1) <= FLAT * abs(outputs).max(axis=1)


def _has_noise(term: Term, signals: tuple[str, ...]) -> bool:
    return any(factor.signal >= len(signals) for factor in term)


@lru_cache(64)  # a sweep's cells mostly share them
def _true_terms(texts: tuple[str, ...], inputs: tuple[str, ...]) -> dict[str, float] | None:
    (signals, equations), truth = parse_equations(texts, inputs), {}
    for output, equation in enumerate(equations):
        for term in equation:
            if _has_noise(term, signals):
                continue
            if has_switch_or_time(term):
                return None
            name = output_term_name(term_name(term, signals), output, signals, len(equations))
            truth[name] = equation[term]
    return truth


@kernel
def _diverged(
    recordings: Floats,
    outputs: int,
    terms: TermArrays,
    coefficients: Floats,
    time: float,
    starts: Floats,
    limits: tuple[float, float],
) -> Flags:
    """Flag the recordings in which an output passes its limit.

    The drive sums the terms without the output, with signals at their RMS and switches on.
    """
    count, signals, samples = recordings.shape
    diverged, rms = np.empty(count, np.bool_), np.zeros(signals + 1)
    rms[TIME] = time
    for index in range(count):
        for signal in range(outputs, signals):
            values = recordings[index, signal]
            rms[signal] = math.sqrt(vectors.dot(values, values) / samples)
        drive = starts[index]
        for term in range(len(coefficients)):
            size = abs(coefficients[term])
            for place, signal in enumerate(terms.signals[term]):
                function = terms.functions[term, place]
                if function == Function.EXP:
                    size *= math.exp(min(rms[signal], 700))
                elif function == Function.INVERSE and rms[signal] > 0:
                    size /= rms[signal]
                elif (
                    function == Function.IDENTITY or function == Function.ABS
                ) and signal != UNUSED:
                    size *= rms[signal]
            drive += size
        within = 0
        for output in recordings[index, :outputs]:
            for t in range(samples):
                within += abs(output[t]) <= max(limits[0] * drive, limits[1])
        diverged[index] = within < outputs * samples
    return diverged
