"""A store as Zarr and xarray read it: read-only, and with every file checked."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterable, Mapping
from typing import Any, NoReturn

from zarr.abc.store import Store as Backend
from zarr.core.buffer import Buffer, default_buffer_prototype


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

    def with_read_only(self, read_only: bool = False) -> "CheckedView":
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
