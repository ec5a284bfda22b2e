"""`submit`: run a study as a job array, with no open port and no process left behind."""

import dataclasses
import heapq
import math
import pickle
import shutil
from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import cloudpickle

from termsift.clusters.options import JobOptions
from termsift.clusters.queue import (
    check_installed,
    current_user,
    outlasting_outages,
    submit_script,
)
from termsift.clusters.scripts import JobScripts
from termsift.clusters.submissions import (
    QueueWatch,
    Submission,
    make_job_folder,
    note_submission,
    submissions,
)
from termsift.running.checks import check_sendable, explaining_full_disk
from termsift.running.distributed import check_software, examine
from termsift.running.opening import Changes, open_run, preview_run
from termsift.running.plan import ChunkPlan, missing_work
from termsift.running.progress import shown_progress
from termsift.running.run import complete
from termsift.running.schedulers import threads_for
from termsift.settings import build
from termsift.store.environment import environment
from termsift.store.files import Location, files_at
from termsift.store.grid import Chunk
from termsift.store.metadata import is_begun
from termsift.store.store import Store
from termsift.study.document import StudySource
from termsift.study.study import Study, load_study
from termsift.study.sweep import Sweep
from termsift_tasks.errors import TermsiftError, located

ASSIGNMENT = "assignment.pickle"


def submit(
    study: StudySource | Study,
    out: Location,
    replications: int | None = None,
    seed: int | None = None,
    wait: bool = False,
    progress: bool = False,
    recompute: Sequence[str] = (),
    drop: Sequence[str] = (),
    retry_failed: bool = False,
    **options: Any,
) -> Submission | None:
    """Submit whatever is still missing of a study to a batch system, as a job array.

    Args:
        study, out, replications, seed, recompute, drop, retry_failed: as for `run`.
        wait: return only when the store is complete, and fail if the jobs end before.
        progress: show a progress bar while waiting.
        options: `cluster`, and any other of the options for jobs, such as `jobs` and `time`.

    Returns:
        A `Submission`, or None if nothing is missing.

    Examples:
        >>> study = {"preset": "samad", "methods": {"exchange": {}}}
        >>> array = termsift.submit(study, "samad.zarr", 100_000, cluster="slurm", jobs=4)
        >>> array.tasks, termsift.status("samad.zarr").total
        (4, 100000)
    """
    loaded = load_study(study, replications, seed)
    changes = Changes(recompute=recompute, drop=drop, retry_failed=retry_failed)
    submission = submit_array(loaded, out, build(JobOptions, options), changes)
    if submission and wait:
        follow(submission, out, loaded.heading.replications, progress)
    return submission


def array_script(study: Study, out: Location, options: JobOptions, changes: Changes) -> str | None:
    """Return what would be submitted, or None if nothing would. Nothing is written."""
    check_sendable(study)
    scripts = JobScripts(options, study)
    tasks = len(_assign_chunks(*preview_run(study, out, changes), options.jobs))
    return scripts.array(tasks, scripts.folder(files_at(out)) / ASSIGNMENT) if tasks else None


def submit_array(
    study: Study, out: Location, options: JobOptions, changes: Changes
) -> Submission | None:
    """Make or grow the store, and submit what it lacks. None if that is nothing."""
    system, files, scripts = options.system, files_at(out), JobScripts(options, study)
    check_installed(system)
    check_sendable(study)
    scripts.folder(files)  # refuses a path before anything is written
    if earlier := active_submission(out, study.heading.replications):
        raise TermsiftError(
            f"Job {earlier.job_id} is still at work on {out}. Wait for it, or cancel it with "
            f"`{earlier.cancel_command}`, then submit again."
        )
    study, store = open_run(study, out, changes)
    missing = missing_work(store, study.heading.replications)
    if not (shares := _assign_chunks(study, missing, options.jobs)):
        return None

    def attempt() -> Submission:
        """Each has its own folder, so a job that was accepted unannounced finds nothing to do."""
        folder = scripts.folder(files)
        script = scripts.array(len(shares), folder / ASSIGNMENT)
        make_job_folder(folder)
        try:
            _write_assignment(folder / ASSIGNMENT, study, store, shares, scripts.cores)
            (folder / "job.sh").write_text(script, errors="surrogateescape")
            job = submit_script(system, script, folder)
        except TermsiftError:
            shutil.rmtree(folder)
            raise
        now = datetime.now(UTC).isoformat(timespec="seconds")
        where = {"server": job.server, "user": current_user()}
        return Submission(system.name, job.id, len(shares), str(folder), now, **where)

    submission = outlasting_outages(attempt)
    note_submission(store, submission)
    return submission


