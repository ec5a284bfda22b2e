"""A cache of compiled kernels that cannot go stale, and survives damage and a full disk."""

import contextlib
import functools
import hashlib
import pickle
import sys
import uuid
import zlib
from collections.abc import Iterator
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any, cast

import numba
import numpy as np
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys
from numba.core.serialize import dumps

from termsift_tasks.jit.lock import locked


def _ingredients(value: Any, seen: set[Any], names: tuple[str, ...] = ()) -> Iterator[str]:
    """All that goes into a kernel. Numba misses edits to a callee or a constant in another file."""
    parts: list[Any] = []
    if isinstance(value, CodeType):
        yield f"{value.co_code.hex()} {value.co_names}"
        parts = [*value.co_consts]
    elif hasattr(value, "py_func") and value not in seen:
        seen.add(value)
        function, names = value.py_func, value.py_func.__code__.co_names
        yield str(sorted(value.targetoptions.get("fastmath") or ()))
        parts = [function.__code__, function.__defaults__, *map(function.__globals__.get, names)]
    elif isinstance(value, ModuleType) and value.__name__.startswith("termsift_tasks"):
        parts = [vars(value).get(name) for name in names]
    elif isinstance(value, numba.types.BaseTuple):
        parts = [getattr(value, "instance_class", None), *cast(Any, value).types]
    elif isinstance(value, type):
        yield f"{value.__module__} {getattr(value, '_fields', getattr(value, '__members__', ''))}"
    elif isinstance(value, tuple):
        parts = [*value]
    elif isinstance(value, int | float | str | np.generic | np.ndarray):
        yield repr(np.asarray(value).tolist())
    for part in parts:
        yield from _ingredients(part, seen, names)


class KernelCache(FunctionCache):
    def __init__(self, kernel: Any) -> None:
        super().__init__(kernel.py_func)
        self._cache_file = cast(Any, _CheckedFiles(Path(self.cache_path), kernel))

    @contextlib.contextmanager
    def turn_to_compile(self, sig: Any) -> Iterator[None]:
        """Wait while another process compiles the same code, which can then be loaded."""
        files: Any = self._cache_file
        path = files.path(self._index_key(sig, files.kernel.targetctx.codegen()))
        if path.exists():
            yield
            return
        with locked(lock := path.with_suffix(".lock")):
            yield
            with contextlib.suppress(OSError):
                lock.unlink()

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        """Numba would first import its whole compiler, which finished code does not need."""
        rtsys.initialize(target_context)
        return self._load_overload(sig, target_context)

    def save_overload(self, sig: Any, data: Any) -> None:
        with contextlib.suppress(OSError):  # a full disk costs only a later compilation
            super().save_overload(sig, data)


class _CheckedFiles:
    """One checksummed file per version of the code, signature and CPU, with no index to race on."""

    def __init__(self, folder: Path, kernel: Any) -> None:
        self.folder, self.kernel = folder, kernel
        self.path = functools.cache(self._path)

    def load(self, key: tuple[Any, ...]) -> Any:
        try:
            content = self.path(key).read_bytes()
        except OSError:
            return None
        seal, payload = content[:4], content[4:]
        return pickle.loads(payload) if seal == self._seal(payload) else None

    def save(self, key: tuple[Any, ...], compiled: Any) -> None:
        payload = dumps(compiled)
        draft = self.folder / f"{uuid.uuid4().hex}.partial"
        draft.write_bytes(self._seal(payload) + payload)
        draft.replace(self.path(key))

    def _path(self, key: tuple[Any, ...]) -> Path:
        ingredients = _ingredients((self.kernel, *key[0]), set())
        recipe = [numba.__version__, sys.version, _compiler_source(), str(key[:2]), *ingredients]
        variant = hashlib.sha256("\n".join(recipe).encode()).hexdigest()[:16]
        return self.folder / f"{self.kernel.__module__}.{self.kernel.__name__}.{variant}.nbc"

    def _seal(self, payload: bytes) -> bytes:
        return zlib.crc32(payload).to_bytes(4)


@functools.cache
def _compiler_source() -> str:
    return "".join(path.read_text("utf-8") for path in sorted(Path(__file__).parent.glob("*.py")))
