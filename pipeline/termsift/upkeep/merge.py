"""`merge`: join stores that differ in methods or sweep values, a chunk at a time."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from termsift.running.drift import check_same_numbers
from termsift.running.opening import open_run
from termsift.running.resources import explaining_full_disk
from termsift.running.tasks import placed_results
from termsift.store.grid import Chunk
from termsift.store.location import Location, files_at
from termsift.store.reading import as_dataset, open_store
from termsift.store.store import Store
from termsift.store.stored_study import stored_study
from termsift.store.writing import NEVER, add_rows, mark_not_needed
from termsift.study.study import Study
from termsift.upkeep.joint_study import Labels, Part, joint_study
from termsift_tasks.arrays import Flags, Ints
from termsift_tasks.errors import TermsiftError
from termsift_tasks.replication.scoring import optimality_gap
from termsift_tasks.replication.variables import VARIABLES, Status

if TYPE_CHECKING:
    import xarray as xr


def merge(stores: Sequence[Location], out: Location) -> "xr.Dataset":
    """Write the store that one study with all their methods and sweep values would have made.

    The stores are left as they are. A replication is copied once every method has finished it, and
    running the joint study on `out` computes the rest. Where stores overlap, the first one counts.
    """
    if isinstance(stores, str) or len(stores) < 2:
        raise TermsiftError("Name at least two stores to merge.")
    opened = [open_store(path) for path in stores]
    parts = [Part(store, opened[0]) for store in opened]
    study, cells = joint_study(parts)
    for store in opened:
        if "error" not in store.chunk_shapes:  # it has no function of the user's
            check_same_numbers(stored_study(store), store, store.records())
    if any(store.files == files_at(out) for store in opened):
        raise TermsiftError(f"{out} is one of the stores to merge. Name a new one.")
    with explaining_full_disk(out):
        stored, target = open_run(study, out, computes=False)
        if stored is not study:
            raise TermsiftError(
                f"{out} has these methods and values in another order. Name a new store."
            )
        sources = [_Source(part, study, cells) for part in parts]
        stops = _joint_stops(sources, len(study.methods))
        for chunk in target.grid.chunks(target.replications):
            _copy(sources, study, target, chunk)
            mark_not_needed(target, chunk, stops[target.grid.cells(chunk.group).ravel()])
    return as_dataset(target)


class _Source:
    """Reads one store in the layout of the joint one."""

    def __init__(self, part: Part, study: Study, cells: list[Labels]) -> None:
        self.store, self.study, grid = part.store, study, part.store.grid
        self.methods = [study.methods.index(name) for name in part.methods]
        self.terms = np.array([study.terms[name] for name in self.store.array("term")[...]])
        self.cells = np.array([part.cells.get(labels, -1) for labels in cells])
        self.groups, self.places = np.empty((2, len(part.cells)), np.int64)
        for group in range(math.prod(grid.groups_shape)):
            own = grid.cells(group).ravel()
            self.groups[own], self.places[own] = group, np.arange(len(own))
        self.stops = np.full(len(part.cells), NEVER)
        self.environments: dict[str, dict[str, str]] = {}
        for chunk, record in self.store.records().items():
            own, ends = (
                grid.cells(chunk.group).ravel(),
                chunk.column * grid.column_length + record.done,
            )
            self.stops[own] = np.minimum(self.stops[own], np.where(record.stopped, ends, NEVER))
            self.environments |= {str(each): each for each in record.environments}

    def read(self, name: str, cells: Ints, span: range) -> NDArray[Any]:
        variable, grid = VARIABLES[name], self.store.grid
        further = [self.study.lengths[variable.by]] if variable.by else []
        shape = (len(cells), len(self.study.methods), len(span), *further)
        values, own = np.full(shape, variable.fill, variable.dtype), self.cells[cells]
        end = min(span.stop, self.store.replications) if name in self.store.chunk_shapes else 0
        columns = range(span.start // grid.column_length, -(-end // grid.column_length))
        for group in np.unique(self.groups[own[own >= 0]]).tolist():
            rows = np.flatnonzero((own >= 0) & (self.groups[own] == group))
            for chunk in (Chunk(group, column) for column in columns):
                held = grid.replications(chunk, end)
                start = max(held.start, span.start)
                stored = self.store.read(chunk, name)[self.places[own[rows]]]
                stored = stored[:, :, start - held.start : len(held)]
                placed = placed_results((*stored.shape[:3], *further), name, stored, self.terms)
                within = slice(start - span.start, start - span.start + stored.shape[2])
                values[rows[:, None], self.methods, within] = placed
        return values


def _copy(sources: list[_Source], study: Study, target: Store, chunk: Chunk) -> None:
    cells = target.grid.cells(chunk.group).ravel()
    span = target.grid.replications(chunk, target.replications)
    covered = np.zeros((len(cells), len(study.methods), len(span)), bool)
    shares: list[tuple[_Source, Flags]] = []
    for source in sources:
        status = source.read("status", cells, span)
        share = (status != Status.PENDING) & (status != Status.NOT_NEEDED) & ~covered
        covered |= share
        shares += [(source, share)] if share.any() else []

    def joined(name: str) -> NDArray[Any]:
        values = shares[0][0].read(name, cells, span)
        for source, share in shares[1:]:
            values[share] = source.read(name, cells, span)[share]
        return values

    def fill(name: str, values: NDArray[Any]) -> None:
        if name == "optimality_gap":
            _fill_gaps(values[:, :, : len(span)], study, cells, joined("score"), joined("proven"))
        else:
            values[:, :, : len(span)] = joined(name)

    done = covered.all(axis=1).cumprod(axis=1).sum(axis=1).tolist()
    if any(done):
        environments = [each for source, _ in shares for each in source.environments.values()]
        add_rows(target, chunk, list(enumerate(map(range, done))), fill, environments)


def _fill_gaps(gaps: Any, study: Study, cells: Ints, score: Any, proven: Any) -> None:
    """The one variable that depends on another method, which may come from another store."""
    for row, cell in enumerate(cells.tolist()):
        for method, exact_name in enumerate(study.experiments[cell].optimum_from.values()):
            if exact_name:
                exact = study.methods.index(exact_name)
                gaps[row, method] = optimality_gap(score[row], proven[row], method, exact)


def _joint_stops(sources: list[_Source], methods: int) -> Ints:
    """A cell's methods stop together, so it has stopped only if they all did at the same point."""
    stops = np.full((len(sources[0].cells), methods), NEVER)
    for source in sources:
        own = np.where(source.cells >= 0, source.stops[source.cells], NEVER)
        stops[:, source.methods] = np.minimum(stops[:, source.methods], own[:, None])
    return np.where(stops.min(axis=1) == stops.max(axis=1), stops[:, 0], NEVER)
