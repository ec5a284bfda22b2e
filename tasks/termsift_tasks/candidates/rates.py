"""The candidates of differential equations, and the regressions that stand in for those."""

import math
from dataclasses import dataclass
from typing import Annotated, ClassVar, Literal, Self

import numpy as np
from annotated_types import Ge, Le

from termsift_tasks.algebra.problems import Problems, column_problems, stored_columns
from termsift_tasks.arrays import Floats, Ints
from termsift_tasks.candidates.family import Family
from termsift_tasks.candidates.polynomial import FunctionName, all_products, offered_functions
from termsift_tasks.catalogue import Catalogue
from termsift_tasks.errors import TermsiftError
from termsift_tasks.flow import rate_term_name, runs_of, state_names
from termsift_tasks.recording import Layout
from termsift_tasks.sources.equation import parse_rate_term
from termsift_tasks.streams import Streams
from termsift_tasks.term_set import TermSet
from termsift_tasks.terms import HIGHEST_DEGREE, Factor, Function, Term

USUAL_WINDOW = 50
FEWEST_SAMPLES = 10
MOST_COEFFICIENTS = 20_000  # that are on offer, in all the equations

Order = Annotated[int, Ge(1), Le(2)]


@dataclass(frozen=True, kw_only=True)
class Rates(Family):
    """Differential equations, in which each output's rate is a sum of products such as `x*y`.

    A method with `noise = "auto"`, as `exchange` has, fits their likelihood. Any other chooses
    each equation's terms in the regression that `form` names.

    Attributes:
        degree: the most factors in a term. With 0 there are only `terms` and the constant.
        functions: functions of each signal to offer as further factors, as for `polynomial`.
        terms: further candidates of your own, such as `sin(x)*u` or `1/x`.
        order: 2 for accelerations, whose terms may also hold each output's velocity, as `x'`.
        form: `"differences"` regresses central differences on the terms. `"weak"` averages the
            rates and the terms over windows that overlap, which lowers the noise.
        window: the samples in each of those windows. The default is 50, or a quarter of a short
            recording.
    """

    family: ClassVar[str] = "ode"

    degree: Annotated[int, Ge(0), Le(HIGHEST_DEGREE)] = 3
    functions: tuple[FunctionName, ...] = ()
    terms: tuple[str, ...] = ()
    order: Order = 1
    form: Literal["weak", "differences"] = "weak"
    window: Annotated[int, Ge(5), Le(10**6)] | None = None

    def history(self, layout: Layout) -> int:
        return 0

    def catalogue(self, layout: Layout, rows: int) -> Catalogue:
        """However many factors a user's term has, it counts as simple: someone expects it."""
        terms, listed, names = (
            self.term_set(layout).terms,
            self._listed_terms(layout),
            self.names(layout),
        )
        degrees = tuple(min(len(term), 1) if term in listed else len(term) for term in terms)
        products = [term[:1] if term in listed else term for term in terms]
        return Catalogue(tuple(rate_term_name(t, names) for t in terms), degrees, rows, products)

    def place(self, recordings: Floats, layout: Layout, streams: Streams) -> RateTable:
        """Each recording's last signal is its time, which is NaN between two runs."""
        return RateTable(self, layout)

    def term_set(self, layout: Layout) -> TermSet:
        positive = set(layout.signals) - {layout.signals[s] for s in layout.not_positive}
        factors = tuple(
            Factor(signal, 0, function)
            for signal, name in enumerate(self.names(layout))
            for function in offered_functions(self.functions)
            if function != Function.LOG or name in positive
        )
        count = layout.outputs * math.comb(len(factors) + self.degree, self.degree)
        if count > MOST_COEFFICIENTS:
            raise TermsiftError(
                f"That makes {count:,} candidates in all the equations, and the limit is "
                f"{MOST_COEFFICIENTS:,}. Lower the degree, or give fewer signals."
            )
        products, listed = all_products(factors, self.degree), self._listed_terms(layout)
        return TermSet(list(dict.fromkeys([*products.terms, *listed])), 0) if listed else products

    def names(self, layout: Layout) -> tuple[str, ...]:
        return state_names(layout.signals, layout.outputs, self.order)

    def row_count(self, rows: int) -> int:
        """Return how many rows the regression has for so many samples."""
        if rows < FEWEST_SAMPLES:
            raise TermsiftError(f"{rows} samples are too few. Give at least {FEWEST_SAMPLES}.")
        return rows if self.form == "differences" else max(rows // (self.width(rows) // 5), 2)

    def width(self, samples: int) -> int:
        return self.window or min(max(samples // 4, 5), USUAL_WINDOW)

    def stored_columns(self, layout: Layout) -> int:
        return len(self.term_set(layout).terms)

    def _listed_terms(self, layout: Layout) -> list[Term]:
        return [parse_rate_term(text, self.names(layout)) for text in self.terms]


class RateTable:
    """The regression of each output's rate on the terms. Missing values are interpolated."""

    history = 0

    def __init__(self, family: Rates, layout: Layout) -> None:
        self.family, self.layout, self.terms = family, layout, family.term_set(layout)

    def of(self, index: int) -> Self:
        return self

    def problems(self, recordings: Floats, output: int = 0, start: int = 0) -> Problems:
        tables = np.array([self._table(recording, self.terms, output) for recording in recordings])
        return column_problems(tables[:, 2:], tables[:, 0])

    def targets(self, recordings: Floats, output: int) -> Floats:
        return np.array(
            [self._table(recording, TermSet([()], 0), output)[0] for recording in recordings]
        )

    def _table(self, recording: Floats, terms: TermSet, output: int) -> Floats:
        """Return the rate, and then the terms, with a column for each row of the regression."""
        outputs, family, rows = self.layout.outputs, self.family, recording.shape[1]
        steps = np.nan_to_num(np.diff(recording[-1]))
        runs = [run for run in runs_of(steps) if run.stop - run.start > 2]
        kept = np.concatenate([np.arange(run.start, run.stop) for run in runs])
        times, values = recording[-1], interpolated(recording[: len(self.layout.signals)])
        if family.order == 2:
            velocities = [_gradient(position, times, runs) for position in values[:outputs]]
            values = np.vstack([values[:outputs], velocities, values[outputs:]])
        moving = values[(family.order - 1) * outputs + output]
        columns = stored_columns(terms.problems(values[None]), 0, np.arange(len(terms.terms)))
        centres = kept[np.linspace(0, len(kept) - 1, family.row_count(rows)).round().astype(int)]
        if family.form == "differences":
            return np.vstack([_gradient(moving, times, runs), columns])[:, centres]
        starts, ends = np.array([(run.start, run.stop) for run in runs]).T
        run, width = np.searchsorted(starts, centres, "right") - 1, family.width(rows)
        first = np.maximum(np.minimum(centres - width // 2, ends[run] - width), starts[run])
        windows = np.minimum(first[:, None] + np.arange(width), ends[run, None] - 1)
        return _weak_form(moving, columns, times, windows)


def interpolated(values: Floats) -> Floats:
    """Fill what is missing with straight lines."""
    places, filled = np.arange(values.shape[1]), values.copy()
    for signal in filled:
        if (is_missing := np.isnan(signal)).any():
            signal[is_missing] = np.interp(
                places[is_missing], places[~is_missing], signal[~is_missing]
            )
    return filled


def _gradient(values: Floats, times: Floats, runs: list[slice]) -> Floats:
    rates = np.zeros(len(values))
    for run in runs:
        rates[run] = np.gradient(values[run], times[run], edge_order=2)
    return rates


def _weak_form(moving: Floats, columns: Floats, times: Floats, windows: Ints) -> Floats:
    """Integration by parts moves the derivative from the signal to a bump (1 - s²)⁴."""
    at = times[windows]
    half = (at[:, -1:] - at[:, :1]) / 2
    places, lengths = (at - at[:, :1]) / half - 1, np.gradient(at, axis=1)
    bump = lengths * (1 - places**2) ** 4
    slope = lengths * 8 * places * (1 - places**2) ** 3 / half
    bump, slope = bump / (total := bump.sum(axis=1, keepdims=True)), slope / total
    about_mean = moving[windows] - (bump * moving[windows]).sum(axis=1, keepdims=True)
    averages = [np.einsum("wk,wk->w", column[windows], bump) for column in columns]
    return np.vstack([(slope * about_mean).sum(axis=1), averages])
