"""Compute stored replications again, and say how far the two agree."""

from collections.abc import Iterator
from enum import IntEnum
from typing import Any

import numpy as np
from numpy.typing import NDArray

from termsift.store.copying import place
from termsift.store.derived import ACROSS_METHODS
from termsift.store.grid import Chunk
from termsift.store.store import Store
from termsift.store.writing import is_missing
from termsift_tasks.arrays import Flags, Ints
from termsift_tasks.replication.batches import Arrays, Numbers, run_replications
from termsift_tasks.replication.experiment import Experiment

TOLERANCE = 1e-6
# A library may reword its messages, and a method that runs alone has no other to be compared with.
UNCOMPARED = ("seconds", "error", "warning", *ACROSS_METHODS)
TIMED_OUT = "Timeout: "  # in a failure that depends on the machine's speed


class Level(IntEnum):
    IDENTICAL = 0
    ROUNDING = 1
    DIFFERENT = 2


class Recomputed:
    """Some replications of a store's cell, all of one chunk, as stored and as computed now.

    Arrays are by the experiment's methods and the replications.
    """

    def __init__(self, store: Store, cell: int, numbers: Numbers, experiment: Experiment) -> None:
        self.store, self.experiment = store, experiment
        (group,), (self._slot,) = store.grid.locate(np.array([cell]))
        columns, self._rows = np.divmod(np.asarray(numbers), store.grid.column_length)
        self.chunk = Chunk(int(group), int(columns[0]))
        self.methods = [store.methods.index(name) for name in experiment.methods]
        self.results: Arrays = run_replications(experiment, store.attributes["seed"], numbers)

    def stored(self, name: str) -> NDArray[Any]:
        values = (self.store.values(self.chunk, name, method) for method in self.methods)
        return np.array([of_method[self._slot, self._rows] for of_method in values])

    def is_stored(self) -> Flags:
        done = self.store.rows(self.store.record(self.chunk)).done
        return done[self.methods, self._slot][:, self._rows]

    def has_timed_out(self) -> Flags:
        """Flag the runs in which a function timed out, when they were stored or now."""
        if "error" not in self.results or "error" not in self.store.variables:
            return np.zeros(self.results["status"].shape, bool)
        errors = self.stored("error") + self.results["error"]
        return np.array([[TIMED_OUT in text for text in of_method] for of_method in errors])

    def levels(self) -> Iterator[tuple[str, Ints, Flags]]:
        """Yield each variable's name, its `Level` by run, and where the store lacks it."""
        store, names = self.store, self.experiment.catalogue.names
        term_places = np.array([store.terms.get(name, -1) for name in names])
        for name, variable in self.experiment.variables().items():
            if name in UNCOMPARED or (name == "model_size" and store.has_older_scores):
                continue
            again = self.results[name]
            stored = np.full_like(again, variable.fill)
            if name in store.variables:
                stored = self.stored(name)
                again = np.full_like(stored, variable.fill)
                place(again, self.results[name], variable.by, term_places)
            missing = is_missing(stored, variable).reshape(*stored.shape[:2], -1)
            lacks = np.logical_and.reduce(missing, axis=2)
            yield name, np.array(list(map(levels_of, stored, again, strict=False))), lacks


def levels_of(one: NDArray[Any], other: NDArray[Any]) -> Ints:
    """Give each pair of rows its `Level`. Rounding is judged against the largest value."""
    one, other = one.reshape(len(one), -1), other.reshape(len(other), -1)
    is_equal = is_close = one == other
    if one.dtype.kind == "f":
        is_equal = is_equal | (np.isnan(one) & np.isnan(other))
        scale = np.abs(one[np.isfinite(one)]).max(initial=0)
        is_close = np.isclose(one, other, rtol=0, atol=TOLERANCE * scale, equal_nan=True)
    return Level.DIFFERENT - is_close.all(axis=1).astype(np.int64) - is_equal.all(axis=1)


def agree(one: NDArray[Any], other: NDArray[Any]) -> bool:
    """Return whether two arrays are equal up to rounding."""
    return bool(levels_of(one[None], other[None])[0] < Level.DIFFERENT)
