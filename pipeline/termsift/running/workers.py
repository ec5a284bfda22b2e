"""Make sure that a cluster's workers exist, run the same code and see the store."""

import pickle
import time
from collections.abc import Callable
from typing import Any

from termsift.running.progress import Progress
from termsift.running.tasks import Computed, compute_block
from termsift.store.environment import environment, software_changes
from termsift.store.store import Store
from termsift.store.writing import is_in_place
from termsift_tasks.errors import TermsiftError, located

LOOK_SECONDS = 1.0
NOTICE_SECONDS = 15.0


class WorkerWatch:
    def __init__(
        self, client: Any, store: Store | None, timeout: float | None, progress: Progress
    ) -> None:
        self.client, self.timeout, self.progress = client, timeout, progress
        self.examination = pickle.dumps((examine, environment(), store))
        self.examined: set[str] = set()
        self.looked_at = self.staffed_at = time.monotonic()
        self.has_said = False
        # It unpacks each graph, and so needs termsift too.
        if fault := client.run_on_scheduler(
            _probe(), pickle.dumps((check_software, environment()))
        ):
            raise TermsiftError(f"The scheduler at {client.scheduler.address}: {fault}")

    def is_due(self) -> bool:
        return time.monotonic() - self.looked_at > LOOK_SECONDS

    def look(self) -> int:
        """Examine the newcomers, and return the number of threads."""
        threads = self.client.nthreads()
        if newcomers := sorted(threads.keys() - self.examined):
            self._examine(newcomers)
        self.looked_at = time.monotonic()
        if threads:
            self.staffed_at, self.has_said = self.looked_at, False
        waited = self.looked_at - self.staffed_at
        if self.timeout is not None and waited > self.timeout:
            raise TermsiftError(
                f"No worker has connected to {self.client.scheduler.address} in {waited:.0f} s. "
                "Start workers, and check that they can reach that address."
            )
        if waited > NOTICE_SECONDS and not self.has_said:
            self.has_said = True
            self.progress.note(f"Waiting for workers to connect to {self.client.scheduler.address}")
        return int(sum(threads.values()))

    def _examine(self, workers: list[str]) -> None:
        faults = self.client.run(_probe(), self.examination, workers=workers, on_error="return")
        for worker, fault in faults.items():
            if fault and not isinstance(fault, OSError):  # which is a worker that has just left
                raise TermsiftError(f"The worker at {worker}: {fault}")
        self.examined.update(workers)


def examine(expected: dict[str, str], store: Store | None) -> None:
    check_software(expected)
    if store and not is_in_place(store):
        raise TermsiftError(
            f"It cannot see the store {store.label}. Put the store on a file system that all "
            "workers share, or on S3."
        )


def check_software(expected: dict[str, str]) -> None:
    if changes := software_changes(expected, environment()):
        raise TermsiftError(
            f"It runs another version: {changes}. Install the same versions everywhere."
        )


def compute_with(expected: dict[str, str], *arguments: Any) -> Computed:
    """A worker that joins late may be given a block before it has been examined."""
    with located("A worker"):
        check_software(expected)
    return compute_block(*arguments)


def _probe() -> Callable[[bytes], str]:
    """A nested function travels by value, and so runs even where termsift is not installed."""

    def probe(examination: bytes) -> str:
        try:
            function, *arguments = pickle.loads(examination)
        except Exception as error:
            return f"It lacks this version of termsift ({error}). Install the same one everywhere."
        try:
            function(*arguments)
        except Exception as error:
            return str(error)
        return ""

    return probe
