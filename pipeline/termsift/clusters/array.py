"""`submit`: run a study as a job array, with no open port and no process left behind."""

import shutil
import time
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from termsift.clusters.assignment import share_out, write_assignment
from termsift.clusters.logs import last_words, make_private
from termsift.clusters.options import JobOptions
from termsift.clusters.queue import check_installed, polling_pause, submit_script
from termsift.clusters.scripts import Scripts
from termsift.clusters.submissions import Submission, note_submission, submissions
from termsift.running.failures import check_sendable
from termsift.running.opening import open_run
from termsift.running.plan import missing_work
from termsift.running.progress import shown_progress
from termsift.running.resources import check_chunk_count
from termsift.settings import build
from termsift.store.creation import new_grid
from termsift.store.location import Location, files_at
from termsift.store.matching import as_stored
from termsift.store.skeleton import is_begun
from termsift.store.store import Store
from termsift.study.document import StudySource
from termsift.study.study import Study, load_study
from termsift_tasks.errors import TermsiftError

ASSIGNMENT = "assignment.pickle"


def submit(
    study: StudySource | Study,
    out: Location,
    replications: int | None = None,
    seed: int | None = None,
    wait: bool = False,
    progress: bool = False,
    **options: Any,
) -> Submission | None:
    """Submit whatever is still missing of a study in `out`. None if nothing is.

    Args:
        study, out, replications, seed: as for `run`.
        wait: return only when the store is complete, and fail if the jobs end before.
        progress: show a progress bar while waiting.
        options: `cluster` ("slurm", "pbs", "sge" or "lsf"), and any of `jobs`, `cores`, `memory`,
            `time`, `queue`, `account`, `setup` and `directives`.
    """
    loaded = load_study(study, replications, seed)
    submission = submit_array(loaded, out, build(JobOptions, options))
    if submission and wait:
        follow(submission, loaded, out, progress)
    return submission


def array_script(study: Study, out: Location, options: JobOptions) -> str | None:
    """What would be submitted. Nothing is written."""
    check_sendable(study)
    files, records = files_at(out), {}
    if is_begun(files, str(out)):
        store = Store(files, str(out))
        study, grid, records = as_stored(study, store), store.grid, store.records()
    else:
        grid = new_grid(study)
    check_chunk_count(grid, study.heading.replications)
    missing = missing_work(grid, records, study.heading.replications)
    scripts, tasks = Scripts(options, study), len(share_out(study, grid, missing, options.jobs))
    return scripts.array(tasks, scripts.folder(files) / ASSIGNMENT) if tasks else None


def submit_array(study: Study, out: Location, options: JobOptions) -> Submission | None:
    system, files, scripts = options.system, files_at(out), Scripts(options, study)
    check_installed(system)
    check_sendable(study)
    folder = scripts.folder(files)
    if earlier := active_submission(study, out):
        raise TermsiftError(
            f"Job {earlier.job_id} is still at work on {out}. Wait for it, or cancel it with "
            f"`{system.cancel} {earlier.job_id}`, then submit again."
        )
    study, store = open_run(study, out)
    missing = missing_work(store.grid, store.records(), study.heading.replications)
    if not (shares := share_out(study, store.grid, missing, options.jobs)):
        return None
    script = scripts.array(len(shares), folder / ASSIGNMENT)
    make_private(folder)
    try:
        write_assignment(folder / ASSIGNMENT, study, store, shares, scripts.cores)
        (folder / "job.sh").write_text(script, errors="surrogateescape")
        job_id = submit_script(system, script, folder)
    except TermsiftError:
        shutil.rmtree(folder)
        raise
    now = datetime.now(UTC).isoformat(timespec="seconds")
    submission = Submission(system.name, job_id, len(shares), str(folder), now)
    note_submission(store, submission)
    return submission


def active_submission(study: Study, out: Location) -> Submission | None:
    """The array that is waiting or running for this store, unless its work is done."""
    files = files_at(out)
    if not is_begun(files, str(out)):
        return None
    store = Store(files, str(out))
    as_stored(study, store)
    for latest in submissions(store)[-1:]:
        asked_before = min(study.heading.replications, store.replications)
        if any(missing_work(store.grid, store.records(), asked_before)) and latest.is_active():
            return latest
    return None


def follow(submission: Submission, study: Study, out: Location, progress: bool) -> None:
    """Wait until nothing is missing."""
    store, wanted = Store(files_at(out), str(out)), study.heading.replications
    records, began, absences = store.records(), time.monotonic(), 0
    missing = {plan.chunk: plan.size for plan in missing_work(store.grid, records, wanted)}
    total = wanted * len(study.experiments)
    with shown_progress(study.heading.name, progress) as shown:
        shown.start(total, total - sum(missing.values()))
        # Twice, since a queue may list a new job late and a file system may show a record late.
        while missing and absences < 2:
            time.sleep(polling_pause(time.monotonic() - began))
            absences = absences + 1 if submission.is_active() is False else 0
            records |= store.records(missing.__contains__)
            before = sum(missing.values())
            missing = {plan.chunk: plan.size for plan in missing_work(store.grid, records, wanted)}
            shown.advance(before - sum(missing.values()))
    if missing:
        raise TermsiftError(
            f"Job {submission.job_id} has ended with {sum(missing.values()):,} replications "
            f"missing. Submit again to continue. {last_words(Path(submission.logs))}"
        )
