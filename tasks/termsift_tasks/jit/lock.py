"""Let processes take turns at a cache file."""

import contextlib
import time
from collections.abc import Iterator
from pathlib import Path

LONGEST_WAIT = 120  # seconds, after which the other process is taken to be suspended


@contextlib.contextmanager
def locked(lock: Path) -> Iterator[None]:
    """Wait for this file's lock. Where there are no locks, nobody waits."""
    with contextlib.ExitStack() as stack:
        with contextlib.suppress(OSError, ImportError):
            import fcntl

            file, deadline = stack.enter_context(lock.open("a")), time.monotonic() + LONGEST_WAIT
            while time.monotonic() < deadline:
                with contextlib.suppress(BlockingIOError):
                    fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    break
                time.sleep(0.02)
        yield
