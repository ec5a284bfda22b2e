"""Dask graphs and their two kinds of task: blocks of replications feed a writer for each chunk."""

import time
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from dask.task_spec import DataNode, Task, TaskRef

from termsift.running.plan import Block, ChunkPlan, Piece, blocks_of
from termsift.store.copying import place
from termsift.store.environment import environment_of
from termsift.store.grid import Chunk
from termsift.store.store import Store
from termsift.store.writing import add_rows
from termsift.study.study import Study
from termsift_tasks.arrays import Ints
from termsift_tasks.replication.batches import Arrays, run_replications
from termsift_tasks.replication.experiment import Experiment

TASKS_IN_FLIGHT = 2000
TASKS_PER_WORKER = 100

SAVE_SECONDS = 20.0

Key = tuple[Any, ...]


class Cell(NamedTuple):
    experiment: Experiment
    term_places: Ints


class Computed(NamedTuple):
    pieces: list[tuple[Piece, Ints, Arrays]]  # each with its terms' places in the store
    environments: dict[int, dict[str, str]]  # by method


def compute_block(seed: int, block: Block, cells: Sequence[Cell]) -> Computed:
    """Run a block's replications.

    `cells` has one entry for each piece of the block.
    """
    runs_user_code = any(cell.experiment.user_functions() for cell in cells)
    with one_thread() if runs_user_code else nullcontext():
        pieces = [
            (piece, places, run_replications(experiment, seed, piece.replications))
            for piece, (experiment, places) in zip(block, cells, strict=True)
        ]
    functions: dict[int, list[Any]] = {}
    for piece, (experiment, _) in zip(block, cells, strict=True):
        for method, name in zip(piece.methods, experiment.methods, strict=True):
            functions.setdefault(method, []).extend(experiment.user_functions([name]))
    return Computed(pieces, {method: environment_of(used) for method, used in functions.items()})


def write_chunk(store: Store, chunk: Chunk, *blocks: Computed) -> None:
    first, new = chunk.column * store.grid.column_length, store.rows(None)
    slots = {cell: slot for slot, cell in enumerate(store.grid.slots(chunk.group).tolist())}
    all_terms = np.arange(store.chunk_shapes["selected"][-1])
    parts: list[list[Any]] = [[] for _ in range(store.method_count)]
    for piece, term_places, results in (piece for block in blocks for piece in block.pieces):
        rows = (
            slots[piece.cell],
            slice(piece.replications.start - first, piece.replications.stop - first),
        )
        # Most cells have all of the store's terms, in its order.
        places = None if np.array_equal(term_places, all_terms) else term_places
        for index, method in enumerate(piece.methods):
            new.done[method][rows] = True
            parts[method].append((rows, results, index, places))

    def fill(name: str, method: int, values: Any) -> None:
        by = store.variables[name].by
        for rows, results, index, places in parts[method]:
            if name in results and (not by or (by == "term" and places is None)):
                values[rows] = results[name][index]
            elif name in results:
                place(values[rows], results[name][index], by, places)

    environments = [
        [block.environments[method] for block in blocks if method in block.environments]
        for method in range(store.method_count)
    ]
    add_rows(store, chunk, new, fill, environments)


def one_thread() -> Any:
    """Keep BLAS to one thread.

    Threads in BLAS would fight the other workers, and could change a user's bits.
    """
    from threadpoolctl import threadpool_limits

    return threadpool_limits(1)


@dataclass
class Graph:
    """A bounded part of a run."""

    tasks: dict[Key, Any] = field(default_factory=dict)
    blocks: dict[Key, tuple[Chunk, int]] = field(default_factory=dict)  # and their replications
    writers: dict[Key, Chunk] = field(default_factory=dict)
    # Part of every key, so that a shared scheduler never takes one graph's task for another's.
    name: str = field(default_factory=lambda: uuid.uuid4().hex)

    def writer_of(self, chunk: Chunk) -> Key:
        return f"write-{self.name}", _countdown(chunk.column), _countdown(chunk.group)


