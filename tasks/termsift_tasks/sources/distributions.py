"""Random inputs and noise. A longer signal starts with the draws of a shorter one."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Annotated, ClassVar

import numpy as np
from annotated_types import Ge, Le

from termsift_tasks.arrays import Floats, Words
from termsift_tasks.errors import TermsiftError
from termsift_tasks.jit import inner_kernel, kernel
from termsift_tasks.ranges import PositiveOrZero
from termsift_tasks.sources.filters import Filter
from termsift_tasks.streams import fill_uniform, next_uniform


@dataclass(frozen=True, kw_only=True)
class Distribution(ABC):
    """Independent draws, then an optional filter."""

    distribution: ClassVar[str]

    filter: Filter | None = None

    def draw(self, states: Words, recordings: Floats, signal: int) -> None:
        """Fill one signal of `recordings`, which has shape (replications, signals, samples)."""
        if self.filter is None:
            self._draw_white(states, recordings, signal)
            return
        white = np.empty((len(states), 1, self.filter.warm_up + recordings.shape[2]))
        self._draw_white(states, white, 0)
        recordings[:, signal] = self.filter.apply(white[:, 0])

    @abstractmethod
    def _draw_white(self, states: Words, recordings: Floats, signal: int) -> None: ...


@dataclass(frozen=True, kw_only=True)
class Uniform(Distribution):
    distribution: ClassVar[str] = "uniform"

    low: float = -1.0
    high: float = 1.0

    def __post_init__(self) -> None:
        if self.low > self.high:
            raise TermsiftError(f"low = {self.low} exceeds high = {self.high}. Swap them.")

    def _draw_white(self, states: Words, recordings: Floats, signal: int) -> None:
        _uniform(states, recordings, signal, self.low, self.high - self.low)


@dataclass(frozen=True, kw_only=True)
class Normal(Distribution):
    distribution: ClassVar[str] = "normal"

    mean: float = 0.0
    sd: PositiveOrZero = 1.0

    def _draw_white(self, states: Words, recordings: Floats, signal: int) -> None:
        _normal(states, recordings, signal, self.mean, self.sd)


@dataclass(frozen=True, kw_only=True)
class StudentT(Distribution):
    distribution: ClassVar[str] = "t"

    df: Annotated[float, Ge(0.5)]
    mean: float = 0.0
    scale: PositiveOrZero = 1.0

    def _draw_white(self, states: Words, recordings: Floats, signal: int) -> None:
        _student_t(states, recordings, signal, self.mean, self.scale, self.df)


@dataclass(frozen=True, kw_only=True)
class Binary(Distribution):
    distribution: ClassVar[str] = "binary"

    low: float = -1.0
    high: float = 1.0
    p: Annotated[float, Ge(0), Le(1)] = 0.5  # of `high`

    def _draw_white(self, states: Words, recordings: Floats, signal: int) -> None:
        _uniform(states, recordings, signal, 0.0, 1.0)
        recordings[:, signal] = np.where(recordings[:, signal] < self.p, self.high, self.low)


DISTRIBUTIONS: dict[str, type[Distribution]] = {
    "uniform": Uniform,
    "normal": Normal,
    "t": StudentT,
    "student_t": StudentT,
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
    """Marsaglia's polar method."""
    for replication in range(len(states)):
        state, out = states[replication], recordings[replication, signal]
        for t in range(0, len(out), 2):
            a, b, squared_radius = _point_in_disc(state)
            stretch = sd * math.sqrt(-2 * math.log(squared_radius) / squared_radius)
            out[t] = mean + stretch * a
            if t + 1 < len(out):
                out[t + 1] = mean + stretch * b


@kernel
def _student_t(
    states: Words, recordings: Floats, signal: int, mean: float, scale: float, df: float
) -> None:
    """Bailey's polar method."""
    for replication in range(len(states)):
        state, out = states[replication], recordings[replication, signal]
        for t in range(len(out)):
            a, _, squared_radius = _point_in_disc(state)
            stretch = df * math.expm1(-2 / df * math.log(squared_radius)) / squared_radius
            out[t] = mean + scale * a * math.sqrt(stretch)


@inner_kernel
def _point_in_disc(state: Words) -> tuple[float, float, float]:
    while True:
        a, b = 2 * next_uniform(state) - 1, 2 * next_uniform(state) - 1
        squared_radius = a * a + b * b
        if 0 < squared_radius < 1:
            return a, b, squared_radius
