"""Free runs of a task's models, on its own data and on the same inputs in another order."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from termsift_tasks.algebra.problems import LARGEST
from termsift_tasks.arrays import Floats, Ints
from termsift_tasks.identification.estimate import OutputTask, Subset
from termsift_tasks.jit import kernel
from termsift_tasks.models.model import start_map_for
from termsift_tasks.recording import Recording
from termsift_tasks.simulation import NO_LIMITS, simulate

SMOOTHED_LAGS = 16  # from which the start of a run is estimated in training
MOST_WINDOWS = 2000  # from which the smoothness of an output is judged
LONGEST_TRIAL = 4000  # samples
LEAST_MOVE = 0.03  # of a signal's range
SWING = 1.3  # of the inputs' range, in steps that try a model out
STEPS = (1, -1, 0, -1, 1, 0)
PIECES = (5, 2, 7, 0, 4, 1, 6, 3)  # no piece keeps a neighbour


def free_run_errors(
    task: OutputTask,
    subsets: Sequence[Subset],
    samples: Ints | None = None,
    limits: Floats = NO_LIMITS,
) -> Floats:
    """Return weighted errors as (models, samples), infinite for a model that runs away.

    A run starts at the first of the samples, and again after each gap in the inputs.
    """
    recording = task.recording if samples is None else task.recording.with_samples(samples)
    coefficients = np.zeros((len(subsets), len(task.catalogue)))
    for row, subset in zip(coefficients, subsets, strict=True):
        row[subset.chosen] = subset.coefficients
    simulated, history = np.empty((len(subsets), recording.values.shape[1])), recording.history
    for first, end in recording.runs(task.inputs_read):
        values = np.tile(task.recording.held[:, first - history : end], (len(subsets), 1, 1))
        simulate(values, task.terms, coefficients, history, [task.output], first - history, limits)
        simulated[:, first:end] = values[:, task.output, history:]
    errors = simulated[:, recording.samples] - recording.target(task.output)
    errors[~(abs(errors).max(axis=1) < LARGEST)] = np.inf
    return errors if task.weights is None else errors * np.sqrt(task.weights[recording.samples])


def measured_start_map(recording: Recording, output: int, lags: int, noise: float) -> Floats:
    """`Noise.start_map` from the measurements alone, whose noise has at most this variance."""
    values = recording.values[output]
    if len(values) <= lags or lags < 2:
        return np.empty((0, 0))
    windows = sliding_window_view(values, lags)[:: max(len(values) // MOST_WINDOWS, 1)]
    windows = windows[~np.isnan(windows).any(axis=1)]
    return start_map_for(windows.T, noise, noise) if len(windows) > lags else np.empty((0, 0))


def with_smooth_starts(
    task: OutputTask, start_map: Floats, samples: Ints | None = None
) -> OutputTask:
    """Put estimates in place of the outputs that start each run on these samples."""
    recording = task.recording if samples is None else task.recording.with_samples(samples)
    values, held = task.recording.values.copy(), task.recording.held[task.output]
    for first, end in recording.runs(task.inputs_read):
        lags = slice(first - recording.history, first)
        values[task.output, lags] = held[lags]
        oldest = first - min(recording.history, len(start_map))
        if oldest + len(start_map) <= end:
            smoothed = np.einsum("ij,j->i", start_map, held[oldest : oldest + len(start_map)])
            values[task.output, oldest:first] = smoothed[: first - oldest]
    return task._replace(recording=task.recording.with_values(values))


def other_inputs(recording: Recording, outputs: int, inputs: Sequence[int], swing: float) -> Floats:
    """Return the longest run with its inputs cut up and shuffled. The first outputs stay.

    With a swing they go so many times as far, and then step between their middle and their ends.
    """
    first, end = max(recording.runs(inputs).tolist(), key=lambda run: run[1] - run[0])
    values = recording.held[:, first - recording.history : end][:, :LONGEST_TRIAL].copy()
    pieces = np.array_split(values[outputs:], len(PIECES), axis=1)
    values[outputs:] = np.hstack([pieces[place] for place in PIECES])
    if not swing:
        return values
    low, high = values.min(axis=1, keepdims=True), values.max(axis=1, keepdims=True)
    values[outputs:] = ((high + low) / 2 * (1 - swing) + swing * values)[outputs:]
    steps = np.array([np.roll(STEPS, signal) for signal in range(len(values))])
    steps = (high + low + swing * (high - low) * steps) / 2
    return np.hstack([values, steps.repeat(values.shape[1] // 4, axis=1)])


@kernel
def reversals(values: Floats) -> int:
    """How often a signal turns round, by more than a little of its range."""
    low, high = np.inf, -np.inf
    for value in values:
        low, high = min(low, value), max(high, value)
    count, direction, extreme, least = 0, 1.0, values[0], LEAST_MOVE * (high - low)
    for value in values:
        if direction * (value - extreme) > 0:
            extreme = value
        elif direction * (extreme - value) > least:
            count, direction, extreme = count + 1, -direction, value
    return count


def long_run_variance(errors: Floats) -> Floats:
    """Return the last axis's mean square, times the number of rows that err together."""
    rows = errors.shape[-1]
    length = min(2 * math.isqrt(rows), rows)
    blocks = errors[..., : rows - rows % length].reshape(*errors.shape[:-1], -1, length)
    together = length * np.square(blocks.mean(axis=-1)).mean(axis=-1)
    return np.fmax(together, np.square(errors).mean(axis=-1))
