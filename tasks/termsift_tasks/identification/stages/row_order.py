"""Whether the order of a table's rows says anything about its errors.

Drifting columns seem to explain a drifting output, unless the errors may be coloured. But sorting
also makes neighbours alike, and colour then explains the output in place of its true terms. A sort
smooths only its key, about which all else jumps. In a series the columns drift by themselves.
"""

import math
from itertools import chain

import numpy as np

from termsift_tasks.algebra.least_squares import least_squares
from termsift_tasks.algebra.problems import NO_FACTOR
from termsift_tasks.algebra.repeats import distinct_rows
from termsift_tasks.arrays import Floats
from termsift_tasks.identification.estimate import OutputTask
from termsift_tasks.identification.stages.groups import group_means

# That each test finds drift in a plain table. A sort that is recognised overrules the second.
WANDER_CHANCE, PERSIST_CHANCE = 0.01, 0.05
ONE_WAY = 0.75  # of a sort key's changes, while the others begin a new block
MOST_MIXED = 5  # columns in a sort key
MOST_VALUES = 2**22  # that are looked at in a large table


def order_counts(task: OutputTask) -> bool:
    """It does if there is a clock, or if the columns themselves drift."""
    if task.recording.history:
        return True
    if distinct_rows(task.problems, task.rules.offered):
        return False
    if task.has_clock:
        return True
    table = _output_and_columns(task)
    if _two_wander(table):
        return True
    ranks = _ranks(table)
    if task.groups is not None:  # their levels have a model of their own
        ranks -= group_means(ranks, task.groups[task.recording.samples[: table.shape[1]]])
    persistence = _persistence_beside_output(ranks)
    mixed = table[1 + np.argsort(-persistence, kind="stable")[:MOST_MIXED]]
    return _stands_out(persistence, PERSIST_CHANCE) and not _is_sorted(table[0], mixed)


def _output_and_columns(task: OutputTask) -> Floats:
    """Only the first rows of a large table are taken."""
    values, offsets, stride, targets = task.problems
    starts = np.unique(offsets[task.rules.offered])
    starts = starts[starts != NO_FACTOR]
    rows = np.arange(min(task.rules.rows, MOST_VALUES // (1 + len(starts))))
    return np.vstack([targets[0, rows], values[0, starts[:, None] + stride * rows]])


def _two_wander(table: Floats) -> bool:
    """Whether a second signal, beside the smoothest, turns less often than rows in any order do.

    Those turn at two rows in three, whatever their distribution. Equal neighbours say nothing.
    """
    signs = np.sign(np.diff(table))
    pairs = signs[:, 1:] * signs[:, :-1]
    goes_on: Floats = (pairs > 0) - abs(pairs) / 3
    others = np.delete(goes_on, _in_standard_errors(goes_on).argmax(), axis=0)
    return _stands_out(_in_standard_errors(np.vstack([others, others.sum(axis=0)])), WANDER_CHANCE)


def _persistence_beside_output(ranks: Floats) -> Floats:
    """Return in standard errors how well earlier rows foretell a column, at equal outputs."""
    rows, columns = ranks.shape[1], ranks[1:]
    reach = math.isqrt(rows) // 2
    sums = np.pad(columns, ((0, 0), (1 + reach, 0))).cumsum(axis=1)
    before = sums[:, reach:-1] - sums[:, :rows]
    levels = np.digitize(ranks[0], np.linspace(-1, 1, math.isqrt(rows) + 1))
    now, before = (table - group_means(table, levels) for table in (columns, before))
    return _in_standard_errors(now * before)


def _is_sorted(output: Floats, columns: Floats) -> bool:
    """Whether the rows are in the order of the output: as it is, rounded or mixed with columns."""
    digits = -math.floor(math.log10(output.std() or 1))
    scaled = (output * 10.0 ** (digits + more) for more in (-1, 0, 1))
    rounded = (cut(column) for column in scaled for cut in (np.round, np.floor))
    mixed = (_smoothest(output, columns[: last + 1]) for last in range(len(columns)))
    keys = chain([output], rounded, mixed)
    return any(_rises_in_blocks(sign * key) for key in keys for sign in (1, -1))


def _smoothest(output: Floats, columns: Floats) -> Floats:
    """The output less the mixture of columns that best explains its usual changes."""
    key, is_usual = output, np.ones(len(output) - 1, np.bool_)
    for _ in range(4):
        fit = least_squares(np.diff(columns)[:, is_usual], np.diff(output)[is_usual])
        key = output - np.einsum("k,kt->t", fit.coefficients, columns)
        sizes = abs(np.diff(key))
        is_usual = sizes <= np.quantile(sizes, ONE_WAY)
    return key


def _rises_in_blocks(key: Floats) -> bool:
    """A series may rise in most rows too, but its falls are no larger than its rises."""
    changes = np.diff(key)
    rises, falls = changes[changes > 0], -changes[changes < 0]
    if len(rises) < max(ONE_WAY * (len(rises) + len(falls)), 2):
        return False
    step = np.median(rises)
    falls = falls[falls > step / 2]  # a fitted key is not exact
    return not len(falls) or bool(falls.mean() > 2 * step)


def _in_standard_errors(parts: Floats) -> Floats:
    """Return each row's sum over its standard error."""
    squares = np.square(parts).sum(axis=1)
    return parts.sum(axis=1) / np.sqrt(np.where(squares, squares, 1))


def _stands_out(scores: Floats, chance: float) -> bool:
    """Whether the largest of these standard normal scores is beyond chance."""
    return any(math.erfc(z / math.sqrt(2)) / 2 * len(scores) < chance for z in np.sort(scores)[-1:])


def _ranks(table: Floats) -> Floats:
    """Rank from -1 to 1, so that the tests hold for any distribution. Ties share a rank."""
    ranks = np.empty(table.shape)
    for ranked, values in zip(ranks, table, strict=True):
        _, places, counts = np.unique(values, return_inverse=True, return_counts=True)
        ranked[:] = ((2 * counts.cumsum() - counts) / len(values) - 1)[places]
    return ranks
