"""A Dask preload that closes the HTTP port which every scheduler and worker opens."""

from typing import Any


def dask_setup(server: Any) -> None:
    server.http_server.stop()
