"""What thresholds and borders share: which side a term is on, and how near they are to the truth.

A term is switched on for the outer side of its cut, away from the middle one. Were it on for
nearly all rows, it could stand in for its plain term at no cost, and so report a false cut.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from termsift_tasks.arrays import Flags, Floats
from termsift_tasks.sources.equation import OPPOSITES
from termsift_tasks.terms import Factor, Sum, add_term, switches


class Cuts(NamedTuple):
    """The places at which a family can divide the rows."""

    factors: Sequence[Factor]  # the one that each cut compares
    values: Floats  # (1 or replications, cuts)
    used: Flags  # (replications, cuts): some term of the chosen model switches there


def facing_outwards(terms: Sum, middle: float) -> Sum:
    """Rewrite a sum so that a lone switch that is lower than `middle` is on below its cut."""
    outward: Sum = {}
    for term, weight in terms.items():
        if len(switches(term)) == 1 and term[-1].at < middle:
            below = term[-1]._replace(function=OPPOSITES[term[-1].function])
            add_term(outward, term[:-1], weight)
            add_term(outward, (*term[:-1], below), -weight)
        else:
            add_term(outward, term, weight)
    return outward


def nearness_names(noun: str, knows_truth: bool) -> tuple[str, ...]:
    distances = (f"{noun}_true_to_found", f"{noun}_found_to_true")
    return (f"{noun}s_found", *(distances if knows_truth else ()))


def nearness(
    noun: str, cuts: Cuts, true: set[Factor] | None, spans: Floats
) -> dict[str, NDArray[Any]]:
    """Count the cuts found, and measure how far they are from the true ones, and the reverse.

    Each measure is the largest distance to a nearest counterpart, or NaN if there is no cut. A cut
    without any counterpart on its factor is as far as can be: its signal's range, which `spans`
    has with shape (replications, signals).
    """
    found = cuts.used.sum(axis=1)
    measures = (found,) if true is None else (found, *_distances(cuts, true, spans))
    return dict(zip(nearness_names(noun, true is not None), measures, strict=True))


def _distances(cuts: Cuts, true: set[Factor], spans: Floats) -> tuple[Floats, Floats]:
    signals, lags = np.array([factor[:2] for factor in cuts.factors]).T
    true_to_found, to_true = np.full(len(spans), np.nan), np.full(cuts.used.shape, np.nan)
    for signal, lag, _, threshold, _ in true:
        comparable = cuts.used & (signals == signal) & (lags == lag)
        apart = np.where(comparable, abs(cuts.values - threshold), np.nan)
        nearest = np.where(comparable.any(axis=1), np.fmin.reduce(apart, axis=1), spans[:, signal])
        true_to_found, to_true = np.fmax(true_to_found, nearest), np.fmin(to_true, apart)
    to_true = np.where(cuts.used & np.isnan(to_true), spans[:, signals], to_true)
    return true_to_found, np.fmax.reduce(to_true, axis=1)
