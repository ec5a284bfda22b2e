"""Variables that follow from other stored ones, and so need no replication to run again.

Their formulas are in the core's `replication/scoring.py`. This module finds their inputs in a
chunk. Every array here is one method's, by slot and row.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from termsift.store.grid import Chunk
from termsift.store.store import Store
from termsift.study.study import Study
from termsift_tasks.arrays import Floats
from termsift_tasks.replication.scoring import from_counts, optimality_gap, score_terms, truth_among
from termsift_tasks.replication.variables import Status

Read = Callable[[str, int], NDArray[Any]]  # gives a chunk's values of a variable and a method


def _optimality_gaps(store: Store, chunk: Chunk, method: int, read: Read) -> Floats:
    slots, gaps = store.grid.slots(chunk.group), store.blank("optimality_gap")
    exact_by_slot = np.where(slots >= 0, store.optimum_from[slots, method], -1)
    for exact in np.unique(exact_by_slot[exact_by_slot >= 0]).tolist():
        found = optimality_gap(read("score", method), read("score", exact), read("proven", exact))
        gaps[exact_by_slot == exact] = found[exact_by_slot == exact]
    return gaps


# These compare two methods, which separate runs may have computed. Only the chunk then has both,
# so they are derived again whenever any method's rows change.
ACROSS_METHODS = {"optimality_gap": _optimality_gaps}


def fill_term_scores(
    study: Study, store: Store, chunk: Chunk, name: str, method: int, read: Read, out: Floats
) -> None:
    """Compute one of `TermScores` from the stored models, for a store that lacks it."""
    status, selected, coefficients = (
        read(variable, method) for variable in ("status", "selected", "coefficient")
    )
    for slot, cell in enumerate(store.grid.slots(chunk.group).tolist()):
        rows, experiment = status[slot] == Status.OK, study.experiments[cell]
        if rows.any() and experiment.true_coefficients is not None:
            rules, places = experiment.rules[study.methods[method]], study.term_places(cell)
            is_chosen = (selected[slot, rows].take(places, 1) == 1) & rules.offered
            chosen = np.where(is_chosen, coefficients[slot, rows].take(places, 1), 0)
            truth = truth_among(experiment.catalogue.names, experiment.true_coefficients)
            out[slot, rows] = getattr(score_terms(is_chosen, chosen, rules.free, truth), name)


def fill_from_counts(
    study: Study, store: Store, chunk: Chunk, name: str, method: int, read: Read, out: Floats
) -> None:
    """Compute one of `FROM_COUNTS` anew, for a store that `has_older_scores`."""
    missed, spurious = read("missed", method), read("spurious", method)
    for slot, cell in enumerate(store.grid.slots(chunk.group).tolist()):
        rows, true = missed[slot] >= 0, study.experiments[cell].true_coefficients
        if rows.any() and true is not None:
            counts = np.array(len(true)), missed[slot, rows], spurious[slot, rows]
            out[slot, rows] = from_counts(*counts)[name]
