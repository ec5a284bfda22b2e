"""An open store. Whatever is read from it has passed its checksum."""

import json
from collections.abc import Callable
from typing import Any

import numpy as np
import zarr
from numpy.typing import NDArray

from termsift.store.encoding import decode
from termsift.store.files import Files
from termsift.store.grid import Chunk, Grid
from termsift.store.integrity import checksum, damaged
from termsift.store.records import RECORDS, Record, record_key, recorded_chunk
from termsift.store.skeleton import METADATA, Skeleton, read_skeleton
from termsift.store.view import CheckedView
from termsift_tasks.replication.variables import VARIABLES

MEASURED = "measured"
RESOLVED = "resolved"
SETTINGS = f"{RESOLVED}/settings"
RECORDS_KEPT = 256
READ_ATTEMPTS = 5


class Store:
    def __init__(self, files: Files, label: str, skeleton: Skeleton | None = None) -> None:
        self.files, self.label = files, label
        self.skeleton = skeleton or read_skeleton(files, label)
        self.attributes: dict[str, Any] = json.loads(self.skeleton.contents[METADATA])["attributes"]
        arrays = {
            name: json.loads(self.skeleton.contents[f"{name}/{METADATA}"])
            for name in self.attributes["variables"]
        }
        # The arrays that have a `replication` dimension, with `status` last.
        self.chunk_shapes = {
            name: tuple(array["chunk_grid"]["configuration"]["chunk_shape"])
            for name, array in arrays.items()
        }
        *sweep_shape, _, self.replications = arrays["status"]["shape"]
        *group_shape, _, column_length = self.chunk_shapes["status"]
        self.grid = Grid(tuple(sweep_shape), tuple(group_shape), column_length)
        self._recent: dict[Chunk, Record] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return Store, (self.files, self.label, self.skeleton)

    @property
    def backend(self) -> CheckedView:
        return CheckedView(self.skeleton.contents, self._fetch)

    def array(self, name: str) -> Any:
        return zarr.open_array(self.backend, path=name, mode="r", zarr_format=3)

    def read(self, chunk: Chunk, name: str) -> NDArray[Any]:
        """One variable of a chunk, with shape (cells, methods, replications, ...)."""
        length = len(self.grid.replications(chunk, self.replications))
        return self.by_cell(chunk, self.decoded(name, self.content(chunk, name)), length)

    def by_cell(self, chunk: Chunk, whole: NDArray[Any], length: int) -> NDArray[Any]:
        """A file's values without those beyond the sweep's edge, and with one axis of cells."""
        inside = whole[
            (*map(slice, self.grid.cells(chunk.group).shape), slice(None), slice(length))
        ]
        return inside.reshape(-1, *inside.shape[len(self.grid.sweep_shape) :])

    def decoded(self, name: str, content: bytes | None) -> NDArray[Any]:
        shape, dtype = self.chunk_shapes[name], np.dtype(VARIABLES[name].dtype)
        if content is None:
            return np.full(shape, VARIABLES[name].fill, dtype)
        return decode(content, shape, dtype)

    def content(self, chunk: Chunk, name: str) -> bytes | None:
        """A variable's file, or None if it has not been written yet."""
        key = self.key(chunk, name)
        record = self._recent.get(chunk) or self.record(chunk)
        for _ in range(READ_ATTEMPTS):  # a run may be replacing both the file and its record
            content = self.files.get(key)
            if self._accepts(record, name, content):
                return content
            record = self.record(chunk)
            if self._accepts(record, name, content):
                return content
        if record is None:
            raise damaged(self.label, record_key(chunk), None)
        raise damaged(self.label, key, content)

    def key(self, chunk: Chunk, name: str) -> str:
        index = (*self.grid.group_index(chunk.group), 0, chunk.column, 0)
        return "/".join([name, "c", *map(str, index[: len(self.chunk_shapes[name])])])

    def record(self, chunk: Chunk) -> Record | None:
        return self._parsed(chunk, self.files.get(record_key(chunk)))

    def records(self, among: Callable[[Chunk], bool] = lambda chunk: True) -> dict[Chunk, Record]:
        chunks = list(filter(among, self.recorded_chunks()))
        contents = self.files.get_all(map(record_key, chunks)).values()
        records = map(self._parsed, chunks, contents)
        return {chunk: record for chunk, record in zip(chunks, records, strict=True) if record}

    def recorded_chunks(self) -> list[Chunk]:
        chunks = filter(None, map(recorded_chunk, self.files.names(RECORDS)))
        return sorted(c for c in chunks if self.grid.replications(c, self.replications))

    def _parsed(self, chunk: Chunk, content: bytes | None) -> Record | None:
        if content is None:
            self._recent.pop(chunk, None)
            return None
        if (record := Record.parse(content)) is None:
            raise damaged(self.label, record_key(chunk), content)
        if len(self._recent) >= RECORDS_KEPT:
            self._recent.clear()
        self._recent[chunk] = record
        return record

    @staticmethod
    def _accepts(record: Record | None, name: str, content: bytes | None) -> bool:
        return record.accepts(name, content) if record else content is None

    def _fetch(self, key: str) -> bytes | None:
        """Any file that Zarr asks for."""
        if key in self.skeleton.checksums:
            content = self.files.get(key)
            if checksum(content) != self.skeleton.checksums[key]:
                raise damaged(self.label, key, content)
            return content
        name, _, place = key.partition("/c/")
        if name not in self.chunk_shapes:
            return None
        index, axes = tuple(map(int, place.split("/"))), len(self.grid.sweep_shape)
        return self.content(Chunk(self.grid.group_at(index[:axes]), index[axes + 1]), name)
