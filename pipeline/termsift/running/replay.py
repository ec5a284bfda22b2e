"""`replay`: recompute one replication by itself, and check it against the store."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd

from termsift.modelling.regression.selection import Selection
from termsift.running.agreement import Recomputed
from termsift.store.environment import changes_since
from termsift.store.files import Location
from termsift.store.integrity import environments_in
from termsift.store.overlap import REVISED, refuse_any
from termsift.store.store import open_store
from termsift.store.stored_study import study_of
from termsift.study.document import StudySource
from termsift.study.study import Study
from termsift.study.sweep import describe_cell
from termsift_tasks.errors import FunctionFailed, TermsiftError
from termsift_tasks.replication.batches import Arrays, draw_batch, identify_batch
from termsift_tasks.replication.experiment import Experiment
from termsift_tasks.replication.variables import Status
from termsift_tasks.streams import Streams

Agreement = Literal["identical", "changed environment", "damaged", "not stored"]


@dataclass(frozen=True)
class Replay:
    """One replication, computed again.

    Attributes:
        cell: its sweep values.
        replication: its number.
        data: its signals, by sample. None if a user's function failed to make them.
        truth: its true terms' coefficients by name. None if they are unknown.
        status: what became of each method.
        errors: the message of each method that failed.
        selections: the model and the steps of each method that gave one.
        verdict: `"identical"` if every variable but `seconds` has the stored bits;
            `"changed environment"` if not, but the CPU or a library's version has changed;
            `"damaged"` if a checksum fails, or they differ in the same environment; or
            `"not stored"`.
        explanation: the verdict in words, with what differs.
    """

    cell: dict[str, Any]
    replication: int
    data: pd.DataFrame | None
    truth: dict[str, float] | None
    status: dict[str, str]
    errors: dict[str, str]
    selections: dict[str, Selection]
    verdict: Agreement
    explanation: str


def replay(
    path: Location,
    replication: int = 0,
    cell: Mapping[str, Any] | None = None,
    study: StudySource | None = None,
) -> Replay:
    """Recompute one replication of a store, to see its data and each method's steps.

    This names any functions that the store refers to, and then imports and runs them. So use it
    on someone else's store only if you trust that code.

    Args:
        path: a store.
        replication: its number, from 0.
        cell: a value for each sweep key that has several.
        study: the study, if it has functions that cannot be imported from the current folder.

    Returns:
        A `Replay`.

    Examples:
        >>> study = {"preset": "samad", "methods": {"exchange": {}}}
        >>> results = termsift.run(study, "samad.zarr", replications=10)
        >>> again = termsift.replay("samad.zarr", replication=7)
        >>> again.selections["exchange"].terms
        ['y[t-1]', 'u[t-2]', 'y[t-1]*u[t-1]', 'u[t-1]^2']
        >>> again.verdict
        'identical'
    """
    store = open_store(path)
    if not 0 <= replication < store.replications:
        raise TermsiftError(
            f"There is no replication {replication}. Choose from 0 to {store.replications - 1}."
        )
    loaded, found = study_of(store, study)
    refuse_any(
        f"{store.label} holds a different study. Name the one that made it.",
        (line for lines in found.changed.values() for line in lines if not line.endswith(REVISED)),
    )
    number, labels = loaded.sweep.find(cell or {})
    experiment, seed = loaded.experiments[number], loaded.heading.seed
    if number in loaded.left_out:
        raise TermsiftError(f"The study leaves out {describe_cell(labels)}. Choose another cell.")
    again = Recomputed(store, number, range(replication, replication + 1), experiment)
    results = again.results
    codes = dict(zip(loaded.methods, map(Status, results["status"][:, 0]), strict=True))
    messages = dict(zip(loaded.methods, results.get("error", ()), strict=False))
    streams = Streams(seed, np.array([replication]))
    return Replay(
        labels,
        replication,
        _data(experiment, streams),
        _truth(experiment, results),
        {name: code.name.lower() for name, code in codes.items()},
        {name: messages[name][0] for name, code in codes.items() if code == Status.FAILED},
        _selections(experiment, streams, [n for n, code in codes.items() if code == Status.OK]),
        *_judge(again, loaded),
    )


def _data(experiment: Experiment, streams: Streams) -> pd.DataFrame | None:
    signals = experiment.layout.signals
    try:
        recording = experiment.source.record(streams).recordings[0, : len(signals)]
    except FunctionFailed:
        return None
    return pd.DataFrame(recording.T, columns=list(signals)).rename_axis("t")


def _truth(experiment: Experiment, results: Arrays) -> dict[str, float] | None:
    if not experiment.source.draws_truth:
        return experiment.true_coefficients
    drawn = np.fmax.reduce(results["drawn_coefficient"][:, 0])
    return {experiment.catalogue.names[j]: float(drawn[j]) for j in np.flatnonzero(abs(drawn) > 0)}


def _selections(experiment: Experiment, streams: Streams, names: list[str]) -> dict[str, Selection]:
    selections = {}
    for name in names:
        part = experiment.part_for(name)
        if batch := draw_batch(part, streams)[1]:
            selections[name] = Selection(identify_batch(part, name, batch))
    return selections


def _judge(again: Recomputed, study: Study) -> tuple[Agreement, str]:
    try:
        record = again.store.record(again.chunk)
        if record is None or not again.is_stored().all():
            return "not stored", "The store does not hold this replication yet."
        compared = list(again.levels())
    except TermsiftError as damage:
        return "damaged", str(damage)
    changes = changes_since(environments_in([record]), study.needs.folder)
    differing = ", ".join(
        name
        for name, levels, lacks in compared
        if (levels[~lacks] if changes else levels).any()  # a variable may be newer than the store
    )
    if not differing:
        return "identical", "The replay equals the store, bit for bit."
    if changes:
        return "changed environment", (
            f"The replay differs in {differing}. The store's checksums hold, and the environment "
            f"has changed: {'; '.join(sorted(changes))}."
        )
    cause = "the store was altered"
    if study.runs_user_code():
        cause += ", or a function draws from something other than its `rng`"
    return "damaged", f"The replay differs in {differing} in the same environment, so {cause}."
