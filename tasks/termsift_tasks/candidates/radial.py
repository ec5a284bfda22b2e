"""Radial basis functions of lagged signals: equations 5 and 6 of Grüter and Vesin."""

import functools
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

import numpy as np
from numpy.typing import NDArray

from termsift_tasks.arrays import Flags, Floats, Ints
from termsift_tasks.candidates.family import Batch, LaggedFamily, check_count, lagged_values
from termsift_tasks.candidates.kohonen import organize, training_seconds
from termsift_tasks.catalogue import Catalogue, plain_catalogue
from termsift_tasks.errors import TermsiftError
from termsift_tasks.ranges import Count
from termsift_tasks.recording import Layout
from termsift_tasks.sources.source import Source
from termsift_tasks.streams import Streams, draw_without_replacement
from termsift_tasks.term_set import TermSet
from termsift_tasks.terms import Factor, Function


@dataclass(frozen=True, kw_only=True)
class Radial(LaggedFamily):
    """Radial basis functions: bumps around centres in the space of the lagged signals.

    Attributes:
        centres: how many there are. The terms are `rbf1`, `rbf2` and so on.
        placement: take random rows of the data as centres, or the units of a self-organizing map of
            them, whose time grows with the square of `centres`.
        form: with d the distance from a centre and β its mean, `"gaussian"` is exp(-(d / β)²).
            `"printed"` is Grüter and Vesin's exp(-d / β²), which depends on the data's units.
    """

    family: ClassVar[str] = "rbf"

    centres: Count
    placement: Literal["random", "som"] = "random"
    form: Literal["gaussian", "printed"] = "gaussian"

    def catalogue(self, layout: Layout, rows: int) -> Catalogue:
        check_count(self.centres, "Use fewer centres")
        self._check_rows(layout.samples - self.history(layout))
        return plain_catalogue([f"rbf{i}" for i in range(1, self.centres + 1)], rows)

    def place(self, recordings: Floats, layout: Layout, streams: Streams) -> TermSet:
        factors, samples = self.factors(layout), self.whole_samples(recordings, layout)
        points = lagged_values(recordings, factors, samples)
        centres = np.take_along_axis(points, self._rows(len(samples), streams)[:, None], axis=2)
        if self.placement == "som":
            centres = organize(points, centres, streams.states("map"))
        squares = np.zeros((len(points), self.centres, len(samples)))
        for k in range(len(factors)):
            squares += (points[:, k, None] - centres[:, k, :, None]) ** 2
        widths = np.sqrt(squares).mean(axis=2)
        widths[widths == 0] = 1  # all points coincide, and any width gives a constant
        form = Function.GAUSSIAN if self.form == "gaussian" else Function.EXPONENTIAL
        terms = _unplaced(tuple(factor._replace(function=form) for factor in factors), self.centres)
        return terms.placed(*(np.insert(x, 0, 1, axis=1) for x in (centres.swapaxes(1, 2), widths)))

    def truth(self, source: Source, layout: Layout) -> None:
        return None

    def reports(self, source: Source) -> tuple[str, ...]:
        return ("centre_row",) if self.placement == "random" else ()

    def report(
        self, batch: Batch, selected: Flags, source: Source, layout: Layout
    ) -> dict[str, NDArray[Any]]:
        samples = self.whole_samples(batch.recordings, layout)
        rows = np.insert(samples[self._rows(len(samples), batch.streams)], 0, -1, axis=1)
        return dict.fromkeys(self.reports(source), rows)

    def stored_columns(self, layout: Layout) -> int:
        return self.centres + len(self.factors(layout))

    def seconds(self, layout: Layout) -> float:
        if self.placement == "random":
            return 0.0
        return training_seconds(self.centres, len(self.factors(layout)))

    def _rows(self, available: int, streams: Streams) -> Ints:
        """Draw the rows at which the centres lie, or at which the map's units start."""
        self._check_rows(available)
        return draw_without_replacement(streams.states("centres"), available, self.centres)

    def _check_rows(self, available: int) -> None:
        if self.centres > available:
            raise TermsiftError(
                f"centres = {self.centres} exceeds the {available} rows to draw them from. "
                "Use fewer centres."
            )


@functools.lru_cache(maxsize=16)
def _unplaced(factors: tuple[Factor, ...], centres: int) -> TermSet:
    return TermSet([(), *[factors] * centres], max(factor.lag for factor in factors))
