"""Where a store lives."""

import os
from pathlib import Path

from zarr.abc.store import Store as Backend
from zarr.storage import LocalStore, MemoryStore

Location = str | os.PathLike[str]


def open_backend(location: Location | None, read_only: bool = False) -> Backend:
    """None is memory."""
    if location is None:
        return MemoryStore()
    # An absolute path means the same to a worker in another folder.
    return LocalStore(Path(location).expanduser().resolve(), read_only=read_only)
