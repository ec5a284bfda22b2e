"""Dask runs this in each server that termsift starts, to close what it need not listen on."""

from typing import Any

from distributed import Nanny


def dask_setup(server: Any) -> None:
    if not isinstance(server, Nanny):
        server.http_server.stop()  # which is opened even with no dashboard
    elif not server.worker_kwargs.get("interface"):
        server.worker_kwargs["host"] = server.ip  # or its worker listens on every interface