def active_submission(out: Location, replications: int) -> Submission | None:
    """Return the array that is waiting or running for this store, unless that many are done."""
    files = files_at(out)
    if not is_begun(files, str(out)):
        return None
    store = Store(files, str(out))
    for latest in submissions(store)[-1:]:
        has_work = any(missing_work(store, min(replications, store.replications)))
        if has_work and outlasting_outages(latest.is_in_the_way):
            return latest
    return None


def follow(submission: Submission, out: Location, replications: int, progress: bool) -> None:
    """Wait until that many replications are stored, or as many as the store has room for."""
    store = Store(files_at(out), str(out))
    wanted = min(replications, store.replications)
    missing = {plan.chunk: plan.size for plan in missing_work(store, wanted)}
    total = wanted * math.prod(store.grid.sweep_shape)
    with shown_progress(store.attributes["name"], progress) as shown:
        shown.start(total, total - sum(missing.values()))
        watch = QueueWatch(submission, shown.note)
        while missing and watch.is_alive():
            before, plans = sum(missing.values()), missing_work(store, wanted, missing.__contains__)
            missing = {plan.chunk: plan.size for plan in plans}
            shown.advance(before - sum(missing.values()))
    if missing:
        raise watch.failure(sum(missing.values()))


def _assign_chunks(study: Study, missing: Iterable[ChunkPlan], jobs: int) -> list[set[Chunk]]:
    """Share the chunks out among tasks, about equally by cost.

    There may be fewer tasks than `jobs`.
    """
    costs: defaultdict[Chunk, float] = defaultdict(float)
    for plan in missing:
        costs[_unit(study, plan.chunk)] += plan.seconds(study)
    shares: list[set[Chunk]] = [set() for _ in range(min(jobs, len(costs)))]
    loads = [(0.0, task) for task in range(len(shares))]
    for unit in sorted(costs, key=costs.__getitem__, reverse=True):
        load, task = loads[0]
        shares[task].add(unit)
        heapq.heapreplace(loads, (load + costs[unit], task))
    return shares


def _write_assignment(
    path: Path, study: Study, store: Store, shares: list[set[Chunk]], cores: int
) -> None:
    """The study goes by value, so a later edit of its file or functions cannot reach the tasks."""
    work = (
        dataclasses.replace(study, sweep=Sweep(study.sweep.listed_labels)),
        store,
        shares,
        cores,
    )
    path.write_bytes(pickle.dumps((environment(), cloudpickle.dumps(work))))


def run_task(path: Path, number: int) -> None:
    expected, work = pickle.loads(path.read_bytes())
    with located(f"Task {number}"):
        check_software(expected)
        study, store, shares, cores = pickle.loads(work)
        examine(expected, store)
    scheduler, share = threads_for(study, cores), shares[number - 1]
    with shown_progress(study.heading.name) as shown, explaining_full_disk(store.label):
        complete(study, store, scheduler, shown, lambda chunk: _unit(study, chunk) in share)


def _unit(study: Study, chunk: Chunk) -> Chunk:
    """Return the chunk that stands for all those that must go to one task with this one.

    Where a cell stops depends on all its replications, so one task then has its whole group.
    """
    return Chunk(chunk.group, 0) if study.precision else chunk
