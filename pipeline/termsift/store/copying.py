"""Copy results into another layout: to merge stores, to migrate one, or to fit an edited study.

A store is laid out anew within its own folder. Zarr has two spellings of a chunk's name, `c/0/1`
and `c.0.1`, so the new files can lie beside the old until one write of the metadata switches over.
"""

import functools
import json
import re
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from termsift.store.creation import new_grid, new_metadata, precision_table
from termsift.store.derived import fill_from_counts, fill_term_scores
from termsift.store.grid import Chunk, Grid
from termsift.store.integrity import RECORDS, Damaged, Record, Rows, seal, unseal
from termsift.store.locks import wait_for_writers
from termsift.store.metadata import (
    MEASURED,
    RESOLVED,
    SUBJECT,
    UPKEEP,
    ZARR_JSON,
    unsettled,
    whole_metadata,
    write_metadata,
)
from termsift.store.store import Store
from termsift.store.writing import add_rows, written_off
from termsift.study.study import GROUPS, Study
from termsift_tasks.arrays import Flags, Ints
from termsift_tasks.replication.scoring import (
    FROM_COUNTS,
    TermScores,
)
from termsift_tasks.replication.variables import Variable

LEFTOVERS = f"{UPKEEP}/leftovers.json"  # the arrays that may hold files of no layout
ZARR_NAME = re.compile(r"(zarr\.json|c|(c\.)?\d[\d.]*)(\.partial)?")  # any other is the user's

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
        flags = self.flags(grid, chunk, lambda own: np.array(self.store.rows(self.records[own])))
        if self.store.attributes["precision"] != precision_table(self.study):
            Rows(*flags).not_needed[...] = False
        return Rows(*flags)

    def flags(self, grid: Grid, chunk: Chunk, read: Callable[[Chunk], Flags]) -> Flags:
        """What `read` gives for the store's chunks, with methods, slots and rows as last axes."""
        shape = len(self.methods), len(grid.slots(chunk.group)), grid.column_length
        flags, read = np.zeros((len(Rows._fields), *shape), bool), functools.cache(read)
        for method, own_method in enumerate(self.methods):
            for own, here, there in self.overlaps(grid, chunk, method):
                flags[:, method][:, *here] = read(own)[..., own_method, :, :][..., *there]
        return flags

    def overlaps(
        self, grid: Grid, chunk: Chunk, method: int
    ) -> Iterator[tuple[Chunk, Place, Place]]:
        """Each of the store's chunks that has rows of this one, with their places in both."""
        own, slots = self.store.grid, grid.slots(chunk.group)
        here = np.flatnonzero((slots >= 0) & (self.kept[slots, method] >= 0))
        groups, there = own.locate(self.kept[slots[here], method])
        span, length = grid.replications(chunk, self.store.replications), own.column_length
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


def lay_out_anew(origin: Origin, renew: Callable[[], None]) -> None:
    """The caller holds the metadata's lock, and `renew` keeps it. Damaged rows count as lost."""
    old, files = origin.store, origin.store.files
    # A new `id` stops every writer that is at work on the old layout.
    contents = whole_metadata(files, old.label)
    root = json.loads(contents[ZARR_JSON])
    root["attributes"]["id"] = uuid.uuid4().hex
    write_metadata(files, contents | {ZARR_JSON: json.dumps(root, indent=2).encode()})
    wait_for_writers(files, SUBJECT)
    old = origin.store = Store(files, old.label)
    origin.records |= old.records(lambda chunk: not _has_lost_rows(origin.records.get(chunk)))

    separator = "." if old.separator == "/" else "/"
    identity = old.identity | {"layout": uuid.uuid4().hex}
    new = new_metadata(origin.study, new_grid(origin.study), separator, identity)
    arrays = {
        key.removesuffix(f"/{ZARR_JSON}") for key in contents | new if key.endswith(ZARR_JSON)
    }
    arrays = set(filter(_is_array, arrays))
    _clear(old, arrays)
    files.put({LEFTOVERS: seal({"arrays": sorted(arrays)})})
    target = Store(files, old.label, unsettled(new))
    for chunk in target.grid.chunks(target.replications):
        renew()
        try:
            copy_chunk([origin], target, chunk)
        except Damaged:
            for method in range(target.method_count):
                for own, _, _ in list(origin.overlaps(target.grid, chunk, method)):
                    origin.records[own] = written_off(old, own, set(faults_of(old, own)))
            copy_chunk([origin], target, chunk)
    write_metadata(files, new)
    remove_leftovers(Store(files, old.label))


def faults_of(store: Store, chunk: Chunk) -> dict[int, list[Damaged]]:
    """By method, for those that have any."""
    faults: dict[int, list[Damaged]] = {}
    for method in range(store.method_count):
        for name in store.variables:
            try:
                store.content(chunk, name, method)
            except Damaged as error:
                faults.setdefault(method, []).append(error)
    return faults


def remove_leftovers(store: Store) -> None:
    """Of the layout that was left, or of one that a kill left unfinished. The lock is held."""
    if note := unseal(store.files.get(LEFTOVERS) or b""):
        _clear(store, filter(_is_array, note["arrays"]))
    store.files.delete(LEFTOVERS)


def _clear(store: Store, arrays: Iterable[str]) -> None:
    """Delete the records, and the files of these arrays, that are not of the store's layout."""
    files, has_slash = store.files, store.separator == "/"
    used = {
        "/".join(key.split("/")[:depth]) for key in store.metadata.checksums for depth in (1, 2, 3)
    }
    for array in arrays:
        names = files.names(array)
        stale = [n for n in names if ZARR_NAME.fullmatch(n) and f"{array}/{n}" not in used]
        if array in store.variables:
            stale = [name for name in stale if (name == "c") != has_slash]
        is_all = stale and stale == names and array not in used
        files.delete_all([array] if is_all else [f"{array}/{name}" for name in stale])
    other = r"\d+\.\d.*" if has_slash else r"\d+-\d.*"
    files.delete_all(f"{RECORDS}/{n}" for n in files.names(RECORDS) if re.fullmatch(other, n))


def _is_array(path: str) -> bool:
    """Whether an array can lie there. A store may come from a stranger."""
    *group, name = path.split("/")
    return (
        group in ([], [MEASURED], [RESOLVED])
        and name not in GROUPS
        and f"_{name}".isidentifier()
        and bool(name)
    )


def _has_lost_rows(record: Record | None) -> bool:
    return any(entry.lost for entry in record or ())
