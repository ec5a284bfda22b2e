"""What is left to compute, as chunks made of blocks."""

import itertools
from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from termsift.store.grid import Chunk, Grid
from termsift.store.store import Store
from termsift.study.study import Study
from termsift_tasks.arrays import Flags, Ints

BLOCK_SECONDS = 0.1


class Piece(NamedTuple):
    cell: int
    methods: tuple[int, ...]
    replications: range


Block = tuple[Piece, ...]  # one task's work


class ChunkPlan(NamedTuple):
    chunk: Chunk
    pieces: list[Piece]

    @property
    def size(self) -> int:
        """The number of replications, summed over cells."""
        return sum(len(piece.replications) for piece in self.pieces)

    def seconds(self, study: Study) -> float:
        return sum(len(r) * study.part(cell, methods).seconds() for cell, methods, r in self.pieces)


def plan_chunks(
    grid: Grid, chunks: Iterable[Chunk], lacking: Callable[[Chunk], Flags], targets: Ints | int
) -> list[ChunkPlan]:
    """Plan the rows that are `lacking` among `targets`, the replications wanted of each cell."""
    plans = (ChunkPlan(c, _pieces(grid, c, lacking(c) & grid.below(c, targets))) for c in chunks)
    return [plan for plan in plans if plan.pieces]


def missing_work(
    store: Store, replications: int, among: Callable[[Chunk], bool] = lambda chunk: True
) -> list[ChunkPlan]:
    """Plan all that is neither finished nor marked as not needed."""
    records, chunks = store.records(among), filter(among, store.grid.chunks(replications))
    return plan_chunks(
        store.grid, chunks, lambda c: store.rows(records.get(c)).pending, replications
    )


def blocks_of(plan: ChunkPlan, study: Study, seconds: float) -> list[Block]:
    """Split and join the pieces into blocks of about `seconds`."""
    blocks: list[list[Piece]] = [[]]
    room = seconds
    for cell, methods, left in plan.pieces:
        each = study.part(cell, methods).seconds()
        while left:
            if blocks[-1] and room < min(len(left) * each, max(each, seconds / 2)):
                blocks.append([])
                room = seconds
            count = min(max(int(room / each), 1), len(left))
            blocks[-1].append(Piece(cell, methods, left[:count]))
            left, room = left[count:], room - count * each
    return [tuple(block) for block in blocks]


def _pieces(grid: Grid, chunk: Chunk, wanted: Flags) -> list[Piece]:
    """Find the stretches of one cell's replications that the same methods lack."""
    rows, length = wanted.reshape(len(wanted), -1), grid.column_length
    is_edge = np.logical_or.reduce(np.diff(rows, prepend=False, append=False))
    is_edge[::length] = True
    cells, pieces = grid.slots(chunk.group).tolist(), []
    for start, stop in itertools.pairwise(np.flatnonzero(is_edge).tolist()):
        if methods := tuple(np.flatnonzero(rows[:, start]).tolist()):
            first = chunk.column * length + start % length
            pieces.append(
                Piece(cells[start // length], methods, range(first, first + stop - start))
            )
    return pieces
