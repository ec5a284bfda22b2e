"""Samples that a sensor got wrong. They become gaps, and the search is repeated without them.

A wrong sample misleads twice: as a target, and as a lag of the rows that follow. A real shock to
the plant does not, and is kept: the rows after it are explained by its measured value.
"""

import math

import numpy as np

from termsift_tasks.arrays import Flags, Floats, Ints
from termsift_tasks.identification.estimate import Estimate, OutputTask
from termsift_tasks.recording import whole_rows

LIMIT = 5.0  # robust standard deviations
MAD_TO_SD = 1.4826
NEIGHBOURS = 15  # rows on each side, which tell a spike from a noisy spell
GROSS = 10.0  # times the width of the middle 90% of a signal's values, beyond them
LARGEST_SHARE = 0.1
LONGEST_BURST = 50
ROUNDS = 4


def set_aside_outliers(estimate: Estimate) -> Estimate:
    task = estimate.task
    gross = _gross(task)
    suspects = gross.copy()
    suspects[task.output, task.recording.samples[_large(estimate.errors(), estimate)]] = True
    if suspects.any():  # the model may have bent itself to a first sample, which is only a lag
        suspects[task.output, task.recording.samples[0] - 1] = True
    cleaned = estimate
    for _ in range(ROUNDS):
        if not suspects.any() or (without := _without(task, suspects)) is None:
            return estimate
        cleaned, set_aside = without.search(), suspects
        suspects = gross & _is_read(cleaned)[:, None]
        suspects[task.output] = gross[task.output] & _is_unexplained(cleaned, task)
        suspects[task.output] |= _wrong_starts(cleaned.pilot(), task, suspects)
        suspects[task.output] |= _wrong_outputs(cleaned.pilot(), task, suspects)
        if np.array_equal(suspects, set_aside):
            break
    if not suspects.any():
        return estimate
    # Its score on all the rows, if each outlier were explained by a parameter of its own.
    rows, dropped = task.rules.rows, task.rules.rows - cleaned.task.rules.rows
    score = cleaned.score + dropped * math.log(cleaned.rss / (rows - dropped))
    score += 2 * math.log(rows) * set_aside.sum()
    return cleaned if score < estimate.score else estimate


def _gross(task: OutputTask) -> Flags:
    """Mark values far beyond the others, to which a model may bend without an error."""
    values = task.recording.values
    known = np.sort(values[:, task.recording.samples], axis=1)
    tail = task.recording.rows // 20
    low, high = known[:, tail, None], known[:, -1 - tail, None]
    return (high > low) & (abs(2 * values - (high + low)) > (1 + 2 * GROSS) * (high - low))


def _is_read(estimate: Estimate) -> Flags:
    """Mark the inputs that the model reads. The output is judged by its errors."""
    task = estimate.task
    signals = np.arange(len(task.recording.values))
    return np.isin(signals, task.terms.arrays.signals[estimate.chosen]) & (signals != task.output)


def _is_unexplained(cleaned: Estimate, task: OutputTask) -> Flags:
    """Mark the samples with a large error, whatever their neighbours' errors are."""
    errors = task.problems.targets[0] - cleaned.fitted(task.problems)
    sizes = abs(task.recording.by_sample(errors))
    sizes[: task.recording.history] = np.inf
    return sizes > LIMIT * max(
        MAD_TO_SD * _median(abs(errors)), 1e-9 * sizes[task.recording.history :].max()
    )


def _scale(errors: Floats, estimate: Estimate) -> Floats:
    """Return the errors' robust sd by row, or at large ones that of noisier neighbours."""
    sizes, target = abs(errors), estimate.task.problems.targets[0]
    overall = max(MAD_TO_SD * _median(sizes), 1e-9 * abs(target).max())
    scale, large = np.full(len(sizes), overall), np.flatnonzero(sizes > LIMIT * overall)
    if len(large):
        padded = np.pad(sizes, NEIGHBOURS)
        sides = padded[large[:, None, None] + np.arange(NEIGHBOURS) + [[0], [NEIGHBOURS + 1]]]
        scale[large] = np.maximum(MAD_TO_SD * np.median(sides, axis=2).max(axis=1), overall)
        # A coarse sensor reads the same for long, and its steps are no outliers.
        resolution = np.diff(np.unique(target))
        scale = np.maximum(
            scale, resolution.min() / 2 if len(resolution) > 1 else abs(target).max()
        )
    return scale


