"""A live cluster whose workers are batch jobs. The scheduler runs in this process."""

import dataclasses
import socket
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from distributed import Scheduler, Security, SpecCluster

from termsift.clusters.live import (
    LOOPBACK,
    PRELOAD,
    QUIET,
    connected,
    private_settings,
    scheduler_options,
)
from termsift.clusters.logs import last_words, make_private
from termsift.clusters.options import JobOptions
from termsift.clusters.queue import (
    active_jobs,
    cancel_jobs,
    check_installed,
    polling_pause,
    submit_script,
)
from termsift.clusters.scripts import Scripts
from termsift.running.distributed import Distributed
from termsift.running.progress import Progress
from termsift.store.location import Location, files_at
from termsift.study.study import Study
from termsift_tasks.errors import TermsiftError


@contextmanager
def batch_workers(
    study: Study,
    out: Location,
    options: JobOptions,
    interface: str | None,
    dashboard: bool,
    worker_timeout: float | None,
) -> Iterator[Distributed]:
    """Jobs are submitted once there is work for them, and cancelled at the end."""
    check_installed(options.system)
    scripts, security = Scripts(options, study), Security.temporary()
    folder = scripts.folder(files_at(out))
    interface = interface or scripts.site("interface")
    site = scripts.site("scheduler-options") or {}
    # A named address, because Dask would otherwise listen on every interface.
    place = {"interface": interface} if interface else {"host": socket.gethostname()}
    settings = {
        **({} if site.keys() & {"host", "interface"} else place),
        **site,
        **scheduler_options(dashboard),
        "protocol": "tls",
        "security": security,
    }
    with private_settings(dashboard):
        try:
            cluster = SpecCluster(
                scheduler={"cls": Scheduler, "options": settings},
                security=security,
                silence_logs=QUIET,
            )
        except RuntimeError as error:
            raise TermsiftError(f"{error} Name another --interface.") from None
        processes = scripts.cores if study.runs_user_code() else 1  # Python code holds the GIL
        jobs = WorkerJobs(cluster.scheduler, scripts, folder, interface, processes)
        with connected(cluster, dashboard) as client:
            try:
                yield Distributed(client, options.jobs * scripts.cores, worker_timeout, jobs.tend)
            finally:
                jobs.end()


@dataclasses.dataclass
class _Job:
    id: str
    has_connected: bool = False
    absences: int = 0  # from the queue, in a row. A queue may list a new job late


class WorkerJobs:
    """Replaces a job that ends after it has worked. One that never connects would fail again."""

    def __init__(
        self, scheduler: Any, scripts: Scripts, folder: Path, interface: str | None, processes: int
    ) -> None:
        self.scheduler, self.scripts, self.folder = scheduler, scripts, folder
        self.settings = {"interface": interface, "processes": processes, "protocol": "tls"}
        self.keys = folder / "key.pem", folder / "certificate.pem"
        self.jobs: dict[str, _Job] = {}
        self.submitted = 0
        self.changed_at = self.next_poll = time.monotonic()

    def tend(self, progress: Progress) -> None:
        if not self.submitted:
            self._begin()
            progress.note(f"Submitted {len(self.jobs)} worker jobs. Their logs: {self.folder}")
        staffed = {str(w.name).split("-")[0] for w in list(self.scheduler.workers.values())}
        for name in staffed & self.jobs.keys():
            self.jobs[name].has_connected = True
        if self.jobs.keys() <= staffed:
            self.changed_at = time.monotonic()
        elif time.monotonic() > self.next_poll:
            self._replace_ended(self.jobs.keys() - staffed, progress)
            self.next_poll = time.monotonic() + polling_pause(time.monotonic() - self.changed_at)

    def end(self) -> None:
        for path in self.keys:
            path.unlink(missing_ok=True)
        cancel_jobs(self.scripts.system, (job.id for job in self.jobs.values()))

    def _begin(self) -> None:
        make_private(self.folder)
        security = self.scheduler.security
        texts = security.tls_worker_key, security.tls_worker_cert
        for path, text in zip(self.keys, texts, strict=True):
            path.touch(mode=0o600)
            path.write_text(text)
        for _ in range(self.scripts.options.jobs):
            self._submit()

    def _submit(self) -> None:
        self.submitted += 1
        name, (key, certificate) = f"job{self.submitted}", map(str, self.keys)
        arguments = ["--tls-key", key, "--tls-cert", certificate, "--tls-ca-file", certificate]
        arguments += ["--no-dashboard", "--dashboard-address", f"{LOOPBACK}:0"]
        arguments += ["--preload", PRELOAD, "--preload-nanny", PRELOAD]
        address = self.scheduler.contact_address or self.scheduler.address
        script = self.scripts.worker(address, name, arguments, **self.settings)
        self.jobs[name] = _Job(submit_script(self.scripts.system, script, self.folder))

    def _replace_ended(self, names: set[str], progress: Progress) -> None:
        if (active := active_jobs(self.scripts.system)) is None:
            return
        for name in names:
            job = self.jobs[name]
            job.absences = 0 if job.id in active else job.absences + 1
            if job.absences < 2:
                continue
            del self.jobs[name]
            if job.has_connected:
                progress.note(f"Job {job.id} has ended, and another takes its place.")
                self._submit()
            else:
                progress.note(f"Job {job.id} ended without connecting.")
        if not self.jobs:
            raise TermsiftError(
                f"The worker jobs ended without connecting to {self.scheduler.address}. Check "
                "--setup and --interface, or use `termsift submit`, which needs no connection. "
                + last_words(self.folder)
            )
