"""Lay out some outputs' tasks as the filter and the likelihood read them."""

import functools
import math
from collections.abc import Sequence

import numpy as np

from termsift_tasks.algebra.problems import Problem
from termsift_tasks.algebra.qr import SMALLEST_RSS
from termsift_tasks.arrays import Ints
from termsift_tasks.identification.estimate import EXACT_FIT, OutputTask
from termsift_tasks.identification.likelihood.linearized_fit import (
    Observations,
)
from termsift_tasks.identification.likelihood.whitening import depths_of
from termsift_tasks.models.kalman import Measurements
from termsift_tasks.term_set import TermArrays, TermSet

NOTHING_HIDDEN = Measurements(
    np.empty((1, 0)), 0, 0, np.empty((0, 2), np.int64), np.empty((1, 0)), np.zeros(1), np.zeros(1)
)


@functools.lru_cache(maxsize=64)
def hidden_lags(terms: TermSet, first: int, outputs: int) -> Ints:
    """Return each factor's lag if it is a hidden output, or else 0, as (terms, degree)."""
    signals = terms.arrays.signals
    return np.where((signals >= first) & (signals < first + outputs), terms.arrays.lags, 0)


@functools.lru_cache(maxsize=64)
def as_traced(terms: TermSet, first: int, outputs: int, signals: int, depth: int) -> TermArrays:
    """The candidates as `Trace` has them."""
    arrays, lags = terms.arrays, hidden_lags(terms, first, outputs)
    is_tracked = (lags > 0) & (lags <= depth)
    slots = (depth - lags) * outputs + arrays.signals - first
    return arrays._replace(
        signals=np.where(is_tracked, signals + slots, arrays.signals),
        lags=np.where(is_tracked, 0, arrays.lags),
    )


def observations(tasks: Sequence[OutputTask], hides: bool) -> Observations:
    values, offsets, stride, targets = tasks[0].problems
    samples = [task.recording.samples for task in tasks]
    roots = np.concatenate(
        [np.ones(t.recording.rows) if t.roots is None else t.roots for t in tasks]
    )
    squares = np.array([np.square(task.problems.targets).sum() for task in tasks])
    return Observations(
        _measurements(tasks) if hides else NOTHING_HIDDEN,
        Problem(values[0], offsets, stride, targets[0]),
        np.concatenate(samples),
        roots,
        np.concatenate([depths_of(of_output) for of_output in samples]),
        roots,
        np.cumsum([0, *map(len, samples)]),
        np.maximum(EXACT_FIT * squares, SMALLEST_RSS),
    )


def _measurements(tasks: Sequence[OutputTask]) -> Measurements:
    """Each task has its own output's outliers as gaps. An output that is not hidden is held."""
    first, recording = tasks[0], tasks[0].recording
    values, loudness = np.array(recording.values), np.ones((len(tasks), recording.values.shape[1]))
    if first.outputs > len(tasks):
        values[: first.outputs] = recording.held[: first.outputs]
    for task, by_sample in zip(tasks, loudness, strict=True):
        values[task.output] = task.recording.values[task.output]
        if task.roots is not None:
            by_sample[:] = np.interp(
                np.arange(len(by_sample)), task.recording.samples, task.roots**-2.0
            )
    if len(tasks) > 1:
        values[first.outputs :] = np.max(
            [t.recording.values[first.outputs :] for t in tasks], axis=0
        )
        samples = np.unique(np.concatenate([task.recording.samples for task in tasks]))
        recording = recording.with_values(values).with_samples(samples)
    runs = recording.runs(first.inputs_read)
    means, variances = np.array([task.moments for task in tasks]).T.copy()
    return Measurements(values, first.output, recording.history, runs, loudness, means, variances)


def without_starts(data: Observations) -> Observations:
    """A run's first innovations are mostly the error of its start, and lack the sensor's colour.

    A spare mode of a false model could absorb them. So under colour the other rows stand for them.
    """
    runs = data.measured.runs
    first, end = runs[np.searchsorted(runs[:, 0], data.samples, "right") - 1].T
    counts = data.samples - first >= np.minimum(2 * data.measured.history, (end - first) // 10)
    return data._replace(coloured_roots=data.roots * counts / math.sqrt(counts.mean()))
