"""A simulated system, from its differential equations."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from termsift_tasks.arrays import Floats
from termsift_tasks.errors import TermsiftError
from termsift_tasks.flow import Flow, input_stages, integrate, rate_term_name, state_names
from termsift_tasks.ranges import Positive, PositiveOrZero
from termsift_tasks.sources.distributions import Distribution, Normal
from termsift_tasks.sources.equation import parse_rates
from termsift_tasks.sources.source import Draw
from termsift_tasks.sources.system import System, is_flat
from termsift_tasks.streams import Streams
from termsift_tasks.terms import Sum, output_term_name

TOLERANCE = 1e-8  # for each step, before an extrapolation that gains two more digits


@dataclass(frozen=True, kw_only=True)
class FlowSystem(System):
    """A system of differential equations, which is recorded at even steps from t = 0.

    Attributes:
        equation: a list with an equation for each output, such as `"dx/dt = 10*(y - x)"`. All may
            be of the second order instead, as in `"d2x/dt2 = -x - 0.1*x' + u"`.
        step: the time from one sample to the next.
        samples: the length of each recording.
        inputs: a distribution for each input, whose every draw is held until the next sample.
        initial: the first state: a number for each output and then for any velocity, one number
            for all, or a distribution from which each is drawn.
        scatter: the standard deviation of normal draws that are added to `initial`.
        divergence_limit: a replication has diverged if an output passes this multiple of the
            largest first state or input, or of 1.
    """

    step: Positive
    scatter: PositiveOrZero = 0.0
    noise: Distribution | None = field(default=None, init=False)

    def __post_init__(self) -> None:
        if isinstance(self.initial, tuple) and len(self.initial) != self._flow.states:
            raise TermsiftError(
                f"initial has {len(self.initial)} numbers. Give one for each of "
                f"{', '.join(self._names[: self._flow.states])}."
            )
        for name, drawn in (*self.inputs.items(), ("initial", self.initial)):
            if isinstance(drawn, Distribution) and drawn.is_relative:
                raise TermsiftError(f"{name} has snr_db or spikes, which only noise can have.")
        if self.measurement_noise:
            self.measurement_noise.check_ratio()
        for output in np.flatnonzero(is_flat(self._trial[: self._outputs])):
            name = self._names[output]
            raise TermsiftError(
                f"Nothing moves {name}, so no method could find its terms. Give the system another "
                "initial state, or an input."
            )

    @property
    def order(self) -> int:
        return self._rates[2]

    def truth(self) -> dict[str, float]:
        signals, equations = self._parsed
        return {
            output_term_name(rate_term_name(term, self._names), i, signals, len(equations)): value
            for i, equation in enumerate(equations)
            for term, value in equation.items()
        }

    def equation_terms(self) -> None:
        return None

    def record(self, streams: Streams) -> Draw:
        """The last signal is the time."""
        recordings, outputs = self._runs(streams), self._outputs
        sizes = abs(recordings[:, outputs:]).max(axis=(1, 2), initial=1)
        limits = self.divergence_limit * np.maximum(
            abs(self._starts(streams)).max(axis=(1, 2)), sizes
        )
        diverged = ~(abs(recordings[:, :outputs]).max(axis=(1, 2)) <= limits)
        self._add_sensor_noise(streams, recordings)
        times = np.broadcast_to(
            self.step * np.arange(self.samples), (len(streams), 1, self.samples)
        )
        return Draw(np.hstack([recordings[..., self.burn_in :], times]), diverged)

    def noise_free(self, streams: Streams) -> Floats:
        return np.ascontiguousarray(self._runs(streams)[..., self.burn_in :])

    def _runs(self, streams: Streams) -> Floats:
        if self.inputs or self.scatter or isinstance(self.initial, Distribution):
            return self._integrated(streams)
        return np.tile(self._trial, (len(streams), 1, 1))

    def _integrated(self, streams: Streams) -> Floats:
        recordings, outputs = self._driven(streams), self._outputs
        steps = np.full(recordings.shape[2] - 1, self.step)
        pushes = np.zeros((self._flow.states, len(steps)))
        for recording, start in zip(recordings, self._starts(streams), strict=True):
            inputs = input_stages(recording[outputs:], steps, True)
            path = integrate(self._flow, start[:, 0].copy(), steps, inputs, pushes, TOLERANCE)
            recording[:outputs] = path[:outputs]
        return recordings

    def _starts(self, streams: Streams) -> Floats:
        """Draw the first states, as (replications, states, 1)."""
        starts, scatter = np.zeros((2, len(streams), self._flow.states, 1))
        for state, name in enumerate(self._names[: self._flow.states]):
            Normal(sd=self.scatter).draw(streams.states(f"scatter:{name}"), scatter, state)
            if isinstance(self.initial, Distribution):
                self.initial.draw(streams.states(f"initial:{name}"), starts, state)
        if not isinstance(self.initial, Distribution):
            starts[:] = np.reshape(self.initial or 0, (-1, 1))
        return starts + scatter

    @cached_property
    def _trial(self) -> Floats:
        """One run, which is that of every replication if nothing is drawn."""
        return self._integrated(Streams(0, np.arange(1)))[0]

    @cached_property
    def _rates(self) -> tuple[tuple[str, ...], list[Sum], int]:
        return parse_rates(self._texts, tuple(self.inputs))

    @cached_property
    def _parsed(self) -> Any:
        return self._rates[:2]

    @cached_property
    def _flow(self) -> Flow:
        return Flow.of(self._rates[1], self.order)

    @property
    def _names(self) -> tuple[str, ...]:
        return state_names(self._rates[0], self._outputs, self.order)
