"""Share the independent parts of one fit between threads, where the caller has cores to spare.

A study keeps each core busy with replications, so by default everything runs on one thread.
The results are the same either way.
"""

import contextlib
import contextvars
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor

_cores = contextvars.ContextVar("cores", default=1)
_abandoned = contextvars.ContextVar("abandoned", default=threading.Event())  # noqa: B039


@contextlib.contextmanager
def using_cores(count: int) -> Iterator[None]:
    """Let `side_by_side` use so many cores within this block."""
    with _cores.set(count):
        yield


def side_by_side[Item, Result](
    work: Callable[[Item], Result], items: Sequence[Item]
) -> list[Result]:
    """Return `work(item)` for each item, in their order."""
    cores = _cores.get()
    if min(cores, len(items)) < 2:
        return list(map(work, items))
    # With a thread for each core, the third of three long parts would run alone.
    with _abandoned.set(threading.Event()), ThreadPoolExecutor(2 * cores) as pool:
        try:
            # NumPy keeps its `errstate` in the context, which a new thread does not inherit.
            parts = [pool.submit(contextvars.copy_context().run, work, item) for item in items]
            return [part.result() for part in parts]
        finally:
            _abandoned.get().set()
            pool.shutdown(cancel_futures=True)


def stop_if_abandoned() -> None:
    """Call this now and then in long work, so that Ctrl-C need not wait for the other threads."""
    if _abandoned.get().is_set():
        raise CancelledError
