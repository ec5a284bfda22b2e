"""Free runs of a task's models: on its own data, and on other likely starts and inputs."""

import math
from collections.abc import Sequence

import numpy as np

from termsift_tasks.algebra.problems import LARGEST
from termsift_tasks.arrays import Floats
from termsift_tasks.identification.estimate import Subset, Task
from termsift_tasks.recording import Recording
from termsift_tasks.simulation import LANES, simulate
from termsift_tasks.terms import TIME

RESTARTS, RESTART_STEPS = 32, 100
LONGEST_TRIAL, LONGEST_ANCHOR = 20_000, 1500  # samples
ANCHOR_SWING, ANCHOR_ROOT = 1.4, 0.06
LINGERING = 1.5  # the gain on an input, before it is clipped to its range
GOLDEN_RATIO = (1 + math.sqrt(5)) / 2
BOUND = 2.0  # times the output's range, from its middle


def free_run_errors(task: Task, starts: Sequence[Subset], first: int = 0) -> Floats:
    """(models, rows from sample `first` on), weighted. Infinite for a model that runs away."""
    whole = task.recording
    rows = whole.samples[whole.samples >= first] - whole.history
    recording = Recording(whole.values, whole.history, rows, whole.start)
    errors = np.empty((len(starts), recording.rows))
    for group in range(0, len(starts), LANES):
        coefficients = _by_candidate(task, starts[group : group + LANES])
        runs = [
            _run(
                task,
                np.tile(whole.values[:, part], (len(coefficients), 1, 1)),
                coefficients,
                part.start,
            )
            for part in recording.stretches
        ]
        errors[group : group + LANES] = np.hstack(runs) - recording.target(task.output)
    errors[~(abs(errors).max(axis=1) < LARGEST)] = np.inf
    return errors if task.weights is None else errors * np.sqrt(task.weights[recording.samples])


def stays_bounded(task: Task, start: Subset, swing: float | None = None) -> bool:
    """From measured states all over the data, and on other inputs that swing so many times as far.

    Without a swing, only the measured inputs are tried.
    """
    recording, coefficients = task.recording, _by_candidate(task, [start])
    stretch = _longest_stretch(recording)[:, :LONGEST_TRIAL]
    target = recording.target(task.output)
    middle, reach = (target.max() + target.min()) / 2, BOUND * (swing or 1) * np.ptp(target)
    whole = _wider_inputs(stretch, task.output, swing) if swing else stretch[None].copy()
    runs = (_run(task, trial, coefficients, 0) for trial in (whole, _restarts(recording)))
    return all(abs(run - middle).max() <= reach for run in runs)


def anchored(task: Task, guide: Task, start: Subset) -> Task:
    """With more rows, of little weight: a bounded model's free run on wider inputs.

    A polynomial that is fitted to the data alone may do anything just beyond them.
    """
    recording, history = task.recording, max(task.recording.history, guide.recording.history)
    stretch = _longest_stretch(guide.recording)[:, :LONGEST_ANCHOR]
    if stretch.shape[1] < 2 * history or (task.terms.arrays.signals == TIME).any():
        return task
    wider = _wider_inputs(stretch, task.output, ANCHOR_SWING)[-1:]
    _run(guide, wider, _by_candidate(guide, [start]), 0)
    values = np.hstack([recording.values, np.full((len(stretch), 1), np.nan), wider[0]])
    added = np.arange(recording.values.shape[1] + 1 + history, values.shape[1])
    joined = Recording(
        values, recording.history, np.append(recording.samples, added) - recording.history
    )
    roots = np.ones(recording.rows) if task.roots is None else task.roots
    return task._replace(
        recording=joined,
        problems=joined.problems(task.terms, task.output),
        roots=np.append(roots, np.full(len(added), ANCHOR_ROOT * roots.mean())),
        rules=task.rules._replace(rows=joined.rows),
    )


def _longest_stretch(recording: Recording) -> Floats:
    return recording.values[:, max(recording.stretches, key=lambda part: part.stop - part.start)]


def _by_candidate(task: Task, starts: Sequence[Subset]) -> Floats:
    coefficients = np.zeros((len(starts), len(task.catalogue)))
    for own, start in zip(coefficients, starts, strict=True):
        own[start.chosen] = start.coefficients
    return coefficients


def _run(task: Task, recordings: Floats, coefficients: Floats, start: int) -> Floats:
    simulate(recordings, task.terms, coefficients, task.terms.history, [task.output], start)
    return recordings[:, task.output, task.terms.history :]


def _restarts(recording: Recording) -> Floats:
    """Short recordings that begin at measured states."""
    firsts = np.arange(0, recording.rows, -(-recording.rows // RESTARTS))[:, None]
    lags = recording.samples[firsts] + np.arange(-recording.history, 0)
    ahead = recording.samples[np.minimum(firsts + np.arange(RESTART_STEPS), recording.rows - 1)]
    return np.ascontiguousarray(recording.values[:, np.hstack([lags, ahead])].transpose(1, 0, 2))


def _wider_inputs(stretch: Floats, output: int, swing: float) -> Floats:
    """Recordings whose inputs swing further. The last is the least like the measured one.

    They run as measured, shuffled, at half the speed, upside down, and lingering at their ends.
    An input of only two levels keeps them.
    """
    low, high = stretch.min(axis=1, keepdims=True), stretch.max(axis=1, keepdims=True)
    has_two_levels = ((stretch == low) | (stretch == high)).all(axis=1, keepdims=True)
    means, samples = stretch.mean(axis=1, keepdims=True), stretch.shape[1]
    # Blocks in the order of the golden ratio's multiples meet new neighbours.
    blocks = np.arange(samples) // max(math.isqrt(samples) // 2, 1)
    shuffled = stretch[:, np.argsort(blocks * GOLDEN_RATIO % 1, kind="stable")]
    slower, mirrored = np.hsplit(np.repeat(shuffled, 2, axis=1), 2), low + high - shuffled
    lingering = np.clip(means + LINGERING * (np.array([stretch, mirrored]) - means), low, high)
    variants = np.array([stretch, shuffled, *slower, mirrored, *lingering])
    variants = np.where(has_two_levels, variants, means + swing * (variants - means))
    variants[:, output] = stretch[output]
    return variants