def _median(values: Floats) -> float:
    return float(np.partition(values, len(values) // 2)[len(values) // 2])


def _large(errors: Floats, estimate: Estimate) -> Flags:
    return abs(errors) > LIMIT * _scale(errors, estimate)


def _without(task: OutputTask, outliers: Flags) -> OutputTask | None:
    """Turn outliers into gaps, or return None if they are too many to be exceptions."""
    recording = task.recording
    is_whole = whole_rows(np.where(outliers, np.nan, 0), recording.history) + recording.history
    kept = np.flatnonzero(np.isin(recording.samples, is_whole))
    if outliers.sum() > LARGEST_SHARE * recording.rows or len(kept) < max(recording.rows / 3, 10):
        return None
    return task.on_rows(kept, np.where(outliers, np.nan, recording.values))


def _errors_on(values: Floats, cleaned: Estimate, task: OutputTask) -> Floats:
    """Return the task's errors if its signals had these values. A gap has no error."""
    problems = task.recording.with_values(values).problems(task.terms, task.output)
    return np.nan_to_num(problems.targets[0] - cleaned.fitted(problems))


def _wrong_starts(cleaned: Estimate, task: OutputTask, known: Flags) -> Flags:
    """Mark wrong samples among those that only supply lags, and so have no error.

    One is wrong if another value for it would take most of the first rows' large errors away.
    """
    recording, output, history = task.recording, task.output, task.recording.history
    values = np.where(known, np.nan, recording.values)
    is_wrong = np.zeros(values.shape[1], np.bool_)

    def errors(sample: int = 0, change: float = 0.0) -> Floats:
        changed = values.copy()
        changed[output, sample] += change
        return _errors_on(changed, cleaned, task)

    now = errors()
    scale = _scale(now, cleaned)
    for first in recording.first_rows[:LONGEST_BURST].tolist():
        rows, gains = slice(first, first + history), {}
        if (abs(now[rows]) > LIMIT * scale[rows]).any():
            for sample in range(recording.samples[first] - history, recording.samples[first]):
                slopes = (errors(sample, scale[first]) - now)[rows]
                gains[sample] = (slopes * now[rows]).sum() ** 2 / (np.square(slopes).sum() or 1)
            best = max(gains, key=gains.__getitem__)
            is_wrong[best] = gains[best] > 0.9 * np.square(now[rows]).sum()
    return is_wrong


def _wrong_outputs(cleaned: Estimate, task: OutputTask, known: Flags) -> Flags:
    """Mark wrong samples, by the errors of a model that they had no part in.

    In each cluster of large errors, samples are replaced by their predictions one after another.
    The cluster keeps as many replacements as leave it with the smallest capped errors.
    """
    recording, output = task.recording, task.output
    values = np.where(known, np.nan, recording.values)

    now, roots = _errors_on(values, cleaned, task), 1.0 if task.roots is None else task.roots
    scale = _scale(now * roots, cleaned) / roots
    large = np.flatnonzero(abs(now) > LIMIT * scale)
    is_wrong = np.zeros(values.shape[1], np.bool_)
    if not len(large):
        return is_wrong
    firsts: Ints = large[np.diff(large, prepend=-np.inf) > recording.history]
    cluster = np.maximum(np.searchsorted(firsts, np.arange(len(now)), "right") - 1, 0)
    turn, costs = np.full(len(now), LONGEST_BURST + 1), []
    for replacements in range(LONGEST_BURST + 1):
        capped = np.where(turn <= replacements, LIMIT**2, np.minimum((now / scale) ** 2, LIMIT**2))
        # Where the following rows cannot tell, the sample goes.
        costs.append(np.bincount(cluster, capped) - 0.01 * replacements)
        still = large[(capped[large] == LIMIT**2) & (turn[large] > replacements)]
        if not len(still):
            break
        rows = still[np.diff(cluster[still], prepend=-1) > 0]
        values[output, recording.samples[rows]] -= now[rows]
        now, turn[rows] = _errors_on(values, cleaned, task), replacements + 1
    is_wrong[recording.samples] = turn <= np.argmin(costs, axis=0)[cluster]
    return is_wrong
