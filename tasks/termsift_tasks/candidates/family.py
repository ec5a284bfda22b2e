"""The contract of every family of candidate terms, and the lags that most are built on."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, NamedTuple, Protocol, Self

import numpy as np
from annotated_types import Ge, Le
from numpy.typing import NDArray

from termsift_tasks.algebra.problems import Problems, take_rows
from termsift_tasks.arrays import Flags, Floats, Ints
from termsift_tasks.catalogue import Catalogue
from termsift_tasks.errors import TermsiftError, unknown
from termsift_tasks.recording import Layout, held, whole_rows
from termsift_tasks.sources.source import Source
from termsift_tasks.streams import Streams
from termsift_tasks.terms import LONGEST_LAG, Factor, factor_name

MOST_CANDIDATES = 1_000_000

Lag = Annotated[int, Ge(0), Le(LONGEST_LAG)]
Lags = Lag | tuple[Lag, ...]  # a number N means the lags 1 to N


class Candidates(Protocol):
    """A `TermSet`, or a user's own columns, which cannot be simulated."""

    history: int

    def problems(self, recordings: Floats, output: int = 0, start: int = 0) -> Problems: ...

    def of(self, index: int) -> Self: ...


class Batch(NamedTuple):
    """Recordings, the candidates that were placed on them, and the regressions that those give."""

    problems: Problems
    streams: Streams
    recordings: Floats  # (recordings, signals, samples)
    candidates: Candidates | None = None  # None for a user's ready-made table
    rows: Ints | None = None  # (recordings, fitted) of the lagged table, unless all are fitted
    weights: Floats | None = None  # by sample, for a batch of one
    breaks: Flags | None = None  # by sample, as in `Recording`
    groups: Ints | None = None  # by sample of a table: rows of one group may share an error
    has_clock: bool = False  # a table's rows are known to be in the order of time

    @property
    def roots(self) -> Floats | None:
        """The square roots of the weights, by fitted row."""
        if self.weights is None:
            return None
        by_row = self.weights[self.candidates.history if self.candidates else 0 :]
        return np.sqrt(by_row if self.rows is None else by_row[self.rows[0]])


class Family(ABC):
    """A kind of candidate terms. Each subclass is a frozen dataclass of its settings."""

    family: ClassVar[str]

    @abstractmethod
    def history(self, layout: Layout) -> int:
        """Return the longest lag."""

    @abstractmethod
    def catalogue(self, layout: Layout, rows: int) -> Catalogue: ...

    @abstractmethod
    def place(self, recordings: Floats, layout: Layout, streams: Streams) -> Candidates:
        """Fix whatever depends on the training data, such as centres."""

    def batch(
        self, recordings: Floats, layout: Layout, streams: Streams, rows: Ints | None = None
    ) -> Batch:
        candidates = self.place(recordings, layout, streams)
        if rows is None:
            return Batch(candidates.problems(recordings), streams, recordings, candidates)
        problems = take_rows(candidates.problems(held(recordings)), rows)
        return Batch(problems, streams, recordings, candidates, rows)

    def signals_read(self, layout: Layout) -> list[int]:
        """List the signals that the terms read. A gap in any other costs no rows."""
        return list(range(len(layout.signals)))

    def truth(self, source: Source, layout: Layout) -> dict[str, float] | None:
        """Return the true terms under this family's names, if it can express them."""
        return source.truth()

    def reports(self, source: Source) -> tuple[str, ...]:
        return ()

    def report(
        self, batch: Batch, selected: Flags, source: Source, layout: Layout
    ) -> dict[str, NDArray[Any]]:
        """Return the result variables that `reports` names."""
        return {}

    def stored_columns(self, layout: Layout) -> int:
        """Return how many columns it keeps in memory for each replication."""
        return 0

    def seconds(self, layout: Layout) -> float:
        """Return roughly how long it takes to place one replication's terms."""
        return 0.0


@dataclass(frozen=True, kw_only=True)
class LaggedFamily(Family):
    """A family whose terms are made of past samples of the signals.

    Attributes:
        output_lags: the past outputs that terms may use. `3` means the lags 1 to 3, and a list such
            as `[1, 12]` means just those.
        input_lags: the same for the inputs, where a list may hold 0, for `u[t]`. To give each input
            its own, name them: `{ u = 2, v = [0, 5] }`. An input that is then left out is in no
            term.
    """

    needs_lags: ClassVar[bool] = True

    output_lags: Lags = 0
    input_lags: Lags | dict[str, Lags] = 0

    def factors(self, layout: Layout) -> list[Factor]:
        outputs, inputs = layout.signals[: layout.outputs], layout.signals[layout.outputs :]
        by_input = self.input_lags
        if not isinstance(by_input, dict):
            by_input = dict.fromkeys(inputs, by_input)
        for name in by_input.keys() - inputs:
            raise unknown("input", name, inputs)
        lags = [*(self.output_lags for _ in outputs), *(by_input.get(name, 0) for name in inputs)]
        factors = [Factor(signal, lag) for signal, some in enumerate(lags) for lag in _listed(some)]
        if Factor(0, 0) in factors:
            raise TermsiftError(f"output_lags has 0, but {outputs[0]}[t] cannot explain itself.")
        if not factors and self.needs_lags:
            raise TermsiftError("There are no lagged signals. Set output_lags or input_lags.")
        return factors

    def history(self, layout: Layout) -> int:
        return max((factor.lag for factor in self.factors(layout)), default=0)

    def signals_read(self, layout: Layout) -> list[int]:
        return sorted({*range(layout.outputs), *(factor.signal for factor in self.factors(layout))})

    def named_factors(self, names: Sequence[str], layout: Layout) -> list[Factor]:
        """Return some of `factors`, in their order, by names such as `y[t-1]`."""
        by_name = {factor_name(factor, layout.signals): factor for factor in self.factors(layout)}
        for name in names:
            if name not in by_name:
                raise unknown("lagged signal", name, by_name)
        return [factor for name, factor in by_name.items() if name in names]

    def whole_samples(self, recordings: Floats, layout: Layout) -> Ints:
        """Return the samples that have all their lags. Gaps are the same throughout a batch."""
        history = self.history(layout)
        return history + whole_rows(recordings[0, self.signals_read(layout)], history)


def lagged_values(recordings: Floats, factors: Sequence[Factor], samples: Ints) -> Floats:
    """Return the lagged table, with shape (recordings, factors, samples)."""
    columns = [recordings[:, factor.signal, samples - factor.lag] for factor in factors]
    return np.ascontiguousarray(np.stack(columns, axis=1))


def check_count(candidates: int, mend: str) -> None:
    if candidates > MOST_CANDIDATES:
        raise TermsiftError(
            f"That makes {candidates:,} candidates, and the limit is {MOST_CANDIDATES:,}. {mend}."
        )


def _listed(lags: Lags) -> list[int]:
    return list(range(1, lags + 1)) if isinstance(lags, int) else sorted(set(lags))
