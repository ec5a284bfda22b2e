"""`verify`: find the files of a store that are damaged or missing."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, NamedTuple

from termsift.store.files import Files
from termsift.store.grid import Chunk
from termsift.store.integrity import Damaged, fault
from termsift.store.location import Location, files_at
from termsift.store.skeleton import (
    MANIFEST,
    SPARE,
    check_exists,
    read_manifest,
    read_spare,
    unsettled,
    whole_skeleton,
)
from termsift.store.store import Store

if TYPE_CHECKING:
    from termsift.study.document import StudySource

CHUNKS_AT_ONCE = 8


class Fault(NamedTuple):
    file: str
    problem: str  # "damaged" or "missing"


def verify(
    path: Location,
    repair: bool = False,
    study: "StudySource | None" = None,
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
    """
    files, label = files_at(path), str(path)
    check_exists(files, label)
    skeleton = whole_skeleton(files, label)
    store = Store(files, label, unsettled(skeleton))
    faults = list(_skeleton_faults(files, skeleton))
    chunks = list(store.grid.chunks(store.replications))
    pool = ThreadPoolExecutor(CHUNKS_AT_ONCE)
    try:
        found = pool.map(lambda chunk: _chunk_faults(store, chunk), chunks)
        by_chunk = {chunk: each for chunk, each in zip(chunks, found, strict=True) if each}
    finally:
        pool.shutdown(cancel_futures=True)
    if repair and (faults or by_chunk):
        from termsift.upkeep.repair import recompute, restore_skeleton

        if faults:
            restore_skeleton(files, label)
        if by_chunk:
            recompute(store, set(by_chunk), study, workers, progress)
    return faults + [one for each in by_chunk.values() for one in each]


def _skeleton_faults(files: Files, skeleton: dict[str, bytes]) -> Iterator[Fault]:
    for key, content in files.get_all(skeleton).items():
        if content != skeleton[key]:
            yield Fault(key, fault(content))
    if read_manifest(manifest := files.get(MANIFEST)) is None:
        yield Fault(MANIFEST, fault(manifest))
    if read_spare(files) is None:
        yield Fault(SPARE, fault(files.get(SPARE)))


def _chunk_faults(store: Store, chunk: Chunk) -> list[Fault]:
    faults = []
    for name in store.chunk_shapes:
        try:
            store.content(chunk, name)
        except Damaged as error:
            faults.append(Fault(error.key, error.problem))
    return list(dict.fromkeys(faults))
