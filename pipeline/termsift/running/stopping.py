"""Run each cell until its measure is precise enough."""

from collections.abc import Callable, Iterable
from functools import reduce

import numpy as np

from termsift.analysis.moments import Moments, is_given
from termsift.store.grid import Chunk
from termsift.store.store import Store
from termsift.store.writing import NEVER, mark_not_needed
from termsift.study.precision import Precision
from termsift.study.sweep import Sweep
from termsift_tasks.arrays import Flags, Ints


def run_to_precision(
    precision: Precision,
    store: Store,
    groups: Iterable[int],
    limit: int,
    compute_up_to: Callable[[Ints], None],
) -> None:
    """Compute these groups from checkpoint to checkpoint, and mark what their cells are spared.

    The stopping points follow from the stored numbers alone, so a resume finds the same ones.

    No cell stops short of what it holds, as it might once a method has been dropped or replaced.
    """
    grid = store.grid
    cells = {group: grid.cells(group).ravel() for group in groups}
    targets = np.zeros(int(np.prod(grid.sweep_shape)), np.int64)
    running = np.zeros(len(targets), bool)
    for members in cells.values():
        running[members] = True
    running[list(grid.left_out)] = False
    is_exempt = ~Sweep(store.labels).matching(precision.where or {})
    held = _held(store, set(cells), len(targets))
    for checkpoint in precision.checkpoints():
        targets[running] = min(checkpoint, limit)
        compute_up_to(targets)
        if checkpoint > limit:
            break
        for group, members in cells.items():
            if (may_stop := running[members] & (held[members] <= checkpoint)).any():
                is_precise = _is_precise(precision, store, group, checkpoint)
                running[members] &= ~(may_stop & (is_precise | is_exempt[members]))
        if not running.any():
            break
    stops, length = np.where(running, NEVER, targets), grid.column_length
    for group, members in cells.items():
        for column in range(int(stops[members].min()) // length, -(-store.replications // length)):
            mark_not_needed(store, Chunk(group, column), stops)


def _held(store: Store, groups: set[int], cells: int) -> Ints:
    """Count each cell's replications, up to the last that any method has finished."""
    held, length = np.zeros(cells, np.int64), store.grid.column_length
    for chunk, record in store.records(lambda chunk: chunk.group in groups).items():
        done = np.logical_or.reduce(store.rows(record).done)
        ends = (chunk.column + 1) * length - done[:, ::-1].argmax(axis=1)
        slots = store.grid.slots(chunk.group)
        has_any = done.any(axis=1) & (slots >= 0)
        np.maximum.at(held, slots[has_any], ends[has_any])
    return held


def _is_precise(precision: Precision, store: Store, group: int, replications: int) -> Flags:
    """Flag the cells of a group whose first so many replications reach the precision."""
    measure, parts = precision.measure, []
    for column in range(-(-replications // store.grid.column_length)):
        chunk = Chunk(group, column)
        length = len(store.grid.replications(chunk, replications))
        values = store.read(chunk, measure)[..., :length]
        given, whole = is_given(values) & np.isfinite(values), values.dtype.kind == "i"
        if precision.against:
            base = [store.methods.index(precision.against)]
            given &= given[:, base]
            values = np.where(given, values, 0) - np.where(given, values[:, base], 0)
        judged = precision.judged(store.methods)
        parts.append(Moments.of(values[:, judged], given[:, judged]))
    total = reduce(Moments.merged, parts)
    cells = zip(total.n, total.squares, strict=True)
    return np.array([precision.is_reached(count, squares, whole) for count, squares in cells])
