"""Refuse a study that would not fit, before any work starts."""

import shutil
from pathlib import Path

import psutil

from termsift.study.study import Study
from termsift_tasks.errors import TermsiftError
from termsift_tasks.replication.experiment import Experiment

DECODED_GROWTH = 2.5  # compressed chunks, and integers that become floats to hold NaN


def check_working_memory(study: Study, workers: int) -> None:
    largest = max(map(_working_bytes, study.experiments)) + 3 * study.row_bytes()
    workers = min(workers, len(study.experiments) * study.heading.replications)
    if largest * workers > (memory := psutil.virtual_memory().total):
        raise TermsiftError(
            f"One replication needs about {_size(largest)} on each of {workers} workers, and this "
            f"machine has {_size(memory)}. Use fewer samples, candidates or workers."
        )


def check_room(study: Study, replications: int, folder: Path | None) -> None:
    """For the results of that many more replications, summed over cells. None is memory."""
    needed = replications * study.row_bytes()
    if folder is None:
        needed, free = int(needed * DECODED_GROWTH), psutil.virtual_memory().available
        place, mend = "memory", "Store them on disk with out=, or use fewer replications"
    else:
        free = shutil.disk_usage(next(p for p in (folder, *folder.parents) if p.exists())).free
        place, mend = "disk", "Use fewer replications, or a larger disk with --out"
    if needed > free:
        raise TermsiftError(
            f"The results need up to {_size(needed)} of {place}, and {_size(free)} is free. {mend}."
        )


def _working_bytes(experiment: Experiment) -> int:
    size = max(rules.max_size for rules in experiment.rules.values()) + 2
    search = size * (experiment.catalogue.rows + len(experiment.catalogue))
    return 8 * (2 * experiment.data_values() + search)


def _size(count: int) -> str:
    from rich.filesize import decimal

    return decimal(count)
