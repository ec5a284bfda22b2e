"""A store as Zarr and xarray read it: read-only, and with every file checked."""

import asyncio
from collections.abc import Callable, Mapping
from typing import Any

from zarr.core.buffer import Buffer, default_buffer_prototype
from zarr.storage import MemoryStore


class CheckedView(MemoryStore):
    """Holds the metadata, and fetches any other file when it is asked for."""

    def __init__(self, held: Mapping[str, bytes], fetch: Callable[[str], bytes | None]) -> None:
        super().__init__({key: _buffer(content) for key, content in held.items()}, read_only=True)
        self._fetch = fetch

    async def get(self, key: str, prototype: Any = None, byte_range: Any = None) -> Buffer | None:
        if key in self._store_dict:
            return await super().get(key, prototype, byte_range)
        content = await asyncio.to_thread(self._fetch, key)  # only shards are read in part
        return None if content is None else _buffer(content)

    def with_read_only(self, read_only: bool = False) -> "CheckedView":
        return self


def _buffer(content: bytes) -> Buffer:
    return default_buffer_prototype().buffer.from_bytes(content)
