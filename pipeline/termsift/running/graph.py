"""Dask graphs: blocks of replications feed one writer for each chunk."""

import uuid
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from dask.task_spec import DataNode, Task, TaskRef

from termsift.running.plan import ChunkPlan, blocks_of
from termsift.running.tasks import Cell, Computed, write_chunk
from termsift.store.store import Store
from termsift.study.study import Study

Key = tuple[Any, ...]


@dataclass
class Graph:
    """A bounded part of a run."""

    tasks: dict[Key, Any] = field(default_factory=dict)
    block_sizes: dict[Key, int] = field(default_factory=dict)  # in replications
    writers: dict[Key, ChunkPlan] = field(default_factory=dict)


@dataclass(frozen=True)
class GraphShape:
    """What suits a scheduler. None of it changes a result."""

    compute: Callable[..., Computed]
    block_seconds: float
    most_tasks: int
    write: Callable[..., Any] | None = write_chunk  # None hands the blocks back to the client


def graphs(
    study: Study, store: Store, plans: Iterable[ChunkPlan], shape: GraphShape
) -> Iterator[Graph]:
    run = uuid.uuid4().hex  # so that a shared scheduler never takes one run's task for another's
    graph = Graph()

    def shared(key: Key, make: Callable[..., Any], *arguments: Any) -> TaskRef:
        if key not in graph.tasks:
            graph.tasks[key] = DataNode(key, make(*arguments))
        return TaskRef(key)

    def cell(number: int) -> Cell:
        return Cell(study.experiments[number], study.term_places(number))

    for plan in plans:
        blocks = []
        for number, block in enumerate(blocks_of(plan, store.grid, study, shape.block_seconds)):
            key: Key = (f"block-{run}", *reversed(plan.chunk), number)
            cells = [shared((f"cell-{run}", piece.cell), cell, piece.cell) for piece in block]
            graph.tasks[key] = Task(key, shape.compute, study.heading.seed, block, *cells)
            graph.block_sizes[key] = sum(len(piece.replications) for piece in block)
            blocks.append(TaskRef(key))
        key = (f"write-{run}", *reversed(plan.chunk))
        if shape.write:
            target = shared((f"store-{run}", 0), lambda: store)
            graph.tasks[key] = Task(key, shape.write, target, plan, *blocks)
        else:
            graph.tasks[key] = Task(key, _gather, *blocks)
        graph.writers[key] = plan
        if len(graph.tasks) >= shape.most_tasks:
            yield graph
            graph = Graph()
    if graph.tasks:
        yield graph


def _gather(*blocks: Computed) -> tuple[Computed, ...]:
    return blocks
