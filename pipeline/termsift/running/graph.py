"""Dask graphs: blocks of replications feed one writer for each chunk."""

import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from dask.task_spec import DataNode, Task, TaskRef

from termsift.running.plan import ChunkPlan, blocks_of
from termsift.running.tasks import Cell, Computed, write_chunk
from termsift.store.grid import Chunk
from termsift.store.store import Store
from termsift.study.study import Study

TASKS_IN_FLIGHT = 2000
TASKS_PER_WORKER = 100

Key = tuple[Any, ...]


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
    """A short run gets smaller blocks, so that every worker has some."""
    seconds = sum(plan.size for plan in plans) * study.seconds
    shared_out = max(seconds / (4 * workers), block_seconds / 10)
    most_tasks = max(TASKS_IN_FLIGHT, TASKS_PER_WORKER * workers)
    return GraphShape(compute, min(block_seconds, shared_out), most_tasks)


def graphs(
    study: Study, store: Store, plans: Iterable[ChunkPlan], shape: GraphShape
) -> Iterator[Graph]:
    graph = Graph()

    def shared(key: Key, make: Callable[..., Any], *arguments: Any) -> TaskRef:
        if key not in graph.tasks:
            graph.tasks[key] = DataNode(key, make(*arguments))
        return TaskRef(key)

    def cell(number: int) -> Cell:
        return Cell(study.experiments[number], study.term_places(number))

    for plan in plans:
        blocks, chunk = [], plan.chunk
        for block in blocks_of(plan, store.grid, study, shape.block_seconds):
            key = (f"block-{graph.name}", _countdown(len(graph.blocks)))
            cells = [shared((f"cell-{graph.name}", p.cell), cell, p.cell) for p in block]
            graph.tasks[key] = Task(key, shape.compute, study.heading.seed, block, *cells)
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
    """Dask starts with the last key in the alphabet. Only rows without a gap can be saved early."""
    return f"{10**9 - 1 - number:09}"


def _gather(*blocks: Computed) -> tuple[Computed, ...]:
    return blocks
