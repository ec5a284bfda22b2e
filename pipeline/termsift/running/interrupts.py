"""Let Ctrl-C through while kernels compile or run."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

Result = TypeVar("Result")


def interruptibly(function: Callable[..., Result], *arguments: Any) -> Result:
    """Call it on another thread. Only the main one gets signals, and not in compiled code."""
    pool = ThreadPoolExecutor(1)
    try:
        return pool.submit(function, *arguments).result()
    finally:
        pool.shutdown(wait=False)
