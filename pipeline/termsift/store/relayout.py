"""Lay a store out anew within its own folder, so that a kill at any moment loses nothing.

Zarr has two spellings of a chunk's name, `c/0/1` and `c.0.1`, so the new files can lie beside the
old until one write of the metadata switches over.
"""

import json
import re
import uuid
from collections.abc import Callable, Iterable

from termsift.store.copying import Origin, copy_chunk
from termsift.store.creation import new_grid, new_metadata
from termsift.store.integrity import RECORDS, Damaged, Record, seal, unseal
from termsift.store.locks import wait_for_writers
from termsift.store.metadata import (
    MEASURED,
    METADATA_LOCK,
    RESOLVED,
    UPKEEP,
    ZARR_JSON,
    unsettled,
    whole_metadata,
    write_metadata,
)
from termsift.store.store import Store
from termsift.store.writing import written_off
from termsift.study.study import GROUPS

LEFTOVERS = f"{UPKEEP}/leftovers.json"  # the arrays that may hold files of no layout
ZARR_NAME = re.compile(r"(zarr\.json|c|(c\.)?\d[\d.]*)(\.partial)?")  # any other is the user's


def lay_out_anew(origin: Origin, renew: Callable[[], None]) -> None:
    """Copy a store's results into the layout of `origin.study`, and delete the old files.

    The caller holds the metadata's lock, and `renew` keeps it. Damaged rows count as lost.
    """
    old, files = origin.store, origin.store.files
    # A new `id` stops every writer that is at work on the old layout.
    contents = whole_metadata(files, old.label)
    root = json.loads(contents[ZARR_JSON])
    root["attributes"]["id"] = uuid.uuid4().hex
    write_metadata(files, contents | {ZARR_JSON: json.dumps(root, indent=2).encode()})
    wait_for_writers(files, METADATA_LOCK)
    old = origin.store = Store(files, old.label)
    origin.records |= old.records(lambda chunk: not _has_lost_rows(origin.records.get(chunk)))

    separator = "." if old.separator == "/" else "/"
    identity = old.identity | {"layout": uuid.uuid4().hex}
    new = new_metadata(origin.study, new_grid(origin.study), separator, identity)
    arrays = {
        key.removesuffix(f"/{ZARR_JSON}") for key in contents | new if key.endswith(ZARR_JSON)
    }
    arrays = set(filter(_is_array, arrays))
    _clear(old, arrays)
    files.put({LEFTOVERS: seal({"arrays": sorted(arrays)})})
    target = Store(files, old.label, unsettled(new))
    for chunk in target.grid.chunks(target.replications):
        renew()
        try:
            copy_chunk([origin], target, chunk)
        except Damaged:
            for method in range(target.method_count):
                for source, _, _ in list(origin.overlaps(target.grid, chunk, method)):
                    origin.records[source] = written_off(old, source, set(old.faults(source)))
            copy_chunk([origin], target, chunk)
    write_metadata(files, new)
    remove_leftovers(Store(files, old.label))


def remove_leftovers(store: Store) -> None:
    """Delete the files of an earlier layout, or of one that a kill left unfinished.

    The caller holds the metadata's lock.
    """
    if note := unseal(store.files.get(LEFTOVERS) or b""):
        _clear(store, filter(_is_array, note["arrays"]))
    store.files.delete(LEFTOVERS)


def _clear(store: Store, arrays: Iterable[str]) -> None:
    """Delete the records, and the files of these arrays, that are not of the store's layout."""
    files, has_slash = store.files, store.separator == "/"
    used = {
        "/".join(key.split("/")[:depth]) for key in store.metadata.checksums for depth in (1, 2, 3)
    }
    for array in arrays:
        names = files.names(array)
        stale = [n for n in names if ZARR_NAME.fullmatch(n) and f"{array}/{n}" not in used]
        if array in store.variables:
            stale = [name for name in stale if (name == "c") != has_slash]
        is_all = stale and stale == names and array not in used
        files.delete_all([array] if is_all else [f"{array}/{name}" for name in stale])
    other = r"\d+\.\d.*" if has_slash else r"\d+-\d.*"
    files.delete_all(f"{RECORDS}/{n}" for n in files.names(RECORDS) if re.fullmatch(other, n))


def _is_array(path: str) -> bool:
    """Return whether an array can lie there. A store may come from a stranger."""
    *group, name = path.split("/")
    return (
        group in ([], [MEASURED], [RESOLVED])
        and name not in GROUPS
        and f"_{name}".isidentifier()
        and bool(name)
    )


def _has_lost_rows(record: Record | None) -> bool:
    return any(entry.lost for entry in record or ())
