"""Where the graphs run: on this process's threads, or on a `distributed` client."""

import functools
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Protocol

from dask.local import get_async
from zarr.storage import MemoryStore

from termsift.running.graph import GraphShape, graphs
from termsift.running.plan import BLOCK_SECONDS, ChunkPlan
from termsift.running.tasks import Computed, compute_block, write_chunk
from termsift.store.store import Store
from termsift.study.study import Study

TASKS_IN_FLIGHT = 2000
TASKS_PER_WORKER = 100

Advance = Callable[[int], None]  # is told how many more replications are done


class Scheduler(Protocol):
    def compute(
        self, study: Study, store: Store, plans: Sequence[ChunkPlan], advance: Advance
    ) -> None: ...


@dataclass(frozen=True)
class Threads:
    """Dask's threaded scheduler. The kernels release the GIL; users' functions get processes."""

    workers: int

    def compute(
        self, study: Study, store: Store, plans: Sequence[ChunkPlan], advance: Advance
    ) -> None:
        pool = ThreadPoolExecutor(self.workers)
        try:
            with self._computer(study) as compute:
                shape = _shape(compute, study, plans, self.workers, BLOCK_SECONDS)
                for graph in graphs(study, store, plans, shape):

                    def finished(key: Any, *_: Any, sizes: Any = graph.block_sizes) -> None:
                        advance(sizes.get(key, 0))

                    callbacks = [(None, None, None, finished, None)]
                    keys = list(graph.writers)
                    get_async(pool.submit, self.workers, graph.tasks, keys, callbacks=callbacks)
        finally:
            pool.shutdown(cancel_futures=True)

    @contextmanager
    def _computer(self, study: Study) -> Iterator[Callable[..., Computed]]:
        if self.workers == 1 or not study.runs_user_code():
            yield compute_block
            return
        # Unlike multiprocessing, loky needs no `__main__` guard and works in a notebook.
        from joblib.externals.loky import ProcessPoolExecutor

        one_thread = {f"{library}_NUM_THREADS": "1" for library in ("OMP", "OPENBLAS", "MKL")}
        processes = ProcessPoolExecutor(self.workers, env=one_thread)
        try:
            yield functools.partial(_compute_in, processes)
        finally:
            processes.shutdown(kill_workers=True)


@dataclass(frozen=True)
class Distributed:
    client: Any

    def compute(
        self, study: Study, store: Store, plans: Sequence[ChunkPlan], advance: Advance
    ) -> None:
        from distributed import as_completed

        workers = max(sum(self.client.nthreads().values()), 1)
        shape = _shape(compute_block, study, plans, workers, 5 * BLOCK_SECONDS)
        in_memory = isinstance(store.backend, MemoryStore)
        if in_memory:
            shape = GraphShape(shape.compute, shape.block_seconds, shape.most_tasks, write=None)
        for graph in graphs(study, store, plans, shape):
            futures = self.client.get(graph.tasks, list(graph.writers), sync=False)
            try:
                for future in as_completed(futures, loop=self.client.loop):
                    plan, blocks = graph.writers[future.key], future.result()
                    if in_memory:
                        write_chunk(store, plan, *blocks)
                    future.release()
                    advance(plan.size)
            finally:
                self.client.cancel(futures)


def _shape(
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


def _compute_in(processes: Any, *arguments: Any) -> Computed:
    return processes.submit(compute_block, *arguments).result()
