"""A user's function as a candidate family."""

from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Self

import numpy as np

from termsift_tasks.algebra.problems import Problems, column_problems
from termsift_tasks.arrays import Floats, Words
from termsift_tasks.candidates.family import Family
from termsift_tasks.catalogue import Catalogue, plain_catalogue
from termsift_tasks.errors import FunctionFailed, TermsiftError
from termsift_tasks.recording import Layout
from termsift_tasks.sources.source import Source
from termsift_tasks.streams import Streams, as_generator
from termsift_tasks.terms import CONSTANT
from termsift_tasks.user_code import recording_failure

TRIAL_REPLICATIONS = 20


@dataclass(frozen=True, kw_only=True)
class CustomFamily(Family):
    """`function(signals, rng, **options)` returns each candidate's column by name.

    The columns end with the last sample, and are shorter than the signals by the longest lag.

    Attributes:
        function: the function, or its name as `"module:function"`.
        options: its keyword arguments. Any other key of the table is one too.
    """

    family: ClassVar[str] = "function"

    function: Any
    options: dict[str, Any] = field(default_factory=dict)
    names: tuple[str, ...] = field(default=(), init=False)
    longest_lag: int = field(default=0, init=False)

    def try_on(self, source: Source) -> None:
        """Learn the names and the longest lag from the first data on which the function works."""
        layout, reason = source.layout(), "every system diverged"
        for replication in range(TRIAL_REPLICATIONS):
            streams = Streams(0, np.array([replication]))
            try:
                recordings, diverged = source.record(streams)
                if diverged[0]:
                    continue
                with recording_failure():
                    columns = self.columns(recordings[0], layout, streams.states("candidates")[0])
                    rows = min(map(len, columns.values()))
            except FunctionFailed as failure:
                reason = str(failure)
                continue
            object.__setattr__(self, "names", tuple(columns))
            object.__setattr__(self, "longest_lag", max(layout.samples - rows, 0))
            return
        raise TermsiftError(f"The function gave no candidates on trial data ({reason}). Mend it.")

    def columns(self, recording: Floats, layout: Layout, state: Words) -> dict[str, Any]:
        signals = dict(zip(layout.signals, recording.copy(), strict=False))
        columns = self.function(signals, as_generator(state), **self.options)
        if not hasattr(columns, "items") or CONSTANT in columns:
            raise ValueError("return a dict of columns by name, without the constant")
        return {str(name): column for name, column in columns.items()}

    def history(self, layout: Layout) -> int:
        return self.longest_lag

    def catalogue(self, layout: Layout, rows: int) -> Catalogue:
        return plain_catalogue(list(self.names), rows)

    def place(self, recordings: Floats, layout: Layout, streams: Streams) -> CustomCandidates:
        return CustomCandidates(self, layout, streams.states("candidates"), self.longest_lag)

    def stored_columns(self, layout: Layout) -> int:
        return len(self.names)


@dataclass
class CustomCandidates:
    """A user's family, with the random state that it has for each recording of a batch."""

    family: CustomFamily
    layout: Layout
    states: Words
    history: int

    def of(self, index: int) -> Self:
        return replace(self, states=self.states[index, None])

    def problems(self, recordings: Floats, output: int = 0, start: int = 0) -> Problems:
        names, targets = self.family.names, recordings[:, output, self.history :]
        stored = np.empty((len(recordings), len(names), targets.shape[1]))
        for table, recording, state in zip(stored, recordings, self.states, strict=True):
            with recording_failure():
                columns = self.family.columns(recording, self.layout, state)
                if set(columns) != set(names):
                    raise ValueError("return the same names in every replication")
                for row, name in zip(table, names, strict=True):
                    row[:] = np.asarray(columns[name])[-len(row) :]
                    if not np.isfinite(row).all():
                        raise ValueError(f"the column {name!r} has NaN or infinity")
        return column_problems(stored, targets)
