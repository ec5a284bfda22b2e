"""A live cluster whose workers are batch jobs. The scheduler runs in this process."""

import socket
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from distributed import Scheduler, SchedulerPlugin, Security, SpecCluster

from termsift.clusters.live import (
    LOOPBACK,
    PRELOAD,
    QUIET,
    connected,
    private_settings,
    scheduler_options,
)
from termsift.clusters.options import JobOptions
from termsift.clusters.queue import (
    ControllerOutage,
    Job,
    cancel_jobs,
    check_installed,
    failure_reason,
    job_states,
    poll_interval,
    submit_script,
)
from termsift.clusters.scripts import JobScripts
from termsift.clusters.submissions import log_excerpt, make_job_folder
from termsift.clusters.systems import JobState
from termsift.running.distributed import Distributed
from termsift.running.progress import Progress
from termsift.store.files import Location, files_at
from termsift.study.study import Study
from termsift_tasks.errors import TermsiftError

REFUSAL_SECONDS = 600  # for which replacements may be refused, with no job left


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
    scripts, security = JobScripts(options, study), Security.temporary()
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
        processes = scripts.cores if study.holds_gil() else 1
        jobs = WorkerJobs(cluster.scheduler, scripts, folder, interface, processes)
        with connected(cluster, dashboard) as client:
            try:
                yield Distributed(client, options.jobs * scripts.cores, worker_timeout, jobs.poll)
            finally:
                jobs.end()


class WorkerJobs(SchedulerPlugin):
    """Replaces a job that ends after it has worked. One that never connects would fail again."""

    def __init__(
        self,
        scheduler: Any,
        scripts: JobScripts,
        folder: Path,
        interface: str | None,
        processes: int,
    ) -> None:
        self.scheduler, self.scripts, self.folder = scheduler, scripts, folder
        self.system, self.progress = scripts.system, Progress()
        self.settings = {"interface": interface, "processes": processes, "protocol": "tls"}
        self.keys = folder / "key.pem", folder / "certificate.pem"
        self.jobs: dict[str, Job] = {}  # by the name that its workers go by
        self.wanted = scripts.options.jobs
        self.attempts = 0
        self.have_connected: set[str] = set()
        self.missed_polls: Counter[str] = Counter()  # in a row. A queue may list a new job late
        self.said: set[str] = set()
        self.changed_at = self.next_poll = time.monotonic()
        scheduler.add_plugin(self)

    def add_worker(self, scheduler: Any, worker: str) -> None:
        """The scheduler calls this, since a job can connect and end between two polls."""
        self.have_connected.add(_job_name(scheduler.workers[worker]))

    def poll(self, progress: Progress) -> None:
        """Replace the jobs that have ended.

        The queue is asked only about jobs that have no worker here.
        """
        self.progress = progress
        if not self.attempts:
            self._write_keys()
            progress.note(f"Submitting {self.wanted} worker jobs. Their logs: {self.folder}")
        unconnected = self.jobs.keys() - map(_job_name, list(self.scheduler.workers.values()))
        self.missed_polls = Counter({name: self.missed_polls[name] for name in unconnected})
        if not unconnected and len(self.jobs) == self.wanted:
            self.changed_at = time.monotonic()
        elif time.monotonic() > self.next_poll:
            self._forget_ended(unconnected)
            self._submit_missing()
            self.next_poll = time.monotonic() + poll_interval(time.monotonic() - self.changed_at)
        if not self.wanted:
            raise TermsiftError(
                f"The worker jobs ended without connecting to {self.scheduler.address}. Check "
                "--setup and --interface, or use `termsift submit`, which needs no connection. "
                + log_excerpt(self.folder)
            )

    def end(self) -> None:
        """Delete the key and cancel the jobs.

        Without the key and the scheduler, a job that is left ends by itself.
        """
        for path in self.keys:
            path.unlink(missing_ok=True)
        try:
            cancel_jobs(self.system, self.jobs.values())
        except TermsiftError as error:
            ids = " ".join(job.id for job in self.jobs.values())
            self._say(f"{error}\nThese jobs were not cancelled, and will end by themselves: {ids}")

    def _write_keys(self) -> None:
        make_job_folder(self.folder)
        security = self.scheduler.security
        texts = security.tls_worker_key, security.tls_worker_cert
        for path, text in zip(self.keys, texts, strict=True):
            path.touch(mode=0o600)
            path.write_text(text)

    def _forget_ended(self, names: set[str]) -> None:
        try:
            states = job_states(self.system, [self.jobs[name] for name in names])
        except TermsiftError as error:
            self._say(f"{error}\nThe run goes on, and asks again.")
            return
        for name in names:
            job = self.jobs[name]
            state = states[job]
            if state is JobState.HELD:
                self._say(f"Job {job.id} {state}.")
            self.missed_polls[name] = 0 if state.is_alive else self.missed_polls[name] + 1
            if self.missed_polls[name] < 2:
                continue
            if state is JobState.FAILED:
                self._say(f"Job {job.id} {state}: {failure_reason(self.system, job)}")
                with suppress(TermsiftError):
                    cancel_jobs(self.system, [job])
            del self.jobs[name]
            if name in self.have_connected:
                self._say(f"Job {job.id} has ended, and another takes its place.")
                self.changed_at = time.monotonic()
            else:
                self._say(f"Job {job.id} ended without connecting.")
                self.wanted -= 1

    def _submit_missing(self) -> None:
        """What fails is tried again at the next poll, unless the options must be at fault."""
        try:
            while len(self.jobs) < self.wanted:
                self._submit()
        except TermsiftError as error:
            has_lasted = time.monotonic() - self.changed_at > REFUSAL_SECONDS
            is_hopeless = not self.jobs and (has_lasted or not self.have_connected)
            if is_hopeless and not isinstance(error, ControllerOutage):
                raise
            self._say(f"{error}\nThe run goes on, and tries again.")

    def _submit(self) -> None:
        self.attempts += 1
        name, (key, certificate) = f"job{self.attempts}", map(str, self.keys)
        arguments = ["--tls-key", key, "--tls-cert", certificate, "--tls-ca-file", certificate]
        arguments += ["--no-dashboard", "--dashboard-address", f"{LOOPBACK}:0"]
        arguments += ["--preload", PRELOAD, "--preload-nanny", PRELOAD]
        address = self.scheduler.contact_address or self.scheduler.address
        script = self.scripts.worker(address, name, arguments, **self.settings)
        self.jobs[name] = submit_script(self.system, script, self.folder)

    def _say(self, text: str) -> None:
        if text not in self.said:
            self.said.add(text)
            self.progress.note(text)


def _job_name(worker: Any) -> str:
    """Dask numbers the processes of a job: job3-0, job3-1."""
    return str(worker.name).partition("-")[0]
