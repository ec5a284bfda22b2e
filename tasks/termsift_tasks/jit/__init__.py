"""The four kinds of compiled function. All release the GIL.

No flag assumes finite values, and no kernel calls BLAS, so threads cannot change a result.
Kernels are plain loops, without closures or comprehensions.

With the versions of Numba that are tested, the modules here use its internals to compile
and start faster. Any other version is used through its public interface alone.
"""

import contextlib
import functools
import hashlib
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, cast

import numba
import numpy as np
from numba.core import event
from numba.core.compiler_lock import global_compiler_lock

from termsift_tasks.jit.lock import locked

TESTED_NUMBA = ("0.68.",)


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a function that Python calls, or that allocates arrays."""
    return cast(Function, _dispatcher(function, "Kernel"))


def allocator[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a function without loops that makes arrays. Python runs it as fast uncompiled."""
    return cast(Function, _dispatcher(function, "Allocator"))


def inner_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a function for other kernels that allocates nothing, and so counts no references."""
    return cast(Function, _dispatcher(function, "InnerKernel", fastmath={"contract"}))


def sum_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile an inner kernel whose sums may be reordered into SIMD lanes.

    Its loops must not write to arrays: LLVM would then choose the order of the sum at run time,
    from the arrays' addresses.
    """
    return cast(Function, _dispatcher(function, "InnerKernel", fastmath={"contract", "reassoc"}))


def working_seconds() -> float:
    """This thread's CPU clock, which stands still while a kernel is compiled or loaded."""
    return time.thread_time() - _compile_clock.seconds


def count_as_work(seconds: float) -> None:
    """Advance this thread's `working_seconds` by work that another process did for it."""
    _compile_clock.seconds -= seconds


def cache_is_writable() -> bool:
    """Whether Numba finds a folder for the compiled kernels."""
    with contextlib.suppress(RuntimeError):
        return bool(numba.njit(cache=True)(working_seconds))
    return False


def _dispatcher(function: Callable[..., Any], kind: str, fastmath: Any = False) -> Any:
    options: dict[str, Any] = {"nogil": True, "error_model": "numpy", "fastmath": fastmath}
    if getattr(numba.config, "DISABLE_JIT", False):
        return np.errstate(all="ignore")(function)  # compiled code overflows in silence too
    if numba.__version__.startswith(TESTED_NUMBA):
        from termsift_tasks.jit import compiler

        return getattr(compiler, kind)(function, options)
    # Numba names a cache file after the function, and misses edits to a callee in another file.
    function.__qualname__ += f"_{_core_digest()}"
    with contextlib.suppress(RuntimeError):  # no writable folder: compile in every process
        if kind != "InnerKernel":
            return _taking_turns(numba.njit(cache=True, **options)(function))
    return numba.njit(**options)(function)


def _taking_turns(dispatcher: Any) -> Any:
    """Two processes that write Numba's index at once may pair a signature with another's code."""
    lock = Path(dispatcher.stats.cache_path, f"{dispatcher.__module__}.{dispatcher.__name__}.lock")
    compile_now = dispatcher.compile

    def compile_in_turn(signature: Any) -> Any:
        with global_compiler_lock, locked(lock):
            return compile_now(signature)

    dispatcher.compile = compile_in_turn
    return dispatcher


@functools.cache
def _core_digest() -> str:
    sources = sorted(Path(__file__).parents[1].rglob("*.py"))
    return hashlib.sha256(b"".join(map(Path.read_bytes, sources))).hexdigest()[:16]


class _CompileClock(threading.local, event.Listener):
    seconds, depth = 0.0, 0

    def on_start(self, started: Any) -> None:
        self.seconds -= 0.0 if self.depth else time.thread_time()
        self.depth += 1

    def on_end(self, ended: Any) -> None:
        self.depth -= 1
        self.seconds += 0.0 if self.depth else time.thread_time()


_compile_clock = _CompileClock()
event.register("numba:compiler_lock", _compile_clock)
