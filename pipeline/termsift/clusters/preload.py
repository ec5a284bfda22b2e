"""Dask runs this in each server that termsift starts, to undo defaults that do not suit it."""

from typing import Any

from distributed import Nanny, Scheduler

from termsift.clusters.tls import use_retrying_sockets


def dask_setup(server: Any) -> None:
    if not isinstance(server, Scheduler):  # which lives in the user's own process
        use_retrying_sockets()
    if not isinstance(server, Nanny):
        server.http_server.stop()  # which is opened even with no dashboard
        return
    # Dask has freed memory go back to the system at once, which slows array code several times.
    for environment in (server.pre_spawn_env, server.env):
        environment.pop("MALLOC_TRIM_THRESHOLD_", None)
    if not server.worker_kwargs.get("interface"):
        server.worker_kwargs["host"] = server.ip  # or its worker listens on every interface
