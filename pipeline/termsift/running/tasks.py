"""The two things that a worker does: compute a block, and write a chunk."""

from contextlib import nullcontext
from typing import Any, NamedTuple

import numpy as np

from termsift.running.plan import Block, ChunkPlan, Piece
from termsift.store.environment import environment
from termsift.store.store import Store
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


def write_chunk(store: Store, plan: ChunkPlan, *blocks: Computed) -> None:
    """Finished rows are the same in every version of a file, so a kill cannot spoil them."""
    chunk, grid = plan.chunk, store.grid
    span = grid.replications(chunk, store.replications)
    row_of = {cell: row for row, cell in enumerate(grid.cells(chunk.group).ravel().tolist())}
    pieces = [piece for block in blocks for piece in block.pieces]
    for name, array in store.variables.items():
        if plan.done.any():
            values = store.read(chunk, name)
        else:
            methods, _, *further = array.shape[len(grid.sweep_shape) :]
            shape = (len(row_of), methods, len(span), *further)
            values = np.full(shape, VARIABLES[name].fill, VARIABLES[name].dtype)
        for (cell, replications), places, results in pieces:
            if name in results:
                rows = slice(replications.start - span.start, replications.stop - span.start)
                place_results(values[row_of[cell], :, rows], name, results[name], places)
        store.write(chunk, name, values)
    earlier = store.record(chunk) if plan.done.any() else None
    environments = [*(earlier.environments if earlier else ()), *(b.environment for b in blocks)]
    store.write_record(chunk, plan.wanted, environments)


def place_results(out: Any, name: str, values: Any, term_places: Ints) -> None:
    """Copy one cell's variable into the store's layout, where terms are the union over cells."""
    if VARIABLES[name].by == "term" and not np.array_equal(term_places, range(out.shape[-1])):
        out[..., term_places[term_places >= 0]] = values[..., term_places >= 0]
    else:
        out[..., : values.shape[-1]] = values


def _one_thread() -> Any:
    """Threads in BLAS would fight the other workers, and could change a user's bits."""
    from threadpoolctl import threadpool_limits

    return threadpool_limits(1)
