"""An open store. Whatever is read from it has passed its checksum."""

import json
import math
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
import zarr
from numpy.typing import NDArray

from termsift.store.files import Files, Location, files_at
from termsift.store.formats import FORMATS
from termsift.store.grid import Chunk, Grid
from termsift.store.integrity import (
    NO_ENTRY,
    RECORDS,
    Damaged,
    Entry,
    Record,
    Rows,
    checksum,
    damaged,
    rows_of,
    unseal,
)
from termsift.store.metadata import (
    FORMAT_KEY,
    OPTIMUM_FROM,
    SETTINGS,
    ZARR_JSON,
    Metadata,
    read_metadata,
)
from termsift.store.zarr_access import CheckedView, decode
from termsift_tasks.arrays import Ints
from termsift_tasks.errors import TermsiftError

RECORDS_KEPT = 256  # in memory
READ_ATTEMPTS = 5


class Replaced(TermsiftError):
    """A store is no longer the one that was opened."""


class Store:
    """Reads a store of any format. `grid.py` says what a chunk and a slot are.

    Its metadata is read once, so it must be opened again after the store has grown.
    """

    def __init__(self, files: Files, label: str, metadata: Metadata | None = None) -> None:
        self.files, self.label = files, label
        self.metadata = metadata or read_metadata(files, label)
        contents = self.metadata.contents
        self.attributes: dict[str, Any] = json.loads(contents[ZARR_JSON])["attributes"]
        self.format = FORMATS[self.attributes[FORMAT_KEY]]
        self.layout = self.format.layout(self.attributes)
        arrays = {
            name: json.loads(contents[f"{name}/{ZARR_JSON}"])
            for name in self.attributes["variables"]
        }
        self.variables = {name: self.format.variable(name, array) for name, array in arrays.items()}
        self.chunk_shapes = {
            name: tuple(array["chunk_grid"]["configuration"]["chunk_shape"])
            for name, array in arrays.items()
        }
        self.separator: str = arrays["status"]["chunk_key_encoding"]["configuration"]["separator"]
        *sweep_shape, self.method_count, self.replications = arrays["status"]["shape"]
        *group_shape, self._methods_per_file, column_length = self.chunk_shapes["status"]
        left_out = frozenset(self.attributes.get("left_out", ()))
        self.grid = Grid(tuple(sweep_shape), tuple(group_shape), column_length, left_out)
        self.rows_shape = math.prod(group_shape), column_length
        self._recent: dict[Chunk, Record] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return Store, (self.files, self.label, self.metadata)

    @property
    def backend(self) -> CheckedView:
        return CheckedView(self.metadata.contents, self._fetch)

    def array(self, name: str) -> NDArray[Any]:
        """Read one of the small arrays."""
        return np.asarray(zarr.open_array(self.backend, path=name, mode="r", zarr_format=3)[...])

    @property
    def identity(self) -> dict[str, Any]:
        """The attributes that do not follow from its study."""
        kept = {name: self.attributes[name] for name in ("id", "created", "environment")}
        return kept | {"layout": self.layout}

    @cached_property
    def labels(self) -> dict[str, list[Any]]:
        return {key: self.array(key).tolist() for key in self.attributes["sweep"]}

    @cached_property
    def methods(self) -> list[str]:
        return list(self.array(self.format.methods_dimension).tolist())

    @cached_property
    def terms(self) -> dict[str, int]:
        return {name: place for place, name in enumerate(self.array("term").tolist())}

    @cached_property
    def settings(self) -> list[dict[str, Any]]:
        """Each cell's tables, with every default filled in."""
        return [json.loads(text) for text in self.array(SETTINGS).tolist()]

    @cached_property
    def revisions(self) -> Ints:
        """The revision of the stored numbers, by cell and method."""
        shape = math.prod(self.grid.sweep_shape), self.method_count
        return self.format.revisions(self.array, shape)

    @cached_property
    def optimum_from(self) -> Ints:
        """The exact method that `optimality_gap` refers to or else -1, by cell and method."""
        return self.array(OPTIMUM_FROM)

    @property
    def has_older_scores(self) -> bool:
        """Whether it lacks `false_discovery`, and so counts every forced term in `model_size`."""
        return "missed" in self.variables and "false_discovery" not in self.variables

    def read(self, chunk: Chunk, name: str) -> NDArray[Any]:
        """Read one variable of a chunk, with shape (cells, methods, replications, ...)."""
        is_cell = self.grid.slots(chunk.group) >= 0
        length = len(self.grid.replications(chunk, self.replications))
        inside = np.s_[slice(None) if is_cell.all() else is_cell, :, :length]
        firsts = range(0, self.method_count, self._methods_per_file)
        parts = [self._decoded(chunk, name, method)[inside] for method in firsts]
        return np.concatenate(parts, axis=1) if len(parts) > 1 else parts[0]

    def values(self, chunk: Chunk, name: str, method: int) -> NDArray[Any]:
        """Read one variable of a chunk for one method, by slot and row."""
        return self._decoded(chunk, name, method)[:, method % self._methods_per_file]

    def blank(self, name: str) -> NDArray[Any]:
        """Make an array like those of `values`, in which all is missing."""
        further = self.chunk_shapes[name][len(self.chunk_shapes["status"]) :]
        variable = self.variables[name]
        return np.full((*self.rows_shape, *further), variable.fill, variable.array_type)

    def content(self, chunk: Chunk, name: str, method: int) -> bytes | None:
        """Read and check a file of results, or return None if all its values are missing."""
        key = self.key(chunk, name, method)
        record = self._recent.get(chunk) or self.record(chunk)
        for _ in range(READ_ATTEMPTS):  # a run may be replacing both the file and its record
            content = self.files.get(key)
            if (record[method] if record else NO_ENTRY).accepts(name, content):
                return content
            record = self.record(chunk)
            if record and record[method].accepts(name, content):
                return content
        if record is None:
            raise damaged(self.label, self.record_key(chunk), None)
        raise damaged(self.label, key, content)

    def faults(self, chunk: Chunk) -> dict[int, list[Damaged]]:
        """Check every file of a chunk, and give the errors of each method that has any."""
        faults: dict[int, list[Damaged]] = {}
        for method in range(self.method_count):
            for name in self.variables:
                try:
                    self.content(chunk, name, method)
                except Damaged as error:
                    faults.setdefault(method, []).append(error)
        return faults

    def key(self, chunk: Chunk, name: str, method: int) -> str:
        index = (*self.grid.group_index(chunk.group), method // self._methods_per_file)
        index = (*index, chunk.column, 0)[: len(self.chunk_shapes[name])]
        return f"{name}/" + self.separator.join(["c", *map(str, index)])

    def record_key(self, chunk: Chunk) -> str:
        numbers = map(str, self.format.record_numbers(self.grid, chunk))
        return f"{RECORDS}/{self.separator.replace('/', '-').join(numbers)}.json"

    def record(self, chunk: Chunk) -> Record | None:
        """Read a chunk's record, or return None if it has none.

        It has more entries than there are methods if another run has since added some.
        """
        record = self._parsed(chunk, self.files.get(self.record_key(chunk)))
        if record is None:
            self._check_layout()
        return record

    def records(self, among: Callable[[Chunk], bool] = lambda chunk: True) -> dict[Chunk, Record]:
        chunks = list(filter(among, self.recorded_chunks()))
        contents = self.files.get_all(map(self.record_key, chunks)).values()
        records = map(self._parsed, chunks, contents, strict=False)
        return {chunk: record for chunk, record in zip(chunks, records, strict=True) if record}

    def recorded_chunks(self) -> list[Chunk]:
        present = {f"{RECORDS}/{name}" for name in self.files.names(RECORDS)}
        self._check_layout()
        return [c for c in self.grid.chunks(self.replications) if self.record_key(c) in present]

    def rows(self, record: Record | None) -> Rows:
        return rows_of(
            (record or [NO_ENTRY] * self.method_count)[: self.method_count], self.rows_shape
        )

    def _decoded(self, chunk: Chunk, name: str, method: int) -> NDArray[Any]:
        """Return a file's values, by slot, method and row."""
        slots, length = self.rows_shape
        further = self.chunk_shapes[name][len(self.chunk_shapes["status"]) :]
        shape, variable = (slots, self._methods_per_file, length, *further), self.variables[name]
        if (content := self.content(chunk, name, method)) is None:
            return np.full(shape, variable.fill, variable.array_type)
        return decode(content, shape, variable.array_type)

    def _parsed(self, chunk: Chunk, content: bytes | None) -> Record | None:
        if content is None:
            self._recent.pop(chunk, None)
            return None
        table = unseal(content)
        if table is None or table.get("layout") != self.attributes.get("layout"):
            self._check_layout()
            raise damaged(self.label, self.record_key(chunk), content)
        record = self.format.record(table, self.grid, chunk, self.method_count)
        for method, entry in table.get("coming", ()):  # of a write that has not ended
            coming = Entry(**entry)
            if coming.accepts("status", self.files.get(self.key(chunk, "status", method))):
                record[method] = coming
        record += [NO_ENTRY] * (self.method_count - len(record))
        if len(self._recent) >= RECORDS_KEPT:
            self._recent.clear()
        self._recent[chunk] = record
        return record

    def _check_layout(self) -> None:
        """Refuse a store that was laid out anew, whose results would pass for pending."""
        if self.metadata.is_settled and self.layout.encode() not in (
            self.files.get(ZARR_JSON) or b""
        ):
            raise Replaced(
                f"{self.label} has been moved or replaced, or laid out anew for an edited study, "
                "since it was opened. Open it again."
            )

    def _fetch(self, key: str) -> bytes | None:
        """Read and check any file that Zarr asks for."""
        if key in self.metadata.checksums:
            content = self.files.get(key)
            if checksum(content) != self.metadata.checksums[key]:
                raise damaged(self.label, key, content)
            return content
        name, _, place = key.partition(f"/c{self.separator}")
        if name not in self.variables:
            return None
        index, axes = tuple(map(int, place.split(self.separator))), len(self.grid.sweep_shape)
        return self.content(
            Chunk(self.grid.group_at(index[:axes]), index[axes + 1]), name, index[axes]
        )


def open_store(path: Location) -> Store:
    return Store(files_at(path), str(path))
