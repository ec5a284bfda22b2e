"""`verify`: find the files of a store that are damaged or missing, and mend them."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from termsift.running.checks import interruptibly
from termsift.running.drift import drifted_methods
from termsift.running.plan import plan_chunks
from termsift.running.progress import shown_progress
from termsift.running.run import complete
from termsift.running.schedulers import threads_for
from termsift.store.copying import Origin
from termsift.store.files import Files, Location, files_at
from termsift.store.grid import Chunk
from termsift.store.integrity import Damaged, fault
from termsift.store.locks import locked
from termsift.store.metadata import (
    MANIFEST,
    METADATA_LOCK,
    SPARE,
    check_exists,
    read_manifest,
    read_spare,
    unsettled,
    whole_metadata,
    write_metadata,
)
from termsift.store.overlap import refuse_any
from termsift.store.relayout import lay_out_anew, remove_leftovers
from termsift.store.store import Store
from termsift.store.stored_study import study_of
from termsift.store.writing import write_off, written_off
from termsift.study.document import StudySource

CHUNKS_AT_ONCE = 8


class Fault(NamedTuple):
    file: str
    problem: str  # "damaged", "missing", or "not yet recomputed" after a repair that was cut short


def verify(
    path: Location,
    repair: bool = False,
    study: StudySource | None = None,
    workers: int | None = None,
    progress: bool = False,
) -> list[Fault]:
    """Check every file of a store, and return the faults. Work not yet done is no fault.

    Args:
        path: the store.
        repair: restore or recompute what is found. The faults are returned all the same.
        study: needed only to repair a store whose functions cannot be imported from this folder.
        workers: threads to recompute with.
        progress: show a progress bar while recomputing.

    Returns:
        A pair of `file` and `problem` for each fault. The problem is "damaged", "missing", or
        "not yet recomputed" after a repair that was cut short.

    Examples:
        >>> study = {"preset": "samad", "methods": {"ols": {}}}
        >>> results = termsift.run(study, "samad.zarr", replications=10)
        >>> import os
        >>> os.remove("samad.zarr/rss/c/0/0")
        >>> termsift.verify("samad.zarr", repair=True)
        [Fault(file='rss/c/0/0', problem='missing')]
        >>> termsift.verify("samad.zarr")
        []
    """
    files, label = files_at(path), str(path)
    check_exists(files, label)
    metadata = whole_metadata(files, label)
    store = Store(files, label, unsettled(metadata))
    faults = list(_metadata_faults(files, metadata))
    chunks = list(store.grid.chunks(store.replications))
    pool = ThreadPoolExecutor(CHUNKS_AT_ONCE)
    try:
        found = pool.map(partial(_chunk_faults, store), chunks)
        by_chunk = {chunk: each for chunk, each in zip(chunks, found, strict=True) if each}
    finally:
        pool.shutdown(cancel_futures=True)
    if repair and faults:
        with locked(files, METADATA_LOCK):
            write_metadata(files, whole_metadata(files, label))
    if repair and by_chunk:
        _recompute(Store(files, label), list(by_chunk), study, workers, progress)
    return faults + [one for each in by_chunk.values() for one in each]


def _metadata_faults(files: Files, metadata: dict[str, bytes]) -> Iterator[Fault]:
    for key, content in files.get_all(metadata).items():
        if content != metadata[key]:
            yield Fault(key, fault(content))
    if read_manifest(manifest := files.get(MANIFEST)) is None:
        yield Fault(MANIFEST, fault(manifest))
    if read_spare(files) != metadata:
        yield Fault(SPARE, fault(files.get(SPARE)))


def _chunk_faults(store: Store, chunk: Chunk) -> list[Fault]:
    errors = (error for each in store.faults(chunk).values() for error in each)
    faults = [Fault(error.key, error.problem) for error in errors]
    with suppress(Damaged):
        for method, entry in enumerate(store.record(chunk) or ()):
            if entry.lost:
                faults.append(Fault(store.key(chunk, "status", method), "not yet recomputed"))
    return list(dict.fromkeys(faults))


def _recompute(
    store: Store,
    chunks: list[Chunk],
    source: StudySource | None,
    workers: int | None,
    progress: bool,
) -> None:
    """Compute damaged chunks again, as far as each had got.

    One that has lost its record is run to the end.
    """
    study, found = study_of(store, source)
    scheduler = threads_for(study, workers)
    harmed = {chunk: set(store.faults(chunk)) for chunk in chunks}
    records = store.records(lambda chunk: chunk not in harmed)
    records |= {chunk: written_off(store, chunk, methods) for chunk, methods in harmed.items()}
    origin = Origin(store, records, study, found.kept)
    changed = found.changed | interruptibly(drifted_methods, origin)
    refuse_any(
        f"{store.label} holds results of a method that has changed since. Run the study with "
        "--recompute and that method's name, and then repair what is still damaged.",
        (line for lines in changed.values() for line in lines),
    )
    with locked(store.files, METADATA_LOCK) as renew:
        remove_leftovers(store)
        if not store.format.is_current:
            lay_out_anew(origin, renew)
        else:
            for chunk, methods in harmed.items():
                renew()
                write_off(store, chunk, methods)
    store = Store(store.files, store.label)
    lost = {c: record for c, record in store.records().items() if any(e.lost for e in record)}
    with shown_progress(study.heading.name, progress) as shown:
        if study.precision:  # where its cells stop must be found again
            groups = {chunk.group for chunk in lost}
            complete(study, store, scheduler, shown, lambda chunk: chunk.group in groups)
        else:
            plans = plan_chunks(
                store.grid, lost, lambda c: store.rows(lost[c]).lost, store.replications
            )
            shown.start(sum(plan.size for plan in plans), 0)
            scheduler.compute(study, store, plans, shown)
