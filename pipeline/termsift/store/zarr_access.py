"""Where termsift meets Zarr: the bytes of a chunk's file, and a view that Zarr can read.

A file's bytes must be known before it is written, since its record announces their checksum.
"""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterable, Mapping
from typing import Any, NoReturn

import numpy as np
from numcodecs import CRC32C, Blosc, VLenUTF8, blosc
from numpy.typing import NDArray
from zarr.abc.store import Store as Backend
from zarr.core.buffer import Buffer, default_buffer_prototype

COMPRESSION: dict[str, Any] = {"cname": "lz4", "clevel": 1}

blosc.use_threads = False  # as Zarr sets it: the workers are the threads


def encode(values: NDArray[Any]) -> bytes:
    if values.dtype.kind == "O":
        plain = VLenUTF8().encode(values.flatten())
    else:
        plain = np.ascontiguousarray(values, values.dtype.newbyteorder("<"))
    compressed = Blosc(**COMPRESSION, shuffle=Blosc.SHUFFLE).encode(plain)
    return bytes(CRC32C(location="end").encode(compressed))


def decode(content: bytes, shape: tuple[int, ...], dtype: np.dtype[Any]) -> NDArray[Any]:
    """Undo `encode`. The caller has checked the file against its record."""
    compressed = memoryview(content)[:-4]
    if dtype.kind == "O":
        return np.array(VLenUTF8().decode(Blosc().decode(compressed)), dtype).reshape(shape)
    values = np.empty(shape, dtype.newbyteorder("<"))
    Blosc().decode(compressed, out=values)
    return values


class CheckedView(Backend):
    """Holds the metadata, and fetches any other file when it is asked for.

    It derives from none of Zarr's own stores, whose other ways to read would skip the check.
    """

    supports_writes = supports_deletes = False
    supports_listing = True

    def __init__(self, held: Mapping[str, bytes], fetch: Callable[[str], bytes | None]) -> None:
        super().__init__(read_only=True)
        self._held, self._fetch = held, fetch

    def __eq__(self, other: object) -> bool:
        return isinstance(other, CheckedView) and self._fetch == other._fetch

    def with_read_only(self, read_only: bool = False) -> CheckedView:
        return self

    async def get(self, key: str, prototype: Any = None, byte_range: Any = None) -> Buffer | None:
        assert byte_range is None, "Only shards are read in part, and a store has none."
        content = self._held.get(key) or await asyncio.to_thread(self._fetch, key)
        return None if content is None else default_buffer_prototype().buffer.from_bytes(content)

    async def get_partial_values(self, prototype: Any, key_ranges: Iterable[Any]) -> Any:
        return [await self.get(key, prototype, byte_range) for key, byte_range in key_ranges]

    async def exists(self, key: str) -> bool:
        return await self.get(key) is not None

    async def set(self, key: str, value: Buffer) -> NoReturn:
        raise PermissionError("Results are read-only.")

    async def delete(self, key: str) -> NoReturn:
        raise PermissionError("Results are read-only.")

    def list(self) -> AsyncIterator[str]:
        return self.list_prefix("")

    async def list_prefix(self, prefix: str) -> AsyncIterator[str]:
        for key in self._held:
            if key.startswith(prefix):
                yield key

    async def list_dir(self, prefix: str) -> AsyncIterator[str]:
        folder = f"{prefix.rstrip('/')}/".lstrip("/")
        below = [key.removeprefix(folder) async for key in self.list_prefix(folder)]
        for name in dict.fromkeys(key.partition("/")[0] for key in below):
            yield name
