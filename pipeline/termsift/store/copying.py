"""Copy results into another layout: to merge stores, to migrate one, or to fit an edited study."""

import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from termsift.store.creation import precision_table
from termsift.store.derived import fill_from_counts, fill_term_scores
from termsift.store.grid import Chunk, Grid
from termsift.store.integrity import Record, Rows
from termsift.store.store import Store
from termsift.store.writing import add_rows
from termsift.study.study import Study
from termsift_tasks.arrays import Flags, Ints
from termsift_tasks.replication.scoring import (
    FROM_COUNTS,
    TermScores,
)
from termsift_tasks.replication.variables import Variable

Place = tuple[Ints, slice]  # some slots and rows of a chunk


class Origin:
    """A store, seen in the layout of a study that keeps some or all of its results."""

    def __init__(
        self, store: Store, records: Mapping[Chunk, Record], study: Study, kept: Ints
    ) -> None:
        """`kept` gives, by the study's cells and methods, the store's cell or else -1."""
        self.store, self.records, self.study, self.kept = store, dict(records), study, kept
        self.methods = [store.methods.index(m) if m in store.methods else -1 for m in study.methods]
        self.term_places = np.array([study.terms.get(name, -1) for name in store.terms])

    def rows(self, grid: Grid, chunk: Chunk) -> Rows:
        flags = self.flags(
            grid, chunk, lambda source: np.array(self.store.rows(self.records[source]))
        )
        if self.store.attributes["precision"] != precision_table(self.study):
            Rows(*flags).not_needed[...] = False
        return Rows(*flags)

    def flags(self, grid: Grid, chunk: Chunk, read: Callable[[Chunk], Flags]) -> Flags:
        """Move the flags that `read` gives for the store's chunks into this chunk of `grid`.

        Their last axes are methods, slots and rows.
        """
        shape = len(self.methods), len(grid.slots(chunk.group)), grid.column_length
        flags, read = np.zeros((len(Rows._fields), *shape), bool), functools.cache(read)
        for method, stored_method in enumerate(self.methods):
            for source, here, there in self.overlaps(grid, chunk, method):
                flags[:, method][:, *here] = read(source)[..., stored_method, :, :][..., *there]
        return flags

    def overlaps(
        self, grid: Grid, chunk: Chunk, method: int
    ) -> Iterator[tuple[Chunk, Place, Place]]:
        """Yield each of the store's chunks that has rows of this one, with their places in both."""
        stored_grid, slots = self.store.grid, grid.slots(chunk.group)
        here = np.flatnonzero((slots >= 0) & (self.kept[slots, method] >= 0))
        groups, there = stored_grid.locate(self.kept[slots[here], method])
        span, length = grid.replications(chunk, self.store.replications), stored_grid.column_length
        for group in np.unique(groups).tolist() if span else ():
            for column in range(span.start // length, -(-span.stop // length)):
                first = column * length
                start, stop = max(span.start, first), min(span.stop, first + length)
                if Chunk(group, column) in self.records:
                    yield (
                        Chunk(group, column),
                        (here[groups == group], slice(start - span.start, stop - span.start)),
                        (there[groups == group], slice(start - first, stop - first)),
                    )


class _Part(NamedTuple):
    """Rows of one method that go from a chunk of an origin into a chunk of the target."""

    origin: Origin
    chunk: Chunk  # the origin's
    method: int  # as the origin numbers it
    here: Place  # in the target's chunk
    there: Place  # in the origin's
    is_done: Flags  # by the slots and rows of either place

    def copy(self, name: str, variable: Variable, values: NDArray[Any]) -> None:
        """Put its finished rows of a variable among the target's `values`."""
        stored = self.origin.store.values(self.chunk, name, self.method)[self.there]
        part = values[self.here]
        placed = np.full_like(part, variable.fill)
        place(placed, stored, variable.by, self.origin.term_places)
        part[self.is_done] = placed[self.is_done]
        values[self.here] = part

    def environments(self) -> list[dict[str, str]]:
        return self.origin.records[self.chunk][self.method].environments


def copy_chunk(origins: Sequence[Origin], target: Store, chunk: Chunk) -> None:
    """Write one chunk of `target` from the origins. Where they overlap, the first counts."""
    study, rows_by_origin = origins[0].study, [each.rows(target.grid, chunk) for each in origins]
    done, not_needed, lost = np.any(rows_by_origin, axis=0)
    # A cell has stopped only where all its methods have.
    new = Rows(done, not_needed & not_needed.all(axis=0), lost)
    parts_by_method = [
        [
            _Part(origin, source, origin.methods[method], here, there, rows.done[method][here])
            for origin, rows in zip(origins[::-1], rows_by_origin[::-1], strict=True)
            for source, here, there in origin.overlaps(target.grid, chunk, method)
        ]
        for method in range(target.method_count)
    ]

    def fill(name: str, method: int, values: NDArray[Any]) -> None:
        if name in TermScores._fields and any(name not in o.store.variables for o in origins):
            fill_term_scores(study, target, chunk, name, method, read, values)
        for part in parts_by_method[method]:
            if name in part.origin.store.variables:
                part.copy(name, target.variables[name], values)
        if name in FROM_COUNTS and any(origin.store.has_older_scores for origin in origins):
            fill_from_counts(study, target, chunk, name, method, read, values)

    def read(name: str, method: int) -> NDArray[Any]:
        fill(name, method, values := target.blank(name))
        return values

    if np.any(new):
        environments = [
            [environment for part in parts for environment in part.environments()]
            for parts in parts_by_method
        ]
        add_rows(target, chunk, new, fill, environments)


def place(out: NDArray[Any], values: NDArray[Any], by: str | None, term_places: Ints) -> None:
    """Copy values into an array that may have other terms, or another number of generations."""
    if by == "term" and not np.array_equal(term_places, np.arange(out.shape[-1])):
        out[..., term_places[term_places >= 0]] = values[..., term_places >= 0]
    else:
        out[..., : values.shape[-1]] = values[..., : out.shape[-1]]
