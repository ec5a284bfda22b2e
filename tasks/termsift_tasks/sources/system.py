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
from termsift_tasks.sources.recursion import (
    UNUSED,
    Comparisons,
    Recursion,
    comparisons_of,
    recursion_of,
    run_recursion,
)
from termsift_tasks.sources.source import Layout, Recorded, Source
from termsift_tasks.streams import Streams
from termsift_tasks.terms import NOISE, TIME, Factor, SwitchedTerm, term_name


@dataclass(frozen=True, kw_only=True)
class System(Source):
    """Starts from rest, at t = -`burn_in`, and is recorded from t = 0.

    It diverges if its output passes `divergence_limit` times its drive.
    """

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

    def truth(self) -> dict[str, float] | None:
        """None with switches or time, for which no set of polynomial terms is the right one."""
        terms = self.equation_terms()
        if any(term.switches or TIME in term.factors for term in terms):
            return None
        return {term_name(term.factors, self._parsed.signals): c for term, c in terms.items()}

    def equation_terms(self) -> dict[SwitchedTerm, float]:
        return {term: c for term, c in self._parsed.terms.items() if not self._has_noise(term)}

    def drawn_samples(self) -> int:
        drawn = (*self.inputs.values(), self.noise)
        warm_up = max((d.filter.warm_up for d in drawn if d and d.filter), default=0)
        return warm_up + self.burn_in + self.samples

    def record(self, streams: Streams) -> Recorded:
        drawn = {f"input:{name}": distribution for name, distribution in self.inputs.items()}
        if self.noise:
            drawn["noise"] = self.noise
        recordings = np.empty((len(streams), self._recorded_signals, self.burn_in + self.samples))
        for signal, (purpose, distribution) in enumerate(drawn.items(), 1):
            distribution.draw(streams.states(purpose), recordings, signal)
        if self._has_time:
            recordings[:, -1] = np.arange(-self.burn_in, self.samples)
        coefficients = np.array(list(self._parsed.terms.values()))
        recursion, comparisons = self._recursion
        run_recursion(recordings, recursion, coefficients, comparisons=comparisons)
        diverged = _diverged(recordings, recursion, coefficients, self.divergence_limit)
        return Recorded(np.ascontiguousarray(recordings[..., self.burn_in :]), diverged)

    def _has_noise(self, term: SwitchedTerm) -> bool:
        return any(factor.signal > len(self.inputs) for factor in term.reads())

    @cached_property
    def _parsed(self) -> Equation:
        return parse_equation(self.equation, list(self.inputs))

    @cached_property
    def _has_time(self) -> bool:
        return any(TIME in term.reads() for term in self._parsed.terms)

    @cached_property
    def _recorded_signals(self) -> int:
        """The output and the inputs, then the noise and the time if the equation has them."""
        return 1 + len(self.inputs) + bool(self.noise) + self._has_time

    @cached_property
    def _recursion(self) -> tuple[Recursion, Comparisons]:
        terms, recorded = self._parsed.terms, self._recorded_signals
        switches = sorted({switch for term in terms for switch in term.switches})
        place: dict[object, Factor] = {f: f for term in terms for f in term.reads()}
        place[TIME] = Factor(recorded - 1, 0)
        place.update({switch: Factor(recorded + i, 0) for i, switch in enumerate(switches)})
        products = [tuple(place[part] for part in (*t.switches, *t.factors)) for t in terms]
        thresholds = [
            s.threshold if s.strict else math.nextafter(s.threshold, -math.inf) for s in switches
        ]
        compared = [place[switch.factor] for switch in switches]
        return recursion_of(products), comparisons_of(compared, np.array([thresholds]))


@kernel
def _diverged(
    recordings: Floats, recursion: Recursion, coefficients: Floats, limit: float
) -> Flags:
    """The drive sums the terms without the output, with signals at their RMS and switches on."""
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
                size *= rms[signal] if UNUSED < signal < signals else 1.0
            drive += size
        output, within = recordings[index, 0], 0
        for t in range(samples):
            within += abs(output[t]) <= limit * drive
        diverged[index] = within < samples
    return diverged
