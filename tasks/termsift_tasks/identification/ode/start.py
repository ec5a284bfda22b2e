"""From a recording to a grid, a first path and a first guess of the noise."""

from collections.abc import Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from termsift_tasks.arrays import Flags, Floats
from termsift_tasks.candidates.rates import interpolated
from termsift_tasks.errors import TermsiftError
from termsift_tasks.flow import input_stages
from termsift_tasks.identification.estimate import Subset
from termsift_tasks.identification.ode.collocation import Grid
from termsift_tasks.identification.ode.fitter import QUIETEST, FlowFitter, Path
from termsift_tasks.identification.ode.smoother import Variances
from termsift_tasks.term_set import TermSet
from termsift_tasks.terms import Sum

LONGEST_GAP = 8  # usual steps. Beyond it a new run begins, since a first path could be far off.
DIFFERENCES = 6  # their order, which leaves little of a smooth signal
SPIKE = 6.0  # standard deviations
NEIGHBOURS = 5  # on each side
NO_TERMS = Subset(np.empty(0, np.int64), np.empty(0))


def grid_of(recording: Floats, outputs: int, holds_inputs: bool) -> Grid:
    """The recording's last signal is its time. A missing time or input ends a run."""
    is_usable, times = ~np.isnan(recording[outputs:]).any(axis=0), recording[-1]
    runs = np.cumsum(~is_usable)
    known = np.flatnonzero(is_usable & ~np.isnan(recording[:outputs]).all(axis=0))
    gaps, is_joined = np.diff(times[known]), np.diff(runs[known]) == 0
    if is_joined.sum() < 2:
        raise TermsiftError("No three samples follow one another. Give more data, with fewer gaps.")
    is_joined &= gaps <= LONGEST_GAP * np.median(gaps[is_joined])
    goes_on = np.zeros(len(times), np.bool_)
    goes_on[known[0] : known[-1]] = np.repeat(is_joined, np.diff(known))
    samples = np.flatnonzero(goes_on | np.roll(goes_on, 1))
    steps = np.where(goes_on[samples[:-1]], np.diff(times[samples]), 0)
    values = np.ascontiguousarray(recording[:-1, samples])
    return Grid(
        steps, values[:outputs], input_stages(values[outputs:], steps, holds_inputs), samples
    )


def first_path(grid: Grid, order: int) -> Path:
    """Return a path without any term, on which each output wanders freely."""
    step, spreads = np.median(grid.steps[grid.steps > 0]), np.nanvar(grid.measured, axis=1)
    sensor = np.maximum(
        [_sensor_variance(grid, signal) for signal in grid.measured], QUIETEST * spreads
    )
    states = np.pad(interpolated(grid.measured), [(0, (order - 1) * len(spreads)), (0, 0)])
    start = np.concatenate([spreads, spreads / step**2][:order])
    inside = np.concatenate(
        [1e-12 * spreads, 1e-4 * spreads / step**2] if order == 2 else [spreads / 100]
    )
    return Path(np.inf, NO_TERMS, grid, states, Variances(sensor, inside / step, start))


def hidden_path(equations: Sequence[Sum], order: int, grid: Grid) -> Path:
    """The true path that known equations and the measurements make most likely."""
    terms = TermSet(
        [(), *dict.fromkeys(term for equation in equations for term in equation if term)], 0
    )
    numbered = sorted(
        (output * len(terms.terms) + terms.places[term], value)
        for output, equation in enumerate(equations)
        for term, value in equation.items()
    )
    subset = Subset(
        np.array([j for j, _ in numbered], np.int64), np.array([c for _, c in numbered])
    )
    fitter = FlowFitter(terms, len(equations), order, None)
    with np.errstate(all="ignore"):
        free = fitter.fit(first_path(grid, order), 4, holds_sensor=True)
        path = fitter.fit(free._replace(subset=subset))
        path = fitter.sharpened(path) if path.score < np.inf else path
    return path if path.score < np.inf else free


def spikes(grid: Grid) -> Flags:
    """Mark the values that stand far out from their neighbours, as (outputs, nodes)."""
    found = np.zeros(grid.measured.shape, np.bool_)
    for values, marks in zip(grid.measured, found, strict=True):
        known, width = np.flatnonzero(~np.isnan(values)), 2 * NEIGHBOURS + 1
        windows = sliding_window_view(np.pad(values[known], NEIGHBOURS, "reflect"), width)
        middle = np.sort(windows)[:, NEIGHBOURS]
        local = np.sort(abs(windows - middle[:, None]))[:, NEIGHBOURS] / 0.6745
        scale = np.maximum(local, np.sqrt(_sensor_variance(grid, values)))
        marks[known] = (abs(values[known] - middle) > SPIKE * scale) & (scale > 0)
    return found


def _sensor_variance(grid: Grid, values: Floats) -> float:
    """Estimate it from divided differences. The largest tenth may be the signal's own."""
    known = np.flatnonzero(~np.isnan(values))
    times, runs = (
        np.cumsum(np.append(0, lengths))[known] for lengths in (grid.steps, grid.steps == 0)
    )
    order = min(DIFFERENCES, int(np.bincount(runs).max()) - 1)
    first = np.flatnonzero(runs[order:] == runs[: len(runs) - order])
    windows = np.arange(order + 1)[:, None] + first
    places = (times[windows] - times[first]) / np.median(grid.steps[grid.steps > 0])
    weights = np.array(
        [1 / np.delete(place - places, j, 0).prod(axis=0) for j, place in enumerate(places)]
    )
    differences = (weights * (values[known][windows] - values[known][first])).sum(axis=0)
    squares = np.sort(differences**2 / np.square(weights).sum(axis=0))
    return float(squares[: len(squares) - len(squares) // 10].mean() / 0.623)  # as if normal
