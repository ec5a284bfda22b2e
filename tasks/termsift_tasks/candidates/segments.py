"""Segments of a signal: borders at which its level, its trend or its coefficients change.

A model is that of the middle of the signal, plus what changes beyond each border. A step or a ramp
at any border is the one at time 0, delayed. So no candidate is stored, however many there are.
"""

import functools
import math
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from termsift_tasks.arrays import Flags, Floats
from termsift_tasks.candidates.cuts import Cuts, facing_outwards, nearness, nearness_names
from termsift_tasks.candidates.family import Batch, LaggedFamily, check_count
from termsift_tasks.catalogue import Catalogue
from termsift_tasks.errors import TermsiftError, unknown
from termsift_tasks.ranges import Count
from termsift_tasks.recording import Layout
from termsift_tasks.sources.source import Source
from termsift_tasks.streams import Streams
from termsift_tasks.term_set import TermSet
from termsift_tasks.terms import RAMPS, TIME, Factor, Function, Term, add_term, switches, term_name

MOST_UNASKED_BORDERS = 5000
CHANGES = ("level", "trend", "coefficients")
TREND = (Factor(TIME),)
RAMP_OF = {switch: ramp for ramp, switch in RAMPS.items()}


@dataclass(frozen=True, kw_only=True)
class Segments(LaggedFamily):
    """Steps, ramps and changes of coefficient that set in at a border in time, such as `(t>=380)`.

    Attributes:
        changes: the kinds of change to offer. Only `"coefficients"` needs lags.
        spacing: borders lie at its multiples. The default is 1, or what keeps them to 5,000.
        margin: the fewest rows before the first border, and from the last one on.
    """

    family: ClassVar[str] = "segments"
    needs_lags: ClassVar[bool] = False

    changes: tuple[str, ...] = CHANGES
    spacing: Count | None = None
    margin: Count = 5

    def __post_init__(self) -> None:
        if not self.changes:
            raise TermsiftError(f"changes = [] lets nothing change. List some of {CHANGES}.")
        for change in set(self.changes).difference(CHANGES):
            raise unknown("change", change, CHANGES)

    def terms(self, layout: Layout) -> TermSet:
        lasting, changing = self._lasting_and_changing(layout)
        borders = self._borders(layout)
        check_count(len(borders) * len(changing), "Raise the spacing")
        return _changes(lasting, changing, borders, layout.samples // 2, self.history(layout))

    def catalogue(self, layout: Layout, rows: int) -> Catalogue:
        terms, lasting = self.terms(layout).terms, self._lasting_and_changing(layout)[0]
        degrees = (*map(len, lasting), *[2] * (len(terms) - len(lasting)))
        return Catalogue(tuple(term_name(term, layout.signals) for term in terms), degrees, rows)

    def place(self, recordings: Floats, layout: Layout, streams: Streams) -> TermSet:
        return self.terms(layout)

    def truth(self, source: Source, layout: Layout) -> dict[str, float] | None:
        terms = source.equation_terms()
        if terms is None:
            return source.truth()
        if any(switch.signal != TIME for term in terms for switch in switches(term)):
            return None
        outward, shown = facing_outwards(terms, layout.samples // 2), self._shown(source, layout)
        truth = {t: c for t, c in outward.items() if all(s.at in shown for s in switches(t))}
        for term in [term for term in truth if term[:-1] == TREND and term[-1].is_switch]:
            # t is the ramp t - border, and a step as high as the border.
            slope = truth[_change(TREND, term[-1])] = truth.pop(term)
            add_term(truth, term[-1:], slope * term[-1].at)
        return {term_name(term, layout.signals): c for term, c in truth.items()}

    def reports(self, source: Source) -> tuple[str, ...]:
        return nearness_names("border", source.equation_terms() is not None)

    def report(
        self, batch: Batch, selected: Flags, source: Source, layout: Layout
    ) -> dict[str, NDArray[Any]]:
        borders, lasting = self._borders(layout), self._lasting_and_changing(layout)[0]
        used = selected[:, len(lasting) :].reshape(len(selected), -1, len(borders)).max(axis=1)
        cuts = Cuts(TREND * len(borders), np.array([borders], float), used)
        true = {Factor(TIME, at=border) for border in self._shown(source, layout)}
        spans = np.full((len(selected), 1), float(layout.samples))
        return nearness("border", cuts, None if source.equation_terms() is None else true, spans)

    def stored_columns(self, layout: Layout) -> int:
        """None is stored, unless only some of the rows are fitted."""
        return len(self._borders(layout))

    def _lasting_and_changing(self, layout: Layout) -> tuple[tuple[Term, ...], tuple[Term, ...]]:
        """Return the terms that hold throughout, and those that may also set in at each border."""
        lagged = tuple((factor,) for factor in self.factors(layout))
        trend = (TREND,) if "trend" in self.changes else ()
        changing: tuple[Term, ...] = ((), *trend) if "level" in self.changes else trend
        changing += lagged if "coefficients" in self.changes else ()
        if not changing:
            raise TermsiftError(
                "There are no coefficients to change. Set output_lags or input_lags."
            )
        return ((), *trend, *lagged), changing

    def _shown(self, source: Source, layout: Layout) -> set[float]:
        """Return the true borders that have fitted rows on both sides."""
        true = (s for term in source.equation_terms() or () for s in switches(term))
        history = self.history(layout)
        return {s.at for s in true if s.signal == TIME and history < s.at < layout.samples}

    def _borders(self, layout: Layout) -> range:
        spacing = self.spacing or math.ceil(layout.samples / MOST_UNASKED_BORDERS)
        first = math.ceil((self.history(layout) + self.margin) / spacing) * spacing
        borders = range(first, layout.samples - self.margin + 1, spacing)
        if not borders:
            raise TermsiftError(
                f"{layout.samples} samples leave no border with spacing = {spacing} and "
                f"margin = {self.margin}. Lower these, or use more samples."
            )
        return borders


@functools.lru_cache(maxsize=16)
def _changes(
    lasting: tuple[Term, ...], changing: tuple[Term, ...], borders: range, middle: int, history: int
) -> TermSet:
    steps = [
        Factor(TIME, 0, Function.BELOW if b < middle else Function.AT_LEAST, b) for b in borders
    ]
    return TermSet(
        [*lasting, *(_change(term, step) for term in changing for step in steps)], history
    )


def _change(term: Term, step: Factor) -> Term:
    return (step._replace(function=RAMP_OF[step.function]),) if term == TREND else (*term, step)
