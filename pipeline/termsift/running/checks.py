"""Refuse a study that would not fit or could not work, before any work starts."""

import errno
import math
import shutil
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

import numpy as np

from termsift.running.machine import available_memory, total_memory
from termsift.store.files import Files, LocalFiles, MemoryFiles
from termsift.store.grid import Grid
from termsift.store.zarr_access import encode
from termsift.study.study import Study
from termsift_tasks.errors import TermsiftError
from termsift_tasks.replication.batches import run_replications
from termsift_tasks.replication.experiment import Experiment
from termsift_tasks.replication.variables import Status

DECODED_GROWTH = 2.5  # compressed chunks, and integers that become floats to hold NaN
BEST_COMPRESSION = 250  # the most that LZ4 can achieve
SAMPLE_SECONDS = 0.1
MOST_CHUNKS = 5_000_000
TRIALS = 30


def replication_bytes(study: Study) -> int:
    """Return the memory that a worker needs for the largest replication."""
    return max(map(_working_bytes, study.experiments)) + 3 * study.row_bytes()


def check_working_memory(study: Study, workers: int) -> None:
    largest = replication_bytes(study)
    workers = min(workers, len(study.experiments) * study.heading.replications)
    if largest * workers > (memory := total_memory()):
        raise TermsiftError(
            f"One replication needs about {_size(largest)} on each of {workers} workers, and this "
            f"process may use {_size(memory)}. Use fewer samples, candidates or workers."
        )


def check_room(study: Study, replications: int, files: Files) -> None:
    """Refuse if so many more replications, summed over cells, would not fit."""
    needed = replications * study.row_bytes()
    if isinstance(files, MemoryFiles):
        needed, free = int(needed * DECODED_GROWTH), available_memory()
        place, mend = "memory", "Store them on disk with out=, or use fewer replications"
    elif isinstance(files, LocalFiles):
        folder = next(path for path in (files.root, *files.root.parents) if path.exists())
        free = shutil.disk_usage(folder).free
        place, mend = "disk", "Use fewer replications, or a larger disk with --out"
        if free < needed < BEST_COMPRESSION * free:
            needed = int(needed * interruptibly(_compressed_share, study))
    else:
        return
    if needed > free:
        raise TermsiftError(
            f"The results need about {_size(needed)} of {place}, and {_size(free)} is free. {mend}."
        )


def check_chunk_count(grid: Grid, replications: int) -> None:
    count = math.prod(grid.groups_shape) * -(-replications // grid.column_length)
    if count > MOST_CHUNKS:
        raise TermsiftError(
            f"{replications:,} replications would make {count:,} chunks, and the limit is "
            f"{MOST_CHUNKS:,}. Use fewer replications, or split the sweep."
        )


@contextmanager
def explaining_full_disk(store: object) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        raise TermsiftError(
            f"{store} cannot be written: {error.strerror}. Finished work is kept. Make room, then "
            "run the same command to continue."
        ) from None


def _compressed_share(study: Study) -> float:
    """Measure how far results compress, on a moment's worth of the middle cell."""
    experiment = study.experiments[len(study.experiments) // 2]
    count = int(np.clip(SAMPLE_SECONDS / experiment.seconds(), 1, 2000))
    sample = run_replications(experiment, study.heading.seed, range(count)).values()
    return min(sum(len(encode(values)) for values in sample) / (count * study.row_bytes()), 1)


def _working_bytes(experiment: Experiment) -> int:
    size = max(rules.max_size for rules in experiment.rules.values()) + 2
    search = size * (experiment.catalogue.rows + len(experiment.catalogue))
    return 8 * (2 * experiment.data_values() + search)


def _size(count: int) -> str:
    from rich.filesize import decimal

    return decimal(count)


def check_sendable(study: Study) -> None:
    if not study.runs_user_code():
        return
    import cloudpickle

    try:
        cloudpickle.dumps(study.experiments)
    except Exception as error:
        raise TermsiftError(
            f"A function of yours uses something that cannot be sent to other processes ({error}). "
            "Make that inside the function, or run on this machine with --workers 1."
        ) from None


def check_user_functions(study: Study, methods: tuple[int, ...]) -> None:
    """Refuse a method whose function fails in every trial.

    Trials go round the cells, and end as soon as each of these methods has worked once.
    """
    cells, replications = len(study.experiments), study.heading.replications
    if not study.runs_user_code():
        return
    worked, errors = np.zeros(len(methods), bool), dict[int, str]()
    trials = min(TRIALS, cells * replications)
    for trial in range(trials):
        experiment = study.part(trial * cells // min(trials, cells) % cells, methods)
        if not experiment.user_functions():
            return
        number = trial // cells
        results = run_replications(experiment, study.heading.seed, range(number, number + 1))
        messages = results["error"][:, 0]  # a measure's failure leaves the status ok
        worked |= (results["status"][:, 0] == Status.OK) & (messages == "")
        if worked.all():
            return
        errors |= {index: message for index, message in enumerate(messages) if message}
    for index in errors.keys() - set(np.flatnonzero(worked)):
        subject = "A measure of the" if errors[index].startswith("measure ") else "The"
        subject = f"{subject} method {study.methods[methods[index]]!r}"
        subject = "The system" if errors[index].startswith("system ") else subject
        raise TermsiftError(
            f"{subject} failed in all of {trials} trial "
            f"replications, so nothing was run. Mend the function. Its last error was: "
            f"{errors[index]}"
        )


def interruptibly[Result](function: Callable[..., Result], *arguments: Any) -> Result:
    """Call it on another thread. Only the main one gets signals, and not in compiled code."""
    pool = ThreadPoolExecutor(1)
    try:
        return pool.submit(function, *arguments).result()
    finally:
        pool.shutdown(wait=False)
