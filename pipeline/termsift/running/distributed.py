"""Run the graphs on a `distributed` client, whose workers must have the same code and store."""

import dataclasses
import functools
import pickle
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any

from distributed import KilledWorker, as_completed
from distributed.comm import CommClosedError

from termsift.running.checks import check_sendable
from termsift.running.graph import (
    Computed,
    Graph,
    Key,
    Unsaved,
    compute_block,
    graphs,
    shape_for,
    write_chunk,
)
from termsift.running.plan import BLOCK_SECONDS, ChunkPlan
from termsift.running.progress import Progress
from termsift.store.environment import environment, software_changes
from termsift.store.files import MemoryFiles
from termsift.store.grid import Chunk
from termsift.store.store import Store
from termsift.store.writing import is_in_place
from termsift.study.study import Study
from termsift_tasks.errors import TermsiftError, located

REMOTE_BLOCK_SECONDS = 5 * BLOCK_SECONDS
WORKER_TIMEOUT = 600.0
POLL_SECONDS = 0.01
LOOK_SECONDS = 1.0
NOTICE_SECONDS = 15.0


@dataclass(frozen=True)
class Distributed:
    """A scheduler that runs the graphs on a `distributed` client."""

    client: Any
    threads: int = 0  # that are expected, where they have yet to connect
    worker_timeout: float | None = WORKER_TIMEOUT  # the seconds to go on with no worker
    tend: Callable[[Progress], None] = lambda progress: None  # is called about once a second

    def started(self, study: Study) -> AbstractContextManager[Distributed]:
        return nullcontext(self)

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
        self.arrivals, self.unsaved = as_completed(loop=client.loop), Unsaved(self._save)
        self.graph_of: dict[Key, Graph] = {}
        self.futures: dict[Key, Any] = {}
        self.saver = ThreadPoolExecutor(1)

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
        """Take in the tasks that have finished, and return whether there were any."""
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
                self.unsaved.forget(graph.writers[future.key])
                if not self.writes:
                    write_chunk(self.store, graph.writers[future.key], *future.result())
        self.unsaved.save()
        return bool(batch)

    def abandon(self) -> None:
        self.saver.shutdown(wait=False, cancel_futures=True)
        if self.futures and self.client.status == "running":
            self.client.cancel(list(self.futures.values()))

    def _save(self, chunk: Chunk, *blocks: Any) -> None:
        """Save on a thread, since a task would queue behind slow blocks.

        Fetching the blocks may wait for a worker.
        """
        self.saver.submit(lambda: write_chunk(self.store, chunk, *self.client.gather(blocks)))


class WorkerWatch:
    """Checks each new worker's software and store, and gives up if there is none for long."""

    def __init__(
        self, client: Any, store: Store | None, timeout: float | None, progress: Progress
    ) -> None:
        self.client, self.timeout, self.progress = client, timeout, progress
        self.examination = pickle.dumps((examine, environment(), store))
        self.examined: set[str] = set()
        self.looked_at = self.staffed_at = time.monotonic()
        self.has_said = False
        # It unpacks each graph, and so needs termsift too.
        if fault := client.run_on_scheduler(
            _probe(), pickle.dumps((check_software, environment()))
        ):
            raise TermsiftError(f"The scheduler at {client.scheduler.address}: {fault}")

    def is_due(self) -> bool:
        return time.monotonic() - self.looked_at > LOOK_SECONDS

    def look(self) -> int:
        """Examine the newcomers, and return the number of threads."""
        threads = self.client.nthreads()
        if newcomers := sorted(threads.keys() - self.examined):
            self._examine(newcomers)
        self.looked_at = time.monotonic()
        if threads:
            self.staffed_at, self.has_said = self.looked_at, False
        waited = self.looked_at - self.staffed_at
        if self.timeout is not None and waited > self.timeout:
            raise TermsiftError(
                f"No worker has connected to {self.client.scheduler.address} in {waited:.0f} s. "
                "Start workers, and check that they can reach that address."
            )
        if waited > NOTICE_SECONDS and not self.has_said:
            self.has_said = True
            self.progress.note(f"Waiting for workers to connect to {self.client.scheduler.address}")
        return int(sum(threads.values()))

    def _examine(self, workers: list[str]) -> None:
        faults = self.client.run(_probe(), self.examination, workers=workers, on_error="return")
        for worker, fault in faults.items():
            if fault and not isinstance(fault, OSError):  # which is a worker that has just left
                raise TermsiftError(f"The worker at {worker}: {fault}")
        self.examined.update(workers)


def examine(expected: dict[str, str], store: Store | None) -> None:
    check_software(expected)
    if store and not is_in_place(store):
        raise TermsiftError(
            f"It cannot see the store {store.label}. Put the store on a file system that all "
            "workers share, or on S3."
        )


def check_software(expected: dict[str, str]) -> None:
    if changes := software_changes(expected, environment()):
        raise TermsiftError(
            f"It runs another version: {changes}. Install the same versions everywhere."
        )


def compute_with(expected: dict[str, str], *arguments: Any) -> Computed:
    """Compute a block, if this worker has the expected software.

    A worker that joins late may be given a block before it has been examined.
    """
    with located("A worker"):
        check_software(expected)
    return compute_block(*arguments)


def _probe() -> Callable[[bytes], str]:
    """Make the function that runs a pickled check, and returns any fault as text.

    A nested function travels by value, and so runs even where termsift is not installed.
    """

    def probe(examination: bytes) -> str:
        try:
            function, *arguments = pickle.loads(examination)
        except Exception as error:
            return f"It lacks this version of termsift ({error}). Install the same one everywhere."
        try:
            function(*arguments)
        except Exception as error:
            return str(error)
        return ""

    return probe
