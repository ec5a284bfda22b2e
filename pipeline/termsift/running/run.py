"""`run`: from a study to its results."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

lazy import xarray as xr

from termsift.running.checks import explaining_full_disk
from termsift.running.opening import Changes, open_run
from termsift.running.plan import missing_work, plan_chunks
from termsift.running.progress import Progress, shown_progress
from termsift.running.schedulers import Scheduler, threads_for
from termsift.running.stopping import run_to_precision
from termsift.store.files import Location
from termsift.store.grid import Chunk
from termsift.store.store import Store
from termsift.study.document import StudySource
from termsift.study.study import Study, load_study
from termsift_tasks.arrays import Ints


def run(
    study: StudySource | Study,
    out: Location | None = None,
    replications: int | None = None,
    seed: int | None = None,
    workers: int | None = None,
    client: Any = None,
    progress: bool = False,
    recompute: Sequence[str] = (),
    drop: Sequence[str] = (),
    retry_failed: bool = False,
) -> xr.Dataset:
    """Run a study, or whatever is still missing of it in `out`.

    The study may have gained methods, sweep values and replications since `out` was written.

    Args:
        study: a bundled study's name, a TOML file, or the same tables as a dict.
        out: the Zarr store to write, as a path or a URL. None keeps the results in memory.
        replications: in place of the study's own count.
        seed: in place of the study's own.
        workers: threads to use. The default is one for each core.
        client: a `distributed.Client` to run on, in place of threads.
        progress: show a progress bar.
        recompute: methods that have changed, whose stored results are to be replaced.
        drop: methods, or sweep values as "KEY=VALUE", that the study no longer has, and whose
            stored results are to be deleted.
        retry_failed: compute again the replications in which a function failed.

    Returns:
        An xarray dataset of the result variables, by sweep value, method and replication. The
            dimension of the methods is called `selector`.

    Examples:
        >>> study = {"preset": "samad", "methods": {"fsp": {}, "exchange": {}}}
        >>> results = termsift.run(study, replications=20)
        >>> dict(results.recovered.sizes)
        {'selector': 2, 'replication': 20}
        >>> results.recovered.sel(selector="exchange").mean().item()
        1.0
    """
    loaded, changes = load_study(study, replications, seed), Changes(recompute, drop, retry_failed)
    if client is None:
        return run_on(threads_for(loaded, workers), loaded, out, progress, changes)
    from termsift.running.distributed import Distributed

    return run_on(Distributed(client), loaded, out, progress, changes)


def run_on(
    scheduler: Scheduler,
    study: Study,
    out: Location | None,
    progress: bool,
    changes: Changes | None = None,
) -> xr.Dataset:
    with shown_progress(study.heading.name, progress) as shown, explaining_full_disk(out):
        study, store = open_run(study, out, changes)
        complete(study, store, scheduler, shown)
    from termsift.store.reading import as_dataset  # an array's tasks need no xarray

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
    total = sum(int(grid.below(chunk, limit).sum()) for chunk in filter(owns, grid.chunks(limit)))
    plans = missing_work(store, limit, owns)
    progress.start(total, total - sum(plan.size for plan in plans))

    def compute_up_to(scheduler: Scheduler, targets: Ints) -> None:
        """Also what an earlier form of the study did not need."""
        chunks = dict.fromkeys(filter(owns, grid.chunks(int(targets.max()))))
        records = store.records(chunks.__contains__)
        if plans := plan_chunks(grid, chunks, lambda c: ~store.rows(records.get(c)).done, targets):
            scheduler.compute(study, store, plans, progress)

    if not plans:
        return
    with scheduler.started(study) as started:
        if study.precision:
            groups = sorted({plan.chunk.group for plan in plans})
            run_to_precision(study.precision, store, groups, limit, partial(compute_up_to, started))
        else:
            started.compute(study, store, plans, progress)
