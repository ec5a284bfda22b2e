"""`status`: how far a store has got."""

import math
from dataclasses import dataclass

import numpy as np

from termsift.clusters.submissions import Submission, submissions
from termsift.store.files import Location
from termsift.store.store import open_store
from termsift_tasks.replication.variables import Status


@dataclass(frozen=True)
class StoreStatus:
    """Counts are of replications, summed over cells: `total` = `done` + `missing` + `not_needed`.

    Attributes:
        name: the study's.
        cells: the number of combinations of swept values that are not left out.
        replications: how many each cell is to have.
        total: how many all cells are to have.
        done: those that every method has finished.
        missing: those that some method has yet to compute, unless a precision spares them.
        not_needed: those that were spared because a precision was reached.
        diverged: those done in which the system diverged.
        failed: those done in which the function of at least one method failed.
        done_by_method: how many each method has finished. After a merge or an added method,
            some may have more than `done`.
        submissions: a `Submission` for each job array, the latest last.
    """

    name: str
    cells: int
    replications: int
    total: int
    done: int
    missing: int
    not_needed: int
    diverged: int
    failed: int
    done_by_method: dict[str, int]
    submissions: list[Submission]


def status(path: Location) -> StoreStatus:
    """Count what is done and what is missing. It is safe while a run is writing.

    Args:
        path: the store.

    Returns:
        A `StoreStatus`.

    Examples:
        >>> study = {"preset": "samad", "methods": {"ols": {}}}
        >>> results = termsift.run(study, "samad.zarr", replications=10)
        >>> counts = termsift.status("samad.zarr")
        >>> counts.done, counts.missing
        (10, 0)
    """
    store = open_store(path)
    counts, by_method = np.zeros(len(Status), np.int64), np.zeros(store.method_count, np.int64)
    for chunk in store.recorded_chunks():
        # `failed` is above `ok` and `diverged`. A replication is pending while any method is.
        codes = store.read(chunk, "status")
        overall = np.where(codes.all(axis=1), codes.max(axis=1), Status.PENDING)
        counts += np.bincount(overall.ravel(), minlength=len(Status))
        by_method += ((codes != Status.PENDING) & (codes != Status.NOT_NEEDED)).sum(axis=(0, 2))
    _, ok, diverged, failed, not_needed = counts.tolist()
    cells = math.prod(store.grid.sweep_shape) - len(store.grid.left_out)
    done = ok + diverged + failed
    total = cells * store.replications
    return StoreStatus(
        name=store.attributes["name"],
        cells=cells,
        replications=store.replications,
        total=total,
        done=done,
        missing=total - done - not_needed,
        not_needed=not_needed,
        diverged=diverged,
        failed=failed,
        done_by_method=dict(zip(store.methods, by_method.tolist(), strict=True)),
        submissions=submissions(store),
    )
