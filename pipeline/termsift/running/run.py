"""`run`: from a study to its results."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from termsift.running.opening import open_run
from termsift.running.plan import ChunkPlan, plan_chunks
from termsift.running.progress import Progress, shown_progress
from termsift.running.resources import explaining_full_disk
from termsift.running.schedulers import Scheduler, threads_for
from termsift.running.stopping import run_to_precision
from termsift.store.grid import Chunk
from termsift.store.location import Location
from termsift.store.reading import as_dataset
from termsift.store.records import Record
from termsift.store.store import Store
from termsift.study.document import StudySource
from termsift.study.study import Study, load_study
from termsift_tasks.arrays import Ints

if TYPE_CHECKING:
    import xarray as xr


def run(
    study: StudySource | Study,
    out: Location | None = None,
    replications: int | None = None,
    seed: int | None = None,
    workers: int | None = None,
    client: Any = None,
    progress: bool = False,
) -> "xr.Dataset":
    """Run a study, or whatever is still missing of it in `out`.

    Args:
        study: a bundled study's name, a TOML file, or the same tables as a dict.
        out: the Zarr store to write, as a path or a URL. None keeps the results in memory.
        replications: in place of the study's own count.
        seed: in place of the study's own.
        workers: threads to use. The default is one for each core.
        client: a `distributed.Client` to run on, in place of threads.
        progress: show a progress bar.
    """
    loaded = load_study(study, replications, seed)
    if client is None:
        return run_on(threads_for(loaded, workers), loaded, out, progress)
    from termsift.running.distributed import Distributed

    return run_on(Distributed(client), loaded, out, progress)


def run_on(
    scheduler: Scheduler, study: Study, out: Location | None, progress: bool
) -> "xr.Dataset":
    with shown_progress(study.heading.name, progress) as shown, explaining_full_disk(out):
        study, store = open_run(study, out)
        complete(study, store, scheduler, shown)
    dataset = as_dataset(store)
    return dataset.load() if out is None else dataset


def complete(
    study: Study,
    store: Store,
    scheduler: Scheduler,
    progress: Progress,
    owns: Callable[[Chunk], bool] = lambda chunk: True,
) -> None:
    """Compute what is missing from the chunks that this process owns.

    With a precision, it must own all of a group's chunks or none.
    """
    grid, limit = store.grid, study.heading.replications
    everything = np.full(len(study.experiments), limit)
    records = store.records(owns)

    def missing(targets: Ints) -> list[ChunkPlan]:
        chunks = filter(owns, grid.chunks(int(targets.max())))
        return list(plan_chunks(grid, chunks, records, targets))

    def compute_up_to(targets: Ints) -> None:
        plans = missing(targets)
        if plans:
            scheduler.compute(study, store, plans, progress)
        records.update({p.chunk: Record.empty(0)._replace(done=p.wanted) for p in plans})

    total = sum(
        plan.size for plan in plan_chunks(grid, filter(owns, grid.chunks(limit)), {}, everything)
    )
    progress.start(total, total - sum(plan.size for plan in missing(everything)))
    if study.precision:
        groups = [chunk.group for chunk in filter(owns, grid.chunks(1))]
        run_to_precision(study.precision, store, groups, limit, compute_up_to)
    else:
        compute_up_to(everything)
