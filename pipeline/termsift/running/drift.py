"""Find the methods whose stored numbers would come out differently now."""

import sys
import time
from collections.abc import Collection, Iterator
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from termsift.running.agreement import Level, Recomputed, agree
from termsift.store.copying import Origin
from termsift.store.environment import (
    REVISION,
    edited_files,
    environment,
    software_changes,
)
from termsift.store.integrity import Damaged
from termsift.store.store import Store
from termsift_tasks.errors import TermsiftError
from termsift_tasks.replication.batches import run_replications
from termsift_tasks.replication.variables import Status

CELLS_TRIED = 8
SECONDS_PER_CELL = 0.1
MOST_REPLICATIONS = 50
AT_ONCE = 7  # replications of a user's function, whose cost is unknown, between looks at the clock
SECONDS_PER_FUNCTION, REPLICATIONS_PER_FUNCTION = 10, 100
REPEATS = 4  # that tell a function that has changed from one that never gives the same twice


class Sample(NamedTuple):
    cell: int  # the study's
    replications: range
    environments: list[dict[str, str]]  # that computed them


def drifted_methods(
    origin: Origin, suspects: Collection[str] = (), recomputes: bool = True
) -> dict[str, list[str]]:
    """Recompute a sample of what other software or a user's function stored.

    That tests draws and searches alike, and whatever a function depends on.

    Args:
        suspects: methods that are tried whatever stored them, and must have every variable that
            they now give.
        recomputes: False only looks for edits to the files that functions have read.
    """
    if recomputes:
        check_revision(origin.store)
    drifted = {}
    for method, name in enumerate(origin.study.methods):
        reason = _edit(origin, method)
        if recomputes and not reason:
            reason = _difference(origin, method, name in suspects)
        if reason:
            drifted[name] = [f"methods.{name}: {reason}"]
    return drifted


def check_revision(store: Store) -> None:
    if store.attributes["revision"] != REVISION:
        raise TermsiftError(
            f"{store.label} was begun by termsift {store.attributes['environment']['termsift']}, "
            "whose numbers differ from this version's. Continue with that one, or choose another "
            "--out."
        )


def _edit(origin: Origin, method: int) -> str:
    if not (origin.study.runs_user_code() and (origin.kept[:, method] >= 0).any()):
        return ""
    entries = (record[origin.methods[method]] for record in origin.records.values())
    environments = (each for entry in entries for each in entry.environments)
    edited = edited_files(environments, origin.study.needs.folder)
    return f"a function read {edited[0]!r}, which has been edited since." if edited else ""


def _difference(origin: Origin, method: int, is_suspect: bool) -> str:
    study, name = origin.study, origin.study.methods[method]
    has_function = any(experiment.user_functions([name]) for experiment in study.experiments)
    samples = list(_samples(origin, method, is_suspect or has_function))
    places = np.linspace(0, len(samples) - 1, min(len(samples), CELLS_TRIED), dtype=int)
    samples = [samples[place] for place in places]
    steps = _in_time(samples) if has_function else _as_guessed(origin, method, samples)
    for sample in steps:
        with suppress(Damaged):  # which is for a repair to find
            if not (variables := _changed_variables(origin, method, sample, is_suspect)):
                continue
            if has_function and not is_suspect:
                whole = next(each for each in samples if _holds(each, sample))
                if not (variables := _steady(origin, method, whole, variables)):
                    print(
                        f"The results of {name!r} differ from call to call, so they cannot be "
                        "checked against the store. Let your functions draw from `rng` alone.",
                        file=sys.stderr,
                    )
                    return ""
            changes = max(software_changes(then, environment()) for then in sample.environments)
            cause = f" It has {changes}." if changes else ""
            if has_function:
                cause += " A file, a package or a setting that a function uses may have changed."
            return f"this installation computes {variables[0]!r} differently.{cause}"
    return ""


def _holds(sample: Sample, part: Sample) -> bool:
    return sample.cell == part.cell and part.replications.start in sample.replications


def _samples(origin: Origin, method: int, takes_any: bool) -> Iterator[Sample]:
    """Yield stretches of finished replications: any, or those that other software computed."""
    store, stored_method = origin.store, origin.methods[method]
    cells = {
        stored: cell for cell, stored in enumerate(origin.kept[:, method].tolist()) if stored >= 0
    }
    length = store.grid.column_length
    for chunk, record in origin.records.items() if cells else ():
        entry, slots = record[stored_method], store.grid.slots(chunk.group)
        then, runs = entry.environments, entry.done
        if not (takes_any or any(software_changes(each, environment()) for each in then)):
            continue
        for start, stop in zip(runs[::2], runs[1::2], strict=True):
            for slot in range(start // length, -(-stop // length)):
                offset = (chunk.column - slot) * length
                span = range(max(start, slot * length), min(stop, (slot + 1) * length))
                if slots[slot] in cells:
                    numbers = range(span.start + offset, span.stop + offset)
                    yield Sample(cells[slots[slot]], numbers[:MOST_REPLICATIONS], then)


def _as_guessed(origin: Origin, method: int, samples: list[Sample]) -> Iterator[Sample]:
    for sample in samples:
        count = int(SECONDS_PER_CELL / origin.study.part(sample.cell, (method,)).seconds())
        yield sample._replace(replications=sample.replications[: max(count, 1)])


def _in_time(samples: list[Sample]) -> Iterator[Sample]:
    """Yield one replication of each sample, and then more while there is time.

    The clock starts after the first, which has to start a process.
    """
    deadline, each = np.inf, REPLICATIONS_PER_FUNCTION // max(len(samples), 1)
    for start in (0, *range(1, MOST_REPLICATIONS, AT_ONCE)):
        for sample in samples:
            some = sample.replications[:each][start : start + AT_ONCE if start else 1]
            if some and time.monotonic() < deadline:
                yield sample._replace(replications=some)
                deadline = min(deadline, time.monotonic() + SECONDS_PER_FUNCTION)


def _changed_variables(origin: Origin, method: int, sample: Sample, strict: bool) -> list[str]:
    """Name the variables of a sample that come out differently now.

    A row in which a function failed is left out. It may have run out of time or memory.
    """
    experiment, stored = origin.study.part(sample.cell, (method,)), origin.kept[sample.cell, method]
    again = Recomputed(origin.store, stored, sample.replications, experiment)
    rows = ~again.has_timed_out() & (again.stored("status") != Status.FAILED)
    return [
        name
        for name, levels, lacks in again.levels()
        # An older version gave fewer variables.
        if (levels == Level.DIFFERENT)[rows if strict else rows & ~lacks].any()
    ]


def _steady(origin: Origin, method: int, sample: Sample, variables: list[str]) -> list[str]:
    """Keep the variables that come out the same whenever they are computed now."""
    experiment, seed = origin.study.part(sample.cell, (method,)), origin.study.heading.seed
    for some in _in_time([sample]):
        first = run_replications(experiment, seed, some.replications)
        for _ in range(REPEATS):
            again = run_replications(experiment, seed, some.replications)
            if not agree(first["selected"], again["selected"]):
                return []
            variables = [name for name in variables if agree(first[name], again[name])]
            if not variables:
                return []
    return variables
