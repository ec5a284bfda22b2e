"""Change a chunk, so that neither a kill nor another writer can cost a finished replication.

Each change starts from what is stored, under the chunk's lock. The record first announces the new
files, and their rows count once they are all safely in place. Other methods' files stay untouched.
"""

import functools
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from termsift.store.derived import ACROSS_METHODS
from termsift.store.files import DRAFT
from termsift.store.grid import Chunk
from termsift.store.integrity import (
    NO_ENTRY,
    RECORDS,
    Damaged,
    Entry,
    Record,
    Rows,
    checksum,
    distinct,
    seal,
)
from termsift.store.locks import locked
from termsift.store.metadata import ZARR_JSON
from termsift.store.store import Store
from termsift.store.zarr_access import encode
from termsift_tasks.arrays import Flags, Ints
from termsift_tasks.errors import TermsiftError
from termsift_tasks.replication.variables import Status, Variable

NEVER = np.iinfo(np.int64).max  # the stop of a cell that has not stopped

# Puts the new rows of a variable and a method into a blank array by slot and row.
Fill = Callable[[str, int, NDArray[Any]], None]
Environments = Sequence[Sequence[dict[str, str]]]  # by method


def add_rows(store: Store, chunk: Chunk, new: Rows, fill: Fill, environments: Environments) -> None:
    """Store the `new` rows of a chunk, whose values `fill` gives.

    A row that is finished already stays as it is.
    """

    def joined(old: Rows) -> Rows:
        return Rows(*map(np.logical_or, old, new, strict=False))

    _change(store, chunk, joined, fill, environments)


def mark_not_needed(store: Store, chunk: Chunk, stops: Ints) -> None:
    """Mark a chunk's pending rows as not needed, from each cell's stop on."""
    beyond = store.grid.below(chunk, NEVER) & ~store.grid.below(chunk, stops)
    if (beyond & store.rows(store.record(chunk)).pending).any():
        _change(store, chunk, lambda old: old._replace(not_needed=old.not_needed | beyond))


def clear_marks(store: Store, chunk: Chunk) -> None:
    _change(store, chunk, lambda old: old._replace(not_needed=np.zeros_like(old.done)))


def failed_rows(store: Store, chunk: Chunk) -> Flags:
    """Flag by method, slot and row where a function failed.

    A measure that fails leaves only its message.
    """
    if "error" not in store.variables:
        return store.rows(None).done
    methods = range(store.method_count)
    statuses = np.array([store.values(chunk, "status", method) for method in methods])
    has_message = np.array([store.values(chunk, "error", method) != "" for method in methods])
    return (statuses == Status.FAILED) | ((statuses == Status.OK) & has_message)


def reopen_failed(store: Store, chunk: Chunk, replications: int) -> None:
    """Make the rows pending in which a function failed, among so many first replications."""
    failed = failed_rows(store, chunk) & store.grid.below(chunk, replications)
    if failed.any():
        _change(store, chunk, lambda old: old._replace(done=old.done & ~failed))


def written_off(store: Store, chunk: Chunk, methods: set[int]) -> Record:
    """Return the record in which these methods' rows are lost.

    If it is itself damaged, all rows are.
    """
    record = None
    with suppress(Damaged):
        record = store.record(chunk)
    had = np.logical_or.reduce(store.rows(record)) | (record is None)
    rows = store.rows(None)._replace(lost=had & store.grid.below(chunk, store.replications))
    return [
        NO_ENTRY.with_rows(rows, method) if method in methods else entry
        for method, entry in enumerate(record or [NO_ENTRY] * store.method_count)
    ]


def write_off(store: Store, chunk: Chunk, methods: set[int]) -> None:
    """Mark these methods' rows as lost, and delete their files.

    The record comes first, so that whenever a kill strikes, the loss can still be seen.
    """
    with _locked(store, chunk):
        _put_record(store, chunk, written_off(store, chunk, methods))
        store.files.delete_all(store.key(chunk, n, m) for n in store.variables for m in methods)


def remove_drafts(store: Store) -> None:
    """Delete the drafts of records that a kill has left.

    Any other draft is used up when its rows are computed.
    """
    for name in store.files.names(RECORDS):
        # The array's own metadata lies among them, and is written under another lock.
        if name.endswith(DRAFT) and name != f"{ZARR_JSON}{DRAFT}":
            with locked(store.files, name.removesuffix(DRAFT)):
                store.files.delete(f"{RECORDS}/{name}")


def is_in_place(store: Store) -> bool:
    """Return False on a worker that cannot see the store, or once another has taken its path."""
    return store.attributes["id"].encode() in (store.files.get(ZARR_JSON) or b"")


