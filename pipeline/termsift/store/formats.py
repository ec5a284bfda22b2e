"""All that differs between the formats of a store, so that no other module has to know.

An older format is only ever read. Before a run or a repair writes to such a store, it lays the
store out anew in the current format.
"""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from termsift.store.grid import Chunk, Grid
from termsift.store.integrity import Entry, Record, as_runs
from termsift.store.metadata import REVISIONS, SELECTOR
from termsift_tasks.arrays import Ints
from termsift_tasks.replication.variables import VARIABLES, Variable

Json = dict[str, Any]


class Format:
    """The current format, as `docs/reference/store-format.md` describes it."""

    is_current = True
    methods_dimension = SELECTOR
    renamed_dimensions: Mapping[str, str] = frozendict()  # from the name on disk to the user's

    def layout(self, attributes: Json) -> str:
        """Give the random name that changes whenever the results move to other files."""
        return attributes["layout"]

    def variable(self, name: str, array: Json) -> Variable:
        """Describe a result variable, from the `zarr.json` of its array."""
        variable = Variable.from_attributes(name, array["attributes"])
        assert variable is not None
        return variable

    def revisions(self, read_array: Callable[[str], Ints], shape: tuple[int, int]) -> Ints:
        """Give the revision of each cell's and method's numbers."""
        return read_array(REVISIONS)

    def record_numbers(self, grid: Grid, chunk: Chunk) -> tuple[int, ...]:
        """Give the numbers in the file name of a chunk's record."""
        return (*(grid.group_index(chunk.group) or [0]), chunk.column)

    def record(self, table: Json, grid: Grid, chunk: Chunk, methods: int) -> Record:
        """Give the methods' entries, from the JSON of a chunk's record."""
        return [Entry(**entry) for entry in table["methods"]]


class Format1(Format):
    """Converts what termsift 0.1.0 wrote, as it is read.

    One file holds all methods. That needs no conversion, since the arrays' chunk shapes say so.
    """

    is_current = False
    methods_dimension = "method"
    renamed_dimensions = frozendict({SELECTOR: f"swept_{SELECTOR}", "method": SELECTOR})

    def layout(self, attributes: Json) -> str:
        return attributes["id"]

    def variable(self, name: str, array: Json) -> Variable:
        """The arrays do not describe themselves, so today's descriptions serve."""
        return VARIABLES[name]._replace(dtype=array["data_type"].replace("string", "T"))

    def revisions(self, read_array: Callable[[str], Ints], shape: tuple[int, int]) -> Ints:
        return np.ones(shape, np.int64)

    def record_numbers(self, grid: Grid, chunk: Chunk) -> tuple[int, ...]:
        return chunk.group, chunk.column

    def record(self, table: Json, grid: Grid, chunk: Chunk, methods: int) -> Record:
        """A record counts each cell's finished rows, and all methods share it."""
        is_cell, length = grid.slots(chunk.group) >= 0, grid.column_length
        done, stopped = np.zeros((2, len(is_cell), length), bool)
        done[is_cell] = np.arange(length) < np.array(table["done"])[:, None]
        stopped[is_cell] = np.array(table["stopped"])[:, None]
        not_needed = as_runs(stopped & ~done)
        entry = Entry(as_runs(done), not_needed, [], table["environments"], table["checksums"])
        return [entry] * methods


FORMATS = {1: Format1(), 2: Format()}
