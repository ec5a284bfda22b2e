"""How kernels are compiled, and a cache of compiled code that cannot get in the user's way.

No flag assumes finite values, and no kernel calls BLAS, so threads cannot change a result.
"""

import contextlib
import functools
import hashlib
import pickle
import re
import threading
import time
import uuid
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core.caching import FunctionCache
from numba.core.registry import CPUDispatcher
from numba.core.serialize import dumps

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function) -> Function:
    """Compile a function that Python calls, or that allocates arrays."""
    return _compile(function, _nrt=True, fastmath=False)


def inner_kernel(function: Function) -> Function:
    """Compile a function for other kernels that allocates nothing, and so counts no references.

    Called from Python, it runs as plain Python.
    """
    return _compile(function, _nrt=False, fastmath={"contract"})


def sum_kernel(function: Function) -> Function:
    """Compile an inner kernel whose sums may be reordered into SIMD lanes.

    Its loops must not write to arrays: LLVM would then choose the order of the sum at run time,
    from the arrays' addresses.
    """
    return _compile(function, _nrt=False, fastmath={"contract", "reassoc"})


def _compile(function: Function, **options: Any) -> Function:
    shared = {"nopython": True, "nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
    called_from_python = options["_nrt"]
    compiled = (_Kernel if called_from_python else _InnerKernel)(
        function, targetoptions={**shared, **options, "no_cpython_wrapper": not called_from_python}
    )
    with contextlib.suppress(RuntimeError):  # no writable folder: compile in every process
        compiled._cache = _KernelCache(function)
    return cast(Function, compiled)


class _Compiling(threading.local):
    seconds = 0.0


_compiling = _Compiling()


def working_seconds() -> float:
    """This thread's CPU clock, which stands still while a kernel is compiled or loaded."""
    return time.thread_time() - _compiling.seconds


class _Kernel(CPUDispatcher):
    def _compile_for_args(self, *args: Any, **kws: Any) -> Any:
        began = time.thread_time()
        try:
            return super()._compile_for_args(*args, **kws)
        finally:
            _compiling.seconds += time.thread_time() - began

    def get_call_template(self, args: Any, kws: Any) -> Any:
        """Numba would compile a callee again for every literal, such as 0, that it is passed."""
        return super().get_call_template(tuple(map(numba.types.unliteral, args)), kws)


class _InnerKernel(_Kernel):
    """Has no Python entry point, which would take as long to compile as the function."""

    def __call__(self, *args: Any) -> Any:
        return self.py_func(*args)


@functools.cache
def _sources_digest(module: str) -> bytes:
    """Covers what a module imports too, since Numba misses edits to a callee in another file."""
    path = Path(__file__).parents[1].joinpath(*module.split(".")).with_suffix(".py")
    if not path.is_file():
        return b""
    source = path.read_text("utf-8")
    digest = hashlib.sha256(source.encode())
    for parent, name in re.findall(r"^from (termsift_tasks\S*) import (\w*)", source, re.MULTILINE):
        digest.update(_sources_digest(parent) or _sources_digest(f"{parent}.{name}"))
    return digest.digest()


class _KernelCache(FunctionCache):
    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._cache_file = cast(Any, _CheckedFiles(Path(self.cache_path), function))

    def save_overload(self, sig: Any, data: Any) -> None:
        with contextlib.suppress(OSError):  # a full disk costs only a later compilation
            super().save_overload(sig, data)


class _CheckedFiles:
    """One checksummed file per signature and CPU, with no index for processes to race on."""

    def __init__(self, folder: Path, function: Callable[..., Any]) -> None:
        self.folder, self.module, self.name = folder, function.__module__, function.__name__

    def load(self, key: tuple[Any, ...]) -> Any:
        try:
            content = self._path(key).read_bytes()
        except OSError:
            return None
        seal, payload = content[:4], content[4:]
        return pickle.loads(payload) if seal == self._seal(payload) else None

    def save(self, key: tuple[Any, ...], compiled: Any) -> None:
        payload = dumps(compiled)
        draft = self.folder / f"{uuid.uuid4().hex}.partial"
        draft.write_bytes(self._seal(payload) + payload)
        draft.replace(self._path(key))

    def _path(self, key: tuple[Any, ...]) -> Path:
        variant = hashlib.sha256(f"{numba.__version__}{key}".encode()).hexdigest()[:16]
        return self.folder / f"{self.module}.{self.name}.{variant}.nbc"

    def _seal(self, payload: bytes) -> bytes:
        return zlib.crc32(payload, zlib.crc32(_sources_digest(self.module))).to_bytes(4)
