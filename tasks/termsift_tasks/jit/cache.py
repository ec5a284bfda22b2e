"""A cache of compiled kernels that cannot go stale, and survives damage and a full disk."""

import contextlib
import functools
import hashlib
import pickle
import re
import uuid
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, cast

import numba
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys
from numba.core.serialize import dumps


@functools.cache
def _sources_digest(module: str) -> bytes:
    """Covers what a module imports too, since Numba misses edits to a callee in another file."""
    stem = Path(__file__).parents[2].joinpath(*module.split("."))
    path = stem / "__init__.py" if stem.is_dir() else stem.with_suffix(".py")
    if not path.is_file():
        return b""
    source = path.read_text("utf-8")
    digest = hashlib.sha256(source.encode())
    for parent, name in re.findall(r"^from (termsift_tasks\S*) import (\w*)", source, re.MULTILINE):
        digest.update(_sources_digest(parent) + _sources_digest(f"{parent}.{name}"))
    return digest.digest()


class KernelCache(FunctionCache):
    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._cache_file = cast(Any, _CheckedFiles(Path(self.cache_path), function))

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        """Numba would first import its whole compiler, which finished code does not need."""
        rtsys.initialize(target_context)
        return self._load_overload(sig, target_context)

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