def is_missing(values: NDArray[Any], variable: Variable) -> Flags:
    return np.isnan(values) if values.dtype.kind == "f" else values == variable.fill


def _change(
    store: Store,
    chunk: Chunk,
    edit: Callable[[Rows], Rows],
    fill: Fill = lambda name, method, values: None,
    environments: Environments = (),
) -> None:
    """Apply `edit` to a chunk's rows, and write the files that this changes.

    The record is written twice: first to accept the old files and the new, and then only the new.
    """
    with _locked(store, chunk):
        record = store.record(chunk) or [NO_ENTRY] * store.method_count
        before = store.rows(record)
        done, not_needed, lost = edit(before)
        after = Rows(done, not_needed & ~done, lost & ~done & ~not_needed)
        kept = before.done & done
        contents = dict(_new_files(store, chunk, before, after, fill))
        if not contents:
            return
        during, final = list(record), list(record)
        for method, entry in enumerate(record[: store.method_count]):
            new = {name: [checksum(c)] for (name, m), c in contents.items() if m == method}
            either = {name: entry.checksums.get(name, [None]) + new[name] for name in new}
            entry = entry.with_rows(before._replace(done=kept), method)
            during[method] = entry._replace(checksums=entry.checksums | either)
            added = environments[method] if (done[method] > kept[method]).any() else ()
            final[method] = entry.with_rows(after, method)._replace(
                environments=distinct([*entry.environments, *added]),
                checksums={
                    n: sums for n, sums in (entry.checksums | new).items() if sums != [None]
                },
            )
        coming = [
            (m, final[m]) for m in np.flatnonzero((done != before.done).any(axis=(1, 2))).tolist()
        ]
        _put_record(store, chunk, during, coming)
        # `status` comes last, and its arrival makes the rows count.
        for is_status in (False, True):
            changed = {
                store.key(chunk, name, method): content
                for (name, method), content in contents.items()
                if (name == "status") == is_status
                and record[method].checksums.get(name, [None]) != [checksum(content)]
            }
            store.files.put({key: content for key, content in changed.items() if content})
            store.files.delete_all(key for key, content in changed.items() if not content)
        _put_record(store, chunk, final)


def _new_files(
    store: Store, chunk: Chunk, before: Rows, after: Rows, fill: Fill
) -> Iterator[tuple[tuple[str, int], bytes | None]]:
    """Yield each file that may have changed, by variable and method. A blank one is None."""
    kept = before.done & after.done

    def values(name: str, method: int) -> NDArray[Any]:
        new = store.blank(name)
        if name == "status":
            new[after.not_needed[method]] = Status.NOT_NEEDED
        fill(name, method, new)
        if kept[method].any():
            new[kept[method]] = store.values(chunk, name, method)[kept[method]]
        return new

    cached_values = functools.cache(values)
    has_new_rows, *has_new_marks = [
        np.any(a != b, axis=(1, 2)) for a, b in zip(before, after, strict=True)
    ]
    for name, variable in store.variables.items():
        changed = has_new_rows
        if name == "status":
            changed = has_new_rows | np.any(has_new_marks, axis=0)
        elif name in ACROSS_METHODS:
            changed = np.full(store.method_count, has_new_rows.any())
        for method in np.flatnonzero(changed).tolist():
            if name in ACROSS_METHODS:
                new = ACROSS_METHODS[name](store, chunk, method, cached_values)
            else:
                new = values(name, method)
            # The first row nearly always settles it.
            is_blank = all(is_missing(part, variable).all() for part in (new[0, :1], new))
            yield (name, method), None if is_blank else encode(new)


@contextmanager
def _locked(store: Store, chunk: Chunk) -> Iterator[None]:
    """Hold a chunk's lock, if the store is still in place.

    `lay_out_anew` relies on the second check, which is made under the lock.
    """
    assert store.format.is_current, "An older format is laid out anew before it is written to."
    _check_in_place(store)
    with locked(store.files, store.record_key(chunk).partition("/")[2]):
        _check_in_place(store)
        yield


def _check_in_place(store: Store) -> None:
    if not is_in_place(store):
        raise TermsiftError(
            f"{store.label} has been moved or replaced, or laid out anew for an edited study, or a "
            "worker cannot see it. Keep the store in one place that all workers share, and run the "
            "latest study."
        )


def _put_record(
    store: Store, chunk: Chunk, record: Record, coming: Sequence[tuple[int, Entry]] = ()
) -> None:
    """Write a chunk's record.

    A method's `coming` entry takes over as soon as its `status` file is there.
    """
    table = {
        "layout": store.layout,
        "methods": [entry._asdict() for entry in record],
        "coming": [(method, entry._asdict()) for method, entry in coming],
    }
    store.files.put({store.record_key(chunk): seal(table)})
