"""Find rows that were given more than once. A copy is no evidence, yet a criterion counts it."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from termsift.tables.messages import listed
from termsift.tables.signals import Signals
from termsift_tasks.arrays import Floats, Ints

# A coarse sensor repeats short stretches by chance, and long ones among a few levels.
STRETCH_CHANGES, STRETCH_LEVELS = 24, 12
INPUT_LEVELS = 8
HARMLESS_SHARE = 0.1  # of a table's rows; real tables have a few equal ones
MIXER = np.uint64(0x9E3779B97F4A7C15)


def counted_once(signals: Signals, is_series: bool = True) -> Signals:
    """The signals without their copied rows, each of which is given the place of its original."""
    values = signals.values
    originals = _originals(values, signals.outputs, is_series)
    if originals is None:
        return signals
    is_border = np.isnan(values).all(axis=0) & is_series
    is_copy = (originals != np.arange(len(originals))) & ~is_border
    kept = np.flatnonzero(~is_copy & ~is_border)
    # Where one export goes on from the end of another, lags may cross.
    is_gap = (originals[kept[1:] - 1] != kept[:-1]) & is_series
    moved = np.full(len(originals), len(kept) + is_gap.sum())
    moved[kept] = np.arange(len(kept)) + np.cumsum(np.append(0, is_gap))
    places = moved[originals if signals.places is None else originals[signals.places]]
    once = np.full((len(values), places.max() + 1), np.nan)
    once[:, moved[kept]] = values[:, kept]
    where = listed(np.flatnonzero(is_copy).tolist(), signals.label)
    note = f"Rows that repeat earlier ones exactly count once: {where}."
    groups = None if signals.groups is None else signals.groups[kept]
    findings = (*signals.findings, note)
    return signals._replace(values=once, places=places, findings=findings, groups=groups)


def merged_rows(
    table: Floats, target: Floats, weights: Floats | None
) -> tuple[Floats, Floats, Floats | None]:
    """A table in which each row has the weights of its copies, as scikit-learn expects."""
    if not _has_ties(target):
        return table, target, weights
    originals = _originals(np.vstack([target, table.T]), 1, is_series=False)
    if originals is None:
        return table, target, weights
    kept = np.unique(originals)
    sums = np.bincount(originals, weights)[kept].astype(np.float64)
    return table[kept], target[kept], sums if weights is not None or np.ptp(sums) else None


def _originals(values: Floats, outputs: int, is_series: bool) -> Ints | None:
    """For each sample, the first of which it is a copy, or itself. None if there is no copy."""
    if not _has_ties(values[0]) or not _has_ties(keys := _hashed(_bits(values))):
        return None
    originals = _first_equal(keys)
    distinct = np.unique(originals)
    are_few = len(distinct) > (1 - HARMLESS_SHARE) * len(keys)
    if is_series or are_few or not _inputs_tell_apart(values[outputs:, distinct]):
        originals = _copied_stretches(keys)
    return None if (originals == np.arange(len(keys))).all() else originals


def _inputs_tell_apart(inputs: Floats) -> bool:
    """Whether equal inputs always came with an equal output, which noise would not allow."""
    is_fine = any(len(np.unique(column)) >= INPUT_LEVELS for column in inputs)
    return is_fine and len(np.unique(_hashed(_bits(inputs)))) >= 0.95 * inputs.shape[1]


def _copied_stretches(keys: Ints) -> Ints:
    """Find stretches that occur twice, and follow each both ways for as long as it agrees."""
    originals = np.arange(len(keys))
    changes = np.flatnonzero(np.append(True, keys[1:] != keys[:-1]))
    if len(changes) <= STRETCH_CHANGES:
        return originals
    held = _hashed(np.array([keys[changes], np.diff(changes, append=len(keys))]))
    firsts = _first_equal(_hashed(sliding_window_view(held, STRETCH_CHANGES).T))
    again = np.flatnonzero(firsts != np.arange(len(firsts)))
    levels = np.sort(sliding_window_view(keys[changes], STRETCH_CHANGES)[again])
    again = again[(np.diff(levels) != 0).sum(axis=1) >= STRETCH_LEVELS - 1]
    starts, shifts = changes[again], changes[again] - changes[firsts[again]]
    ends = changes[again + STRETCH_CHANGES - 1]
    place = stop = 0
    while place < len(starts):
        start, shift = max(starts[place], stop), shifts[place]
        first = max(stop, shift)
        start -= _agreeing(keys[first:start][::-1], keys[first - shift : start - shift][::-1])
        stop = start + _agreeing(keys[start:], keys[start - shift : -shift])
        originals[start:stop] = originals[start - shift + np.arange(stop - start) % shift]
        place = max(int(np.searchsorted(ends, stop)), place + 1)
    return originals


def _agreeing(these: Ints, those: Ints) -> int:
    return int(np.append(these != those, True).argmax())


def _has_ties(values: Floats | Ints) -> bool:
    ordered = np.sort(values)
    return bool((ordered[1:] == ordered[:-1]).any())


def _first_equal(keys: Ints) -> Ints:
    _, firsts, kinds = np.unique(keys, return_index=True, return_inverse=True)
    return firsts[kinds]


def _bits(values: Floats) -> Ints:
    """The numbers as integers that are equal if they are, whatever the sign of a zero or a NaN."""
    return np.where(np.isnan(values), np.nan, values + 0.0).view(np.int64)


def _hashed(rows: Ints) -> Ints:
    """Hash each column into one number."""
    mixed = np.zeros(rows.shape[1], np.uint64)
    for row in rows:
        mixed = (mixed ^ row.view(np.uint64)) * MIXER
        mixed ^= mixed >> np.uint64(29)
    return mixed.view(np.int64)
