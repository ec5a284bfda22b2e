"""Mend what `verify` finds."""

import numpy as np

from termsift.running.drift import check_same_numbers
from termsift.running.interrupts import interruptibly
from termsift.running.plan import ChunkPlan
from termsift.running.progress import Progress, shown_progress
from termsift.running.run import complete
from termsift.running.schedulers import threads_for
from termsift.store.files import Files
from termsift.store.grid import Chunk
from termsift.store.locks import locked
from termsift.store.matching import study_of
from termsift.store.records import Record, record_key
from termsift.store.skeleton import SUBJECT, whole_skeleton, write_skeleton
from termsift.store.store import Store
from termsift.store.writing import NEVER, discard, mark_not_needed
from termsift.study.document import StudySource


def restore_skeleton(files: Files, label: str) -> None:
    with locked(files, SUBJECT):
        write_skeleton(files, whole_skeleton(files, label))


def recompute(
    store: Store,
    chunks: set[Chunk],
    source: StudySource | None,
    workers: int | None,
    progress: bool,
) -> None:
    """As far as each chunk had got. One that has lost its record is run to the end."""
    study = study_of(store, source)
    scheduler = threads_for(study, workers)
    interruptibly(check_same_numbers, study, store, store.records(lambda c: c not in chunks))
    parsed = {c: Record.parse(store.files.get(record_key(c)) or b"") for c in sorted(chunks)}
    records = {chunk: record for chunk, record in parsed.items() if record}
    for chunk in chunks:
        discard(store, chunk)
    plans = [
        ChunkPlan(c, np.zeros_like(r.done), r.done) for c, r in records.items() if r.done.any()
    ]
    with shown_progress(study.heading.name, progress) as shown:
        shown.start(sum(plan.size for plan in plans), 0)
        scheduler.compute(study, store, plans, shown)
    for chunk, record in records.items():
        mark_not_needed(store, chunk, np.where(record.stopped, 0, NEVER))
    lost = chunks - records.keys()
    groups = {chunk.group for chunk in lost} if study.precision else set()
    if lost:
        complete(study, store, scheduler, Progress(), lambda c: c in lost or c.group in groups)
