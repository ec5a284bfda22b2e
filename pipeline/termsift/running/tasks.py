"""The two things that a worker does: compute a block, and write a chunk."""

from contextlib import nullcontext
from typing import Any, NamedTuple

import numpy as np

from termsift.running.plan import Block, Piece
from termsift.store.environment import environment
from termsift.store.grid import Chunk
from termsift.store.store import Store
from termsift.store.writing import add_rows
from termsift_tasks.arrays import Ints
from termsift_tasks.replication.batches import Arrays, run_replications
from termsift_tasks.replication.experiment import Experiment
from termsift_tasks.replication.variables import VARIABLES


class Cell(NamedTuple):
    experiment: Experiment
    term_places: Ints


class Computed(NamedTuple):
    pieces: list[tuple[Piece, Ints, Arrays]]  # each with its terms' places in the store
    environment: dict[str, str]


def compute_block(seed: int, block: Block, *cells: Cell) -> Computed:
    """`cells` has one entry for each piece of the block."""
    with _one_thread() if cells[0].experiment.user_functions() else nullcontext():
        pieces = [
            (piece, places, run_replications(experiment, seed, piece.replications))
            for piece, (experiment, places) in zip(block, cells, strict=True)
        ]
    return Computed(pieces, environment())


def write_chunk(store: Store, chunk: Chunk, *blocks: Computed) -> None:
    first = chunk.column * store.grid.column_length
    row_of = {cell: row for row, cell in enumerate(store.grid.cells(chunk.group).ravel().tolist())}
    pieces = [piece for block in blocks for piece in block.pieces]
    spans = [(row_of[cell], range(r.start - first, r.stop - first)) for (cell, r), _, _ in pieces]

    def fill(name: str, values: Any) -> None:
        for (row, span), (_, places, results) in zip(spans, pieces, strict=True):
            if name in results:
                place_results(values[row, :, span.start : span.stop], name, results[name], places)

    add_rows(store, chunk, spans, fill, [block.environment for block in blocks])


def place_results(out: Any, name: str, values: Any, term_places: Ints) -> None:
    """Copy one cell's variable into the store's layout, where terms are the union over cells."""
    if VARIABLES[name].by == "term" and not np.array_equal(term_places, range(out.shape[-1])):
        out[..., term_places[term_places >= 0]] = values[..., term_places >= 0]
    else:
        out[..., : values.shape[-1]] = values


def placed_results(shape: tuple[int, ...], name: str, values: Any, term_places: Ints) -> Any:
    """`place_results` into a new array, which is missing everywhere else."""
    out = np.full(shape, VARIABLES[name].fill, VARIABLES[name].dtype)
    place_results(out, name, values, term_places)
    return out


def _one_thread() -> Any:
    """Threads in BLAS would fight the other workers, and could change a user's bits."""
    from threadpoolctl import threadpool_limits

    return threadpool_limits(1)
