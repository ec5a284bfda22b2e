"""Models that a search by single moves is slow to reach, and from which it can set out instead."""

import functools
from collections import defaultdict
from collections.abc import Iterator
from itertools import combinations

import numpy as np

from termsift_tasks.arrays import Ints
from termsift_tasks.catalogue import Catalogue
from termsift_tasks.identification.estimate import OutputTask
from termsift_tasks.terms import Factor, Term

HIGHEST_COMMON_ORDER = 3


def without_common_factors(task: OutputTask, chosen: Ints) -> list[Ints]:
    """What a model would be if both sides of its equation shared a factor of order 1, 2 or 3.

    Least squares whitens coloured noise by adding delayed copies of all the true terms. So each
    term loses its latest copies. There is no such model if no term has a copy.
    """
    delays = defaultdict[int, list[int]](list)
    shapes, places = _shapes_and_places(task.catalogue)
    for shape, delay in (shapes[j] for j in chosen.tolist() if shapes):
        delays[shape].append(delay)
    spans = {shape: (min(of_shape), max(of_shape)) for shape, of_shape in delays.items()}
    widest = max((last - first for first, last in spans.values()), default=0)
    # The output's own lags follow y[t] itself, so the factor may have cancelled the first of them.
    latest = _term_places(task.catalogue).get((Factor(task.output, 1),)) if widest else None
    if latest is not None and (output := shapes[latest][0]) in spans:
        spans[output] = 1, spans[output][1]
    models = []
    for order in range(1, min(widest, HIGHEST_COMMON_ORDER) + 1):
        kept = (
            places.get((shape, delay))
            for shape, (first, last) in spans.items()
            for delay in range(first, max(last - order, first) + 1)
        )
        models.append(_allowed(task, kept))
    return models


def lower_degrees(task: OutputTask, winner: Ints) -> Iterator[Ints]:
    """The best model by least squares for each degree below that of the winner among them all."""
    degrees = np.resize(task.catalogue.degrees, len(task.rules.free))
    for degree in range(1, degrees[winner].max(initial=0)):
        if lower := task.among(degrees <= degree):
            yield lower.quickly().search().chosen


def multiplied_out(task: OutputTask, chosen: Ints, shifted: list[int]) -> Ints:
    """The terms that these become when an offset is added to some signals."""
    terms, places = task.catalogue.products, _term_places(task.catalogue)
    divisors: set[Term] = {()}
    for term in (terms[j] for j in chosen):
        fixed = [factor for factor in term if factor.signal not in shifted]
        moving = [factor for factor in term if factor.signal in shifted]
        for count in range(len(moving) + 1):
            divisors |= {tuple(sorted([*fixed, *some])) for some in combinations(moving, count)}
    return _allowed(task, map(places.get, divisors))


def _allowed(task: OutputTask, places: Iterator[int | None]) -> Ints:
    free = (j for j in places if j is not None and task.rules.free[j])
    return np.array(sorted({*free, *task.rules.forced.tolist()}), np.int64)


@functools.lru_cache(maxsize=32)
def _term_places(catalogue: Catalogue) -> dict[Term, int]:
    return {term: j for j, term in enumerate(catalogue.products)}


@functools.lru_cache(maxsize=32)
def _shapes_and_places(
    catalogue: Catalogue,
) -> tuple[list[tuple[int, int]], dict[tuple[int, int], int]]:
    """Each product as the number of its shape and a delay, and the way back."""
    numbers: dict[tuple[tuple[int, ...], ...], int] = {}
    shapes = []
    for term in catalogue.products:
        delay = min((factor.lag for factor in term), default=0)
        shape = tuple((factor.signal, factor.lag - delay, factor.function) for factor in term)
        shapes.append((numbers.setdefault(shape, len(numbers)), delay))
    return shapes, {shape: j for j, shape in enumerate(shapes)}
