"""Where the graphs run, and the default: this process's threads."""

import functools
import os
import signal
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass, replace
from typing import Any, Protocol

import psutil
from dask.local import get_async
from dask.system import CPU_COUNT

from termsift.running.checks import check_sendable, check_working_memory
from termsift.running.graph import (
    Cell,
    Computed,
    Graph,
    Key,
    Unsaved,
    compute_block,
    graphs,
    shape_for,
    write_chunk,
)
from termsift.running.plan import BLOCK_SECONDS, Block, ChunkPlan
from termsift.running.progress import Progress
from termsift.settings import check
from termsift.store.store import Store
from termsift.study.isolation import ONE_BLAS_THREAD
from termsift.study.study import Study
from termsift_tasks.errors import TermsiftError
from termsift_tasks.ranges import Workers

LAST_SAVE_SECONDS = 0.5  # of the time that Ctrl-C may take


class Scheduler(Protocol):
    def started(self, study: Study) -> AbstractContextManager[Scheduler]:
        """Return the same scheduler, with workers that last from one `compute` to the next."""

    def compute(
        self, study: Study, store: Store, plans: Sequence[ChunkPlan], progress: Progress
    ) -> None: ...


@dataclass(frozen=True)
class Threads:
    """Dask's threaded scheduler. The kernels release the GIL; Python code gets processes."""

    workers: int
    computer: Callable[..., Computed] | None = None  # of blocks, if the threads hand them on

    def compute(
        self, study: Study, store: Store, plans: Sequence[ChunkPlan], progress: Progress
    ) -> None:
        pool = ThreadPoolExecutor(self.workers)
        unsaved = Unsaved(functools.partial(write_chunk, store))

        def finished(graph: Graph, key: Key, result: Any, *_: Any) -> None:
            if key in graph.blocks:
                unsaved.add(graph.blocks[key][0], result)
                progress.advance(graph.blocks[key][1])
            elif key in graph.writers:
                unsaved.forget(graph.writers[key])
            unsaved.save()

        try:
            compute = self.computer or compute_block
            shape = shape_for(compute, study, plans, self.workers, BLOCK_SECONDS)
            for graph in graphs(study, store, plans, shape):
                callbacks = [(None, None, None, functools.partial(finished, graph), None)]
                keys = list(graph.writers)
                get_async(pool.submit, self.workers, graph.tasks, keys, callbacks=callbacks)
        except KeyboardInterrupt:
            unsaved.save(within=LAST_SAVE_SECONDS)
            raise
        finally:
            pool.shutdown(wait=False, cancel_futures=True)  # a running block cannot be stopped

    @contextmanager
    def started(self, study: Study) -> Iterator[Threads]:
        if self.workers == 1 or not study.holds_gil():
            yield self
            return
        check_sendable(study)
        # Unlike multiprocessing, loky needs no `__main__` guard and works in a notebook.
        from joblib.externals.loky import ProcessPoolExecutor

        processes = ProcessPoolExecutor(
            self.workers, env=ONE_BLAS_THREAD, initializer=_follow, initargs=(os.getpid(),)
        )
        try:
            yield replace(self, computer=functools.partial(_compute_in, processes))
        except BrokenExecutor:
            raise TermsiftError(
                "A worker process died: it was killed, or ran out of memory. "
                "Finished work is kept, so run again to continue."
            ) from None
        finally:
            processes.shutdown(kill_workers=True)


def threads_for(study: Study, workers: int | None) -> Threads:
    threads = CPU_COUNT if workers is None else check("workers", workers, Workers)
    check_working_memory(study, threads)
    return Threads(threads)


def _compute_in(processes: Any, seed: int, block: Block, cells: Sequence[Cell]) -> Computed:
    if not any(cell.experiment.holds_gil() for cell in cells):
        return compute_block(seed, block, cells)
    return processes.submit(compute_block, seed, block, cells).result()


def _follow(parent: int) -> None:
    """Leave Ctrl-C to the parent, and end when it does, however it does."""

    def watch() -> None:
        # Not by `os.getppid`, which on Windows outlives the parent.
        with suppress(psutil.NoSuchProcess):
            process = psutil.Process(parent)
            while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                time.sleep(1)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()
