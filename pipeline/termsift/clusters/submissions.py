"""The notes that a store keeps of the job arrays submitted for it."""

from dataclasses import asdict, dataclass

from termsift.clusters.queue import active_jobs
from termsift.clusters.systems import SYSTEMS
from termsift.store.integrity import seal, unseal
from termsift.store.skeleton import UPKEEP
from termsift.store.store import Store

NOTES = f"{UPKEEP}/submissions"


@dataclass(frozen=True)
class Submission:
    cluster: str
    job_id: str
    tasks: int
    logs: str
    submitted: str

    def is_active(self) -> bool | None:
        """Whether any of its tasks is waiting or running. None if the queue cannot be asked."""
        jobs = active_jobs(SYSTEMS[self.cluster])
        return None if jobs is None else self.job_id in jobs


def submissions(store: Store) -> list[Submission]:
    """Oldest first."""
    keys = (
        f"{NOTES}/{name}" for name in sorted(store.files.names(NOTES)) if name.endswith(".json")
    )
    notes = (unseal(content or b"") for content in store.files.get_all(keys).values())
    return [Submission(**note) for note in notes if note]


def note_submission(store: Store, submission: Submission) -> None:
    number = len(store.files.names(NOTES)) + 1
    store.files.put({f"{NOTES}/{number:06}.json": seal(asdict(submission))})
