"""Live Dask clusters. Those that termsift starts take only mutual TLS, and serve no HTTP."""

import importlib.util
import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import dask
from distributed import Client, LocalCluster, Security
from distributed.versions import VersionMismatchWarning

from termsift.clusters.tls import retrying_sockets
from termsift.running.distributed import WORKER_TIMEOUT, Distributed
from termsift.study.isolation import ONE_BLAS_THREAD
from termsift_tasks.errors import TermsiftError

LOOPBACK = "127.0.0.1"
PRELOAD = "termsift.clusters.preload"
CONNECT_SECONDS = 10
QUIET = logging.CRITICAL + 1


@contextmanager
def local_processes(workers: int, dashboard: bool) -> Iterator[Distributed]:
    """Start workers of one thread each on this machine.

    The key exists only in memory, and a worker that dies is restarted.
    """
    with private_settings(dashboard):
        cluster = LocalCluster(
            n_workers=workers,
            threads_per_worker=1,
            host=LOOPBACK,
            protocol="tls",
            security=Security.temporary(),
            dashboard_address=f"{LOOPBACK}:0",
            worker_dashboard_address=None,
            scheduler_kwargs=scheduler_options(dashboard),
            preload=[PRELOAD],
            preload_nanny=[PRELOAD],
            memory_limit=None,
            silence_logs=QUIET,
            env=ONE_BLAS_THREAD,
        )
        with connected(cluster, dashboard) as client:
            yield Distributed(client)


@contextmanager
def existing_scheduler(address: str, worker_timeout: float | None) -> Iterator[Distributed]:
    """Connect to a scheduler that the user has started.

    Any TLS settings come from Dask's configuration.
    """
    with _quiet(), retrying_sockets():
        try:
            client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError, TypeError, RuntimeError) as error:
            raise TermsiftError(
                f"No Dask scheduler answers at {address!r} ({error}). Give the address that it "
                "prints, such as tcp://host:8786."
            ) from None
        with client:
            yield Distributed(client, worker_timeout=worker_timeout or WORKER_TIMEOUT)


@contextmanager
def private_settings(dashboard: bool) -> Iterator[None]:
    if dashboard and not importlib.util.find_spec("bokeh"):
        raise TermsiftError("The dashboard needs Bokeh. Install it with `pip install bokeh`.")
    settings: dict[str, Any] = {
        "distributed.worker.http.routes": [],
        "distributed.scheduler.allowed-failures": 10,  # time limits are no fault of a block's
        # Of Dask's routes, the dashboard needs only these. Others can proxy or show logs.
        "distributed.scheduler.http.routes": ["distributed.http.statics"] if dashboard else [],
    }
    with dask.config.set(settings), _quiet(), retrying_sockets():
        yield


def scheduler_options(dashboard: bool) -> dict[str, Any]:
    return {
        "dashboard": dashboard,
        "dashboard_address": f"{LOOPBACK}:0",
        "preload": [] if dashboard else [PRELOAD],
    }


@contextmanager
def connected(cluster: Any, dashboard: bool) -> Iterator[Any]:
    """Give a client, and close it and the cluster afterwards.

    After Ctrl-C nothing is closed in good order, which would wait for the running blocks.
    """
    client = Client(cluster, set_as_default=False)
    if dashboard:
        print(
            f"The dashboard is at http://{LOOPBACK}:{cluster.scheduler.http_server.port}/status",
            flush=True,
        )
    is_interrupted = False
    try:
        yield client
    except KeyboardInterrupt:
        is_interrupted = True
        raise
    finally:
        if not is_interrupted:
            client.close()
            cluster.close()


@contextmanager
def _quiet() -> Iterator[None]:
    """Silence Dask, since termsift says in its own words what the user needs to know."""
    logging.disable(logging.CRITICAL)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", VersionMismatchWarning)
            warnings.filterwarnings("ignore", "Sending large graph")
            yield
    finally:
        logging.disable(logging.NOTSET)
