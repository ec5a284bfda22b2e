"""Random inputs and noise. A longer signal starts with the draws of a shorter one."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, fields
from typing import Annotated, ClassVar

import numpy as np
from annotated_types import Ge, Le

from termsift_tasks.arrays import Floats, Words
from termsift_tasks.errors import TermsiftError
from termsift_tasks.jit import kernel
from termsift_tasks.ranges import PositiveOrZero
from termsift_tasks.sources.filters import Filter
from termsift_tasks.streams import Streams, fill_from_disc, fill_uniform, next_uniform

SCALES = ("sd", "scale", "mean", "low", "high")


@dataclass(frozen=True, kw_only=True)
class Spikes:
    """Outliers that are added at random samples, with random signs.

    Attributes:
        share: the share of the samples that get one.
        size: their size, in standard deviations of the signal that they disturb.
    """

    share: Annotated[float, Ge(0), Le(1)]
    size: PositiveOrZero


@dataclass(frozen=True, kw_only=True)
class Distribution(ABC):
    """Independent draws, then an optional filter.

    Attributes:
        filter: a linear filter that the draws pass through, which makes them correlated over time.
            The distribution's own keys apply before it.
        snr_db: for noise only, in place of its scale and mean: the signal-to-noise ratio in
            decibels, after any filter. At 20 dB the noise's standard deviation is a tenth of the
            signal's. For `noise` the signal is the output that the same inputs give without noise.
            For `measurement_noise` it is the output before the sensor.
        spikes: for noise only: outliers, whose size is relative to that same signal.
    """

    distribution: ClassVar[str]

    filter: Filter | None = None
    snr_db: Annotated[float, Ge(-300), Le(300)] | None = None
    spikes: Spikes | None = None

    @property
    def is_relative(self) -> bool:
        return self.snr_db is not None or self.spikes is not None

    @property
    def variance(self) -> float:
        """The variance after the filter, and before `snr_db` and the spikes."""
        return self._white_variance() * (self.filter.gain if self.filter else 1) ** 2

    @property
    def centre(self) -> float:
        """The mean after the filter, and before `snr_db` and the spikes."""
        if self.filter is None:
            return self._white_mean()
        return self._white_mean() * sum(self.filter.numerator) / sum(self.filter.denominator)

    def check_ratio(self) -> None:
        """Refuse settings that clash with `snr_db`.

        `snr_db` stands in place of the settings that give a scale or a mean.
        """
        for field in fields(self) if self.snr_db is not None else ():
            if field.name in SCALES and getattr(self, field.name) != field.default:
                raise TermsiftError(f"snr_db sets the scale, and so does {field.name}. Give one.")
        if self.snr_db is not None and not 0 < self._white_variance() < math.inf:
            raise TermsiftError("snr_db needs draws with a variance. Raise df above 2, or mend p.")

    def disturb(self, streams: Streams, purpose: str, noise: Floats, signal_sds: Floats) -> None:
        """Turn what `draw` gave, as (replications, samples), into noise for these signals."""
        if self.snr_db is not None:
            sd = math.sqrt(self._white_variance()) * (self.filter.gain if self.filter else 1)
            noise *= signal_sds[:, None] * (10 ** (-self.snr_db / 20) / sd)
        if self.spikes:
            chance = np.empty((len(noise), 1, noise.shape[1]))
            Uniform().draw(streams.states(f"{purpose}:spikes"), chance, 0)
            signs = np.sign(chance[:, 0]) * (abs(chance[:, 0]) < self.spikes.share)
            noise += self.spikes.size * signal_sds[:, None] * signs

    def draw(self, states: Words, recordings: Floats, signal: int) -> None:
        """Fill one signal of `recordings`, which has shape (replications, signals, samples)."""
        if self.filter is None:
            self._draw_white(states, recordings, signal)
            return
        white = np.empty((len(states), 1, self.filter.warm_up + recordings.shape[2]))
        self._draw_white(states, white, 0)
        recordings[:, signal] = self.filter.apply(white[:, 0])

    def _white_mean(self) -> float:
        return getattr(self, "mean", 0.0)

    @abstractmethod
    def _white_variance(self) -> float: ...

    @abstractmethod
    def _draw_white(self, states: Words, recordings: Floats, signal: int) -> None: ...


@dataclass(frozen=True, kw_only=True)
class Uniform(Distribution):
    """Every value between two bounds is equally likely.

    Attributes:
        low: the lower bound.
        high: the upper bound.
    """

    distribution: ClassVar[str] = "uniform"

    low: float = -1.0
    high: float = 1.0

    def __post_init__(self) -> None:
        if self.low > self.high:
            raise TermsiftError(f"low = {self.low} exceeds high = {self.high}. Swap them.")

    def _white_mean(self) -> float:
        return (self.low + self.high) / 2

    def _white_variance(self) -> float:
        return (self.high - self.low) ** 2 / 12

    def _draw_white(self, states: Words, recordings: Floats, signal: int) -> None:
        _uniform(states, recordings, signal, self.low, self.high - self.low)


@dataclass(frozen=True, kw_only=True)
class Normal(Distribution):
    """The normal, or Gaussian, distribution.

    Attributes:
        mean: its mean.
        sd: its standard deviation.
    """

    distribution: ClassVar[str] = "normal"

    mean: float = 0.0
    sd: PositiveOrZero = 1.0

    def _white_variance(self) -> float:
        return self.sd**2

    def _draw_white(self, states: Words, recordings: Floats, signal: int) -> None:
        _normal(states, recordings, signal, self.mean, self.sd)


@dataclass(frozen=True, kw_only=True)
class StudentT(Distribution):
    """Student's t, which has heavy tails.

    Attributes:
        df: the degrees of freedom. Fewer give heavier tails.
        mean: its centre.
        scale: multiplies each draw.
    """

    distribution: ClassVar[str] = "t"

    df: Annotated[float, Ge(0.5)]
    mean: float = 0.0
    scale: PositiveOrZero = 1.0

    def _white_variance(self) -> float:
        return self.scale**2 * self.df / (self.df - 2) if self.df > 2 else math.inf

    def _draw_white(self, states: Words, recordings: Floats, signal: int) -> None:
        _student_t(states, recordings, signal, self.mean, self.scale, self.df)


@dataclass(frozen=True, kw_only=True)
class Laplace(Normal):
    """The double exponential distribution, which has a sharp peak and heavier tails."""

    distribution: ClassVar[str] = "laplace"

    def _draw_white(self, states: Words, recordings: Floats, signal: int) -> None:
        _exponential(states, recordings, signal, self.mean, self.sd / math.sqrt(2), True)


@dataclass(frozen=True, kw_only=True)
class Exponential(Normal):
    """The exponential distribution, which is skewed to the right, moved to have the given mean."""

    distribution: ClassVar[str] = "exponential"

    def _draw_white(self, states: Words, recordings: Floats, signal: int) -> None:
        _exponential(states, recordings, signal, self.mean - self.sd, self.sd, False)


@dataclass(frozen=True, kw_only=True)
class Binary(Distribution):
    """One of two values.

    Attributes:
        low: one value.
        high: the other.
        p: the probability of `high`.
    """

    distribution: ClassVar[str] = "binary"

    low: float = -1.0
    high: float = 1.0
    p: Annotated[float, Ge(0), Le(1)] = 0.5

    def _white_mean(self) -> float:
        return self.low + self.p * (self.high - self.low)

    def _white_variance(self) -> float:
        return (self.high - self.low) ** 2 * self.p * (1 - self.p)

    def _draw_white(self, states: Words, recordings: Floats, signal: int) -> None:
        _uniform(states, recordings, signal, 0.0, 1.0)
        recordings[:, signal] = np.where(recordings[:, signal] < self.p, self.high, self.low)


DISTRIBUTIONS: dict[str, type[Distribution]] = {
    "uniform": Uniform,
    "normal": Normal,
    "t": StudentT,
    "student_t": StudentT,
    "laplace": Laplace,
    "exponential": Exponential,
    "binary": Binary,
}


@kernel
def _uniform(states: Words, recordings: Floats, signal: int, low: float, width: float) -> None:
    for replication in range(len(states)):
        out = recordings[replication, signal]
        fill_uniform(states[replication], out)
        for t in range(len(out)):
            out[t] = low + width * out[t]


@kernel
def _normal(states: Words, recordings: Floats, signal: int, mean: float, sd: float) -> None:
    """Draw by Marsaglia's polar method.

    The logarithms have their own loop, so that the others use SIMD.
    """
    pairs = (recordings.shape[2] + 1) // 2
    points, squared_radii, stretch = np.empty((pairs, 2)), np.empty(pairs), np.empty(pairs)
    coordinates = points.ravel()
    for replication in range(len(states)):
        fill_from_disc(states[replication], points, squared_radii)
        for i in range(pairs):
            stretch[i] = math.log(squared_radii[i])
        for i in range(pairs):
            stretch[i] = sd * math.sqrt(-2 * stretch[i] / squared_radii[i])
        out = recordings[replication, signal]
        for i in range(len(out) // 2):
            out[2 * i] = mean + stretch[i] * coordinates[2 * i]
            out[2 * i + 1] = mean + stretch[i] * coordinates[2 * i + 1]
        if len(out) % 2:
            out[-1] = mean + stretch[-1] * points[-1, 0]


@kernel
def _student_t(
    states: Words, recordings: Floats, signal: int, mean: float, scale: float, df: float
) -> None:
    """Draw by Bailey's polar method."""
    points, squared_radii = np.empty((recordings.shape[2], 2)), np.empty(recordings.shape[2])
    for replication in range(len(states)):
        fill_from_disc(states[replication], points, squared_radii)
        out = recordings[replication, signal]
        for t, squared_radius in enumerate(squared_radii):
            stretch = df * math.expm1(-2 / df * math.log(squared_radius)) / squared_radius
            out[t] = mean + scale * points[t, 0] * math.sqrt(stretch)


@kernel
def _exponential(
    states: Words, recordings: Floats, signal: int, start: float, scale: float, two_sided: bool
) -> None:
    for replication in range(len(states)):
        state, out = states[replication], recordings[replication, signal]
        for t in range(len(out)):
            step = -scale * math.log1p(-next_uniform(state))
            out[t] = start + (-step if two_sided and next_uniform(state) < 0.5 else step)
