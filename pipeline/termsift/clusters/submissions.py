"""A submitted array: its note in the store, its state in the queue, and its folder of logs."""

import secrets
import shlex
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path

from termsift.clusters.queue import ControllerOutage, Job, failure_reason, job_states, poll_interval
from termsift.clusters.systems import SYSTEMS, JobState
from termsift.store.files import Files, LocalFiles
from termsift.store.integrity import seal, unseal
from termsift.store.metadata import UPKEEP
from termsift.store.store import Store
from termsift_tasks.errors import TermsiftError

NOTES = f"{UPKEEP}/submissions"
LINES_SHOWN = 8
TASK_COMPLETE = "This task is complete."


@dataclass(frozen=True)
class Submission:
    """A job array that was submitted for a store.

    Attributes:
        cluster: the kind of batch system.
        job_id: the array's name there.
        tasks: how many tasks it has.
        logs: the folder of its script and its logs.
        submitted: the date and time, in UTC.
        server: the Slurm cluster or PBS server that has it, unless that is the default one.
        user: who submitted it.
    """

    cluster: str
    job_id: str
    tasks: int
    logs: str
    submitted: str
    server: str = ""
    user: str = ""

    @property
    def job(self) -> Job:
        """Its `id` and `server` together."""
        return Job(self.job_id, self.server)

    @property
    def cancel_command(self) -> str:
        """The shell command that cancels it."""
        return shlex.join(SYSTEMS[self.cluster].cancel_command([self.job_id], self.server))

    def state(self) -> JobState:
        """Raises a TermsiftError if the queue cannot be asked."""
        return job_states(SYSTEMS[self.cluster], [self.job], self.user)[self.job]

    def is_active(self) -> bool | None:
        """Whether any of its tasks is running or may yet run. None if the queue cannot be asked."""
        try:
            return self.state().is_alive
        except TermsiftError:
            return None

    def is_in_the_way(self) -> bool:
        """Of another array. Not if it is in a queue that this machine can never ask."""
        try:
            return self.state().is_alive
        except ControllerOutage:
            raise
        except TermsiftError:
            return False


class QueueWatch:
    """Polls an array's state, and tells the user of whatever would keep them waiting."""

    def __init__(self, submission: Submission, note: Callable[[str], None]) -> None:
        self.submission, self.note = submission, note
        self.began, self.missed_polls = time.monotonic(), 0
        self.state, self.remark = JobState.ACTIVE, ""

    def is_alive(self) -> bool:
        """Pause, and then ask the queue whether the array may still do any work.

        An end counts when seen twice: a queue may list a job late, and a disk a record.
        """
        if self.missed_polls == 2:
            return False
        time.sleep(poll_interval(time.monotonic() - self.began))
        try:
            self.state, remark = self.submission.state(), ""
        except TermsiftError as error:
            self.state, remark = JobState.ACTIVE, f"{error}\nThe wait goes on."
        if self.state is JobState.HELD:
            remark = f"Job {self.submission.job_id} {self.state}."
        if remark and remark != self.remark:
            self.note(remark)
        self.remark, self.missed_polls = remark, 0 if self.state.is_alive else self.missed_polls + 1
        return True

    def failure(self, missing: int) -> TermsiftError:
        submission, count = self.submission, f"{missing:,} replications"
        if self.state is JobState.FAILED:
            reason = failure_reason(SYSTEMS[submission.cluster], submission.job)
            return TermsiftError(
                f"Job {submission.job_id} {self.state}, so {count} are missing: {reason}\n"
                f"Mend that, delete the job with `{submission.cancel_command}`, and submit again."
            )
        return TermsiftError(
            f"Job {submission.job_id} has ended with {count} missing. Submit again to continue. "
            + log_excerpt(Path(submission.logs))
        )


def submissions(store: Store) -> list[Submission]:
    """List the arrays that were submitted for a store, the oldest first."""
    keys = (
        f"{NOTES}/{name}" for name in sorted(store.files.names(NOTES)) if name.endswith(".json")
    )
    notes = (unseal(content or b"") for content in store.files.get_all(keys).values())
    return [Submission(**note) for note in notes if note]


def note_submission(store: Store, submission: Submission) -> None:
    number = len(store.files.names(NOTES)) + 1
    store.files.put({f"{NOTES}/{number:06}.json": seal(asdict(submission))})


def job_folder(files: Files, parent: str | None) -> Path:
    """Name a new folder beside the store, or in the site's folder for logs. It is not made yet."""
    if parent:
        folder = Path(parent).expanduser().resolve()
    elif isinstance(files, LocalFiles):
        folder = files.root.with_name(f"{files.root.name.removesuffix('.zarr')}.jobs")
    else:
        folder = Path.cwd() / "termsift.jobs"
    return folder / f"{time.strftime('%Y%m%d-%H%M%S')}-{secrets.token_hex(2)}"


def make_job_folder(folder: Path) -> None:
    """Jobs run what lies there, so nobody else may change it."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    folder.mkdir(mode=0o700)


def log_excerpt(folder: Path) -> str:
    """Say where the logs are, and quote the one that most likely tells what went wrong."""
    logs = [path for path in folder.glob("*") if path.suffix not in (".sh", ".pickle", ".pem")]
    texts = [path.read_text("utf-8", "replace") for path in sorted(logs) if path.is_file()]
    texts = [text for text in texts if text.strip() and TASK_COMPLETE not in text]
    if not texts:
        return f"The logs, in {folder}, give no reason."
    lines = texts[-1].strip().splitlines()[-LINES_SHOWN:]
    return "\n  ".join([f"The logs are in {folder}. One ends:", *lines])
