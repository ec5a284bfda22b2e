"""How cells and replications are divided into chunks."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from termsift_tasks.arrays import Flags, Ints

CHUNK_SECONDS = 2.0
CHUNK_BYTES = 16_000_000
FEWEST_REPLICATIONS = 128  # before a chunk spreads over several cells


class Chunk(NamedTuple):
    """A group of cells and a column of replications. Each variable and method has a file of it."""

    group: int
    column: int


@dataclass(frozen=True)
class Grid:
    """Divides the sweep into groups of cells, and the replications into columns.

    A chunk is one group and one column. Within it, a slot is the place of a cell, and a row that of
    a replication.
    """

    sweep_shape: tuple[int, ...]
    group_shape: tuple[int, ...]
    column_length: int
    left_out: frozenset[int] = frozenset()  # cells that have their places, and need no rows

    @classmethod
    def fitting(cls, sweep_shape: tuple[int, ...], row_seconds: float, row_bytes: int) -> Grid:
        """Size the chunks to a few seconds' work.

        The replication count plays no part, as it may grow.
        """
        rows = max(int(min(CHUNK_SECONDS / row_seconds, CHUNK_BYTES / row_bytes)), 1)
        length = max(rows // math.prod(sweep_shape), min(rows, FEWEST_REPLICATIONS))
        cells = rows // length
        group_shape: list[int] = []
        for size in reversed(sweep_shape):
            parts = math.ceil(size / cells)
            group_shape.insert(0, math.ceil(size / parts))
            cells = max(cells // size, 1)
        return cls(sweep_shape, tuple(group_shape), length)

    @cached_property
    def groups_shape(self) -> tuple[int, ...]:
        return tuple(-(-n // k) for n, k in zip(self.sweep_shape, self.group_shape, strict=True))

    def chunks(self, replications: int) -> Iterator[Chunk]:
        """Yield early replications of all cells first, so that an unfinished store is balanced."""
        for column in range(-(-replications // self.column_length)):
            for group in range(math.prod(self.groups_shape)):
                yield Chunk(group, column)

    def group_index(self, group: int) -> tuple[int, ...]:
        return tuple(map(int, np.unravel_index(group, self.groups_shape)))

    def group_at(self, index: tuple[int, ...]) -> int:
        return int(np.ravel_multi_index(index, self.groups_shape)) if index else 0

    def group_slices(self, group: int) -> tuple[slice, ...]:
        index = self.group_index(group)
        return tuple(
            slice(i * k, (i + 1) * k) for i, k in zip(index, self.group_shape, strict=True)
        )

    def cells(self, group: int) -> Ints:
        """Return the numbers of a group's cells, in the group's own shape."""
        return np.asarray(self._cell_numbers[self.group_slices(group)])

    def slots(self, group: int) -> Ints:
        """Return the cell at each place in a chunk's files, or -1 beyond the sweep's edge."""
        cells, slots = self.cells(group), np.full(self.group_shape, -1)
        slots[tuple(map(slice, cells.shape))] = cells
        return slots.ravel()

    def locate(self, cells: Ints) -> tuple[Ints, Ints]:
        """Return the group and the slot of each of these cells."""
        groups = slots = np.zeros_like(cells)
        stride = math.prod(self.sweep_shape)
        for size, length in zip(self.sweep_shape, self.group_shape, strict=True):
            stride //= size
            group, slot = np.divmod(cells // stride % size, length)
            groups, slots = groups * -(-size // length) + group, slots * length + slot
        return groups, slots

    def replications(self, chunk: Chunk, limit: int) -> range:
        start = chunk.column * self.column_length
        return range(start, min(start + self.column_length, limit))

    def below(self, chunk: Chunk, counts: Ints | int) -> Flags:
        """Flag by slot and row the first `counts` replications of each cell."""
        slots = self.slots(chunk.group)
        ends = np.where(slots < 0, 0, counts if isinstance(counts, int) else counts[slots])
        if self.left_out:
            ends[[cell in self.left_out for cell in slots.tolist()]] = 0
        return np.arange(self.column_length) < ends[:, None] - chunk.column * self.column_length

    @cached_property
    def _cell_numbers(self) -> Ints:
        return np.arange(math.prod(self.sweep_shape)).reshape(self.sweep_shape)
