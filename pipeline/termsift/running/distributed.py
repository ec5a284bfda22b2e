"""Run the graphs on a `distributed` client."""

import dataclasses
import functools
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from dataclasses import dataclass
from typing import Any

from distributed import KilledWorker, as_completed
from distributed.comm import CommClosedError

from termsift.running.failures import check_sendable
from termsift.running.graph import Graph, Key, graphs, shape_for
from termsift.running.plan import BLOCK_SECONDS, ChunkPlan
from termsift.running.progress import Progress
from termsift.running.tasks import write_chunk
from termsift.running.unsaved import Unsaved
from termsift.running.workers import WorkerWatch, compute_with
from termsift.store.environment import environment
from termsift.store.files import MemoryFiles
from termsift.store.store import Store
from termsift.study.study import Study
from termsift_tasks.errors import TermsiftError

REMOTE_BLOCK_SECONDS = 5 * BLOCK_SECONDS
WORKER_TIMEOUT = 600.0
POLL_SECONDS = 0.01


@dataclass(frozen=True)
class Distributed:
    client: Any
    threads: int = 0  # that are expected, where they have yet to connect
    worker_timeout: float | None = WORKER_TIMEOUT  # the seconds to go on with no worker
    tend: Callable[[Progress], None] = lambda progress: None  # is called about once a second

    def compute(
        self, study: Study, store: Store, plans: Sequence[ChunkPlan], progress: Progress
    ) -> None:
        check_sendable(study)
        writes = not isinstance(store.files, MemoryFiles)
        watch = WorkerWatch(self.client, store if writes else None, self.worker_timeout, progress)
        compute = functools.partial(compute_with, environment())
        flight = _Flight(self.client, store, writes, progress)
        try:
            self.tend(progress)
            threads = max(watch.look(), self.threads, 1)
            shape = shape_for(compute, study, plans, threads, REMOTE_BLOCK_SECONDS)
            shape = dataclasses.replace(shape, writes=writes)
            waiting: Iterator[Graph] = graphs(study, store, plans, shape)
            while True:
                # The next graph goes out before this one ends, so that no worker waits for it.
                if flight.unfinished < shape.most_tasks / 2 and (graph := next(waiting, None)):
                    flight.launch(graph)
                elif not flight.unfinished:
                    return
                elif not flight.collect():
                    time.sleep(POLL_SECONDS)
                if watch.is_due():
                    watch.look()
                    self.tend(progress)
        except KilledWorker:
            watch.look()
            raise TermsiftError(
                "Workers keep dying on one block. Give them more memory or time, or look for a "
                "crash in one of your functions. Finished work is kept."
            ) from None
        except Exception as error:
            is_lost = isinstance(error, CancelledError | CommClosedError)
            if not is_lost and self.client.status == "running":
                raise
            raise TermsiftError(
                "The cluster's scheduler was lost, or cancelled the work. Finished work is kept, "
                "so run again to continue."
            ) from None
        finally:
            flight.abandon()


class _Flight:
    """The tasks that the scheduler has been given."""

    def __init__(self, client: Any, store: Store, writes: bool, progress: Progress) -> None:
        self.client, self.store, self.writes, self.progress = client, store, writes, progress
        self.arrivals, self.unsaved = as_completed(loop=client.loop), Unsaved()
        self.graph_of: dict[Key, Graph] = {}
        self.futures: dict[Key, Any] = {}
        self.saves: list[Any] = []

    @property
    def unfinished(self) -> int:
        return len(self.graph_of)

    def launch(self, graph: Graph) -> None:
        keys = [*graph.blocks, *graph.writers]
        futures = self.client.get(graph.tasks, keys, sync=False)
        self.futures |= zip(keys, futures, strict=True)
        self.graph_of |= dict.fromkeys(keys, graph)
        self.arrivals.update(futures)

    def collect(self) -> bool:
        """False if nothing has finished."""
        batch = self.arrivals.next_batch(block=False)
        for future in batch:
            graph = self.graph_of.pop(future.key)
            del self.futures[future.key]
            if future.status in ("error", "cancelled"):
                future.result()
            if future.key in graph.blocks:
                chunk, size = graph.blocks[future.key]
                self.progress.advance(size)
                if self.writes and graph.writer_of(chunk) in self.graph_of:
                    self.unsaved.add(chunk, future)
            else:
                self.unsaved.written(graph.writers[future.key])
                if not self.writes:
                    write_chunk(self.store, graph.writers[future.key], *future.result())
        self.saves = [save for save in self.saves if not save.done()] + [
            self.client.submit(write_chunk, self.store, chunk, *blocks, priority=1, pure=False)
            for chunk, blocks in self.unsaved.due()
        ]
        return bool(batch)

    def abandon(self) -> None:
        if self.futures and self.client.status == "running":
            self.client.cancel([*self.futures.values(), *self.saves])