@dataclass(frozen=True)
class GraphShape:
    """What suits a scheduler. None of it changes a result."""

    compute: Callable[..., Computed]
    block_seconds: float
    most_tasks: int
    writes: bool = True  # False leaves the writing to the client


def shape_for(
    compute: Callable[..., Computed],
    study: Study,
    plans: Sequence[ChunkPlan],
    workers: int,
    block_seconds: float,
) -> GraphShape:
    """Size the blocks and the graphs for so many workers.

    A short run gets smaller blocks, so that every worker has some.
    """
    seconds = sum(plan.seconds(study) for plan in plans)
    shared_out = max(seconds / (4 * workers), block_seconds / 10)
    most_tasks = max(TASKS_IN_FLIGHT, TASKS_PER_WORKER * workers)
    return GraphShape(compute, min(block_seconds, shared_out), most_tasks)


def graphs(
    study: Study, store: Store, plans: Iterable[ChunkPlan], shape: GraphShape
) -> Iterator[Graph]:
    graph, numbers = Graph(), dict[Any, int]()

    def shared(key: Key, make: Callable[[], Any]) -> TaskRef:
        if key not in graph.tasks:
            graph.tasks[key] = DataNode(key, make())
        return TaskRef(key)

    def cells(block: Block) -> TaskRef:
        """Blocks of the same cells and methods share one node, which is sent once."""
        parts = tuple(piece[:2] for piece in block)
        key = (f"cells-{graph.name}", numbers.setdefault(parts, len(numbers)))
        return shared(key, lambda: [Cell(study.part(*p), study.term_places(p[0])) for p in parts])

    for plan in plans:
        blocks, chunk = [], plan.chunk
        for block in blocks_of(plan, study, shape.block_seconds):
            key = (f"block-{graph.name}", _countdown(len(graph.blocks)))
            graph.tasks[key] = Task(key, shape.compute, study.heading.seed, block, cells(block))
            graph.blocks[key] = chunk, sum(len(piece.replications) for piece in block)
            blocks.append(TaskRef(key))
        key = graph.writer_of(chunk)
        if shape.writes:
            target = shared((f"store-{graph.name}", 0), lambda: store)
            graph.tasks[key] = Task(key, write_chunk, target, chunk, *blocks)
        else:
            graph.tasks[key] = Task(key, _gather, *blocks)
        graph.writers[key] = chunk
        if len(graph.tasks) >= shape.most_tasks:
            yield graph
            graph = Graph()
    if graph.tasks:
        yield graph


def _countdown(number: int) -> str:
    """Spell a number so that lower ones sort later.

    Dask's threads take no priorities and begin at the last key. Early rows should go first.
    """
    return f"{10**9 - 1 - number:09}"


def _gather(*blocks: Computed) -> tuple[Computed, ...]:
    return blocks


class Unsaved:
    """Blocks that are finished while their chunk is not.

    A chunk is sized from a guess of its cost, and a user's function may take a thousand times
    longer. Saving its blocks now and then keeps such a study moving under any time limit.
    """

    def __init__(self, save: Callable[..., object]) -> None:
        self._save = save  # takes a chunk and its blocks
        self._blocks: dict[Chunk, list[Any]] = {}
        self._due: dict[Chunk, float] = {}

    def add(self, chunk: Chunk, block: Any) -> None:
        self._blocks.setdefault(chunk, []).append(block)
        self._due.setdefault(chunk, time.monotonic() + SAVE_SECONDS)

    def forget(self, chunk: Chunk) -> None:
        self._due.pop(chunk, None)
        self._blocks.pop(chunk, None)

    def save(self, within: float | None = None) -> None:
        """Save the chunks that are due, or else all that can be begun within so many seconds."""
        began = time.monotonic()
        for chunk, due in list(self._due.items()):
            if due <= began if within is None else time.monotonic() < began + within:
                del self._due[chunk]
                self._save(chunk, *self._blocks[chunk])
