"""An open store: its arrays, and the records of which replications are finished."""

import json
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import zarr
from numpy.typing import NDArray
from zarr.abc.store import Store as Backend
from zarr.core.buffer import default_buffer_prototype
from zarr.core.sync import collect_aiterator, sync

from termsift.store.grid import Chunk, Grid
from termsift_tasks.arrays import Ints
from termsift_tasks.errors import TermsiftError

FORMAT = 1
FORMAT_KEY = "termsift_format"
RECORDS = "completed"
MEASURED = "measured"


class Record(NamedTuple):
    """Written after all of a chunk's variables."""

    done: Ints  # for each of the chunk's cells, how many of its replications there are finished
    environments: list[dict[str, str]]  # that computed them


class Store:
    def __init__(self, backend: Backend, label: str) -> None:
        self.backend, self.label = backend, label
        self.attributes: dict[str, Any] = root_attributes(backend) or {}
        if FORMAT_KEY not in self.attributes:
            raise TermsiftError(f"{label} is not a termsift store. `termsift run` makes one.")
        if self.attributes[FORMAT_KEY] > FORMAT:
            raise TermsiftError(
                f"{label} has format {self.attributes[FORMAT_KEY]}, and this termsift reads up to "
                f"{FORMAT}. Upgrade termsift."
            )
        status = self.array("status")
        *sweep_shape, _, self.replications = status.shape
        *group_shape, _, column_length = status.chunks
        self.grid = Grid(tuple(sweep_shape), tuple(group_shape), column_length)

    def array(self, name: str) -> Any:
        # Otherwise a chunk of missing values is not written, and looks like one that was lost.
        with zarr.config.set({"array.write_empty_chunks": True}):
            mode = "r" if self.backend.read_only else "r+"
            return zarr.open_array(self.backend, path=name, mode=mode, zarr_format=3)

    @cached_property
    def variables(self) -> dict[str, Any]:
        """The arrays that have a `replication` dimension, with `status` last."""
        return {name: self.array(name) for name in self.attributes["variables"]}

    def region(self, chunk: Chunk) -> tuple[slice, ...]:
        span = self.grid.replications(chunk, self.replications)
        return (*self.grid.group_slices(chunk.group), slice(None), slice(span.start, span.stop))

    def read(self, chunk: Chunk, name: str) -> NDArray[Any]:
        """One variable of a chunk, with shape (cells, methods, replications, ...)."""
        values = self.variables[name][self.region(chunk)]
        return values.reshape(-1, *values.shape[len(self.grid.sweep_shape) :])

    def write(self, chunk: Chunk, name: str, values: NDArray[Any]) -> None:
        """The inverse of `read`. A chunk has one writer at a time."""
        shape = self.grid.cells(chunk.group).shape + values.shape[1:]
        self.variables[name][self.region(chunk)] = values.reshape(shape)

    def record(self, chunk: Chunk) -> Record | None:
        content = sync(self.backend.get(record_key(chunk), default_buffer_prototype()))
        if content is None:
            return None
        record = json.loads(content.to_bytes())
        return Record(np.array(record["done"]), record["environments"])

    def records(self) -> dict[Chunk, Record]:
        names = collect_aiterator(self.backend.list_dir(RECORDS))
        numbers = (name.removesuffix(".json").split("-") for name in names)
        chunks = [Chunk(*map(int, pair)) for pair in numbers if all(map(str.isdigit, pair))]
        return {chunk: record for chunk in sorted(chunks) if (record := self.record(chunk))}

    def write_record(self, chunk: Chunk, done: Ints, environments: list[dict[str, str]]) -> None:
        distinct = list({json.dumps(each): each for each in environments}.values())
        content = json.dumps({"done": done.tolist(), "environments": distinct}).encode()
        sync(
            self.backend.set(
                record_key(chunk), default_buffer_prototype().buffer.from_bytes(content)
            )
        )

    def extend(self, replications: int) -> None:
        axis = len(self.grid.sweep_shape) + 1
        for array in self.variables.values():
            array.resize((*array.shape[:axis], replications, *array.shape[axis + 1 :]))
        self.replications = replications


def record_key(chunk: Chunk) -> str:
    return f"{RECORDS}/{chunk.group}-{chunk.column}.json"


def root_attributes(backend: Backend) -> dict[str, Any] | None:
    """None if there is no Zarr group."""
    content = sync(backend.get("zarr.json", default_buffer_prototype()))
    return None if content is None else json.loads(content.to_bytes()).get("attributes", {})
