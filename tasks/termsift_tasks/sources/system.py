"""A simulated system, from its equation."""

import math
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from termsift_tasks.algebra import vectors
from termsift_tasks.arrays import Flags, Floats
from termsift_tasks.errors import TermsiftError
from termsift_tasks.jit import kernel
from termsift_tasks.ranges import Count, CountOrZero, Positive
from termsift_tasks.sources.distributions import Distribution
from termsift_tasks.sources.equation import Equation, parse_equation
from termsift_tasks.sources.recursion import UNUSED, Recursion, recursion_of, run_recursion
from termsift_tasks.sources.source import Layout, Recorded, Source
from termsift_tasks.streams import Streams
from termsift_tasks.terms import NOISE, Term, term_name


@dataclass(frozen=True, kw_only=True)
class System(Source):
    """Starts from rest. It diverges if its output passes `divergence_limit` times its drive."""

    equation: str
    samples: Count
    inputs: dict[str, Distribution] = field(default_factory=dict)
    noise: Distribution | None = None
    burn_in: CountOrZero = 0
    divergence_limit: Positive = 1e6

    def __post_init__(self) -> None:
        uses_noise = any(map(self._has_noise, self._parsed.terms))
        if uses_noise and not self.noise:
            raise TermsiftError(
                f"The equation has {NOISE}[t], but there is no noise. "
                'Add noise = { distribution = "normal", sd = 0.1 }.'
            )
        if self.noise and not uses_noise:
            raise TermsiftError(f"There is noise, but the equation has none. Add + {NOISE}[t].")

    def layout(self) -> Layout:
        return Layout(self._parsed.signals[:-1], self.samples)

    def truth(self) -> dict[str, float]:
        signals, terms = self._parsed
        return {term_name(t, signals): c for t, c in terms.items() if not self._has_noise(t)}

    def drawn_samples(self) -> int:
        drawn = (*self.inputs.values(), self.noise)
        warm_up = max((d.filter.warm_up for d in drawn if d and d.filter), default=0)
        return warm_up + self.burn_in + self.samples

    def record(self, streams: Streams) -> Recorded:
        drawn = {f"input:{name}": distribution for name, distribution in self.inputs.items()}
        if self.noise:
            drawn["noise"] = self.noise
        recordings = np.empty((len(streams), 1 + len(drawn), self.burn_in + self.samples))
        for signal, (purpose, distribution) in enumerate(drawn.items(), 1):
            distribution.draw(streams.states(purpose), recordings, signal)
        coefficients = np.array(list(self._parsed.terms.values()))
        run_recursion(recordings, self._recursion, coefficients)
        diverged = _diverged(recordings, self._recursion, coefficients, self.divergence_limit)
        return Recorded(np.ascontiguousarray(recordings[..., self.burn_in :]), diverged)

    def _has_noise(self, term: Term) -> bool:
        return any(factor.signal > len(self.inputs) for factor in term)

    @cached_property
    def _parsed(self) -> Equation:
        return parse_equation(self.equation, list(self.inputs))

    @cached_property
    def _recursion(self) -> Recursion:
        return recursion_of(list(self._parsed.terms))


@kernel
def _diverged(
    recordings: Floats, recursion: Recursion, coefficients: Floats, limit: float
) -> Flags:
    """The drive is the sum of the terms without the output, with each signal at its RMS."""
    count, signals, samples = recordings.shape
    diverged, rms = np.empty(count, np.bool_), np.zeros(signals)
    for index in range(count):
        for signal in range(1, signals):
            values = recordings[index, signal]
            rms[signal] = math.sqrt(vectors.dot(values, values) / samples)
        drive = 0.0
        for term in range(len(coefficients)):
            size = abs(coefficients[term])
            for signal in recursion.signals[term]:
                size *= 1.0 if signal == UNUSED else rms[signal]
            drive += size
        output, within = recordings[index, 0], 0
        for t in range(samples):
            within += abs(output[t]) <= limit * drive
        diverged[index] = within < samples
    return diverged
