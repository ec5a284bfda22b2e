"""The contract of everything that gives a study its data."""

from abc import ABC, abstractmethod
from dataclasses import replace
from typing import Any, NamedTuple, Self, cast

from termsift_tasks.arrays import Flags, Floats, Ints
from termsift_tasks.catalogue import Catalogue
from termsift_tasks.recording import Layout
from termsift_tasks.streams import Streams
from termsift_tasks.terms import Sum


class Draw(NamedTuple):
    """What a source gives for some replications."""

    recordings: Floats  # (replications, signals, samples); further signals may follow, unnamed
    diverged: Flags


class Source(ABC):
    """Where the data of a study's replications come from."""

    @abstractmethod
    def layout(self) -> Layout: ...

    @abstractmethod
    def record(self, streams: Streams) -> Draw:
        """Return the data of some replications, each of which depends on its own streams alone."""

    @property
    def order(self) -> int:
        """The order of its differential equations, or 0.

        With one, a recording ends with its time.
        """
        return 0

    def truth(self) -> dict[str, float] | None:
        """Return the coefficient of each true term by name, where they are known."""
        return None

    @property
    def draws_truth(self) -> bool:
        """Whether each replication has true terms of its own, so that `truth` is None."""
        return False

    def drawn_truth(self, streams: Streams, catalogue: Catalogue) -> Floats:
        """Return each replication's true coefficients, as (replications, candidates)."""
        raise NotImplementedError

    def equation_terms(self) -> Sum | None:
        """Return the terms without noise, if it has an equation.

        Unlike `truth`, they may be switched.
        """
        return None

    def with_samples(self, samples: int) -> Self:
        """Return the same system, recorded for another length."""
        return replace(cast(Any, self), samples=samples)

    def noise_free(self, streams: Streams) -> Floats | None:
        """Return what the same inputs would give without any noise, if that is known."""
        return None

    def drawn_samples(self) -> int:
        """Return the length of a recording while it is being made."""
        return self.layout().samples

    def has_gaps(self) -> bool:
        return False

    def row_count(self, samples: int, history: int) -> int:
        """Return how many rows are fitted, from `samples` with lags up to `history`."""
        return samples - history

    def fitted_rows(self, samples: int, history: int, streams: Streams) -> Ints | None:
        """Return each replication's rows of the lagged table, or None if all are fitted."""
        return None
