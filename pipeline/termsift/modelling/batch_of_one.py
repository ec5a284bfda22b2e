"""Run the core's procedure, which is made for batches of replications, on one set of data."""

import functools
from typing import Any, NoReturn

import numpy as np

from termsift.settings import check
from termsift.tables.arrays import refuse_values
from termsift_tasks.algebra.problems import is_ordinary, stored_columns
from termsift_tasks.candidates.family import Batch
from termsift_tasks.errors import TermsiftError
from termsift_tasks.identification.procedure import Identification, Procedure
from termsift_tasks.identification.structure.choice import AutomaticProcedure, Progress
from termsift_tasks.ranges import CountOrZero, Seed
from termsift_tasks.streams import Streams


@functools.lru_cache(maxsize=32, typed=True)
def streams_of(seed: Any) -> tuple[Streams, Streams]:
    """The random streams that place the candidates, and those of the search.

    The seed comes `frozen`. `(seed, replication, method)` gives what that method had in a study.
    """
    if not isinstance(seed, tuple):
        return (Streams(check("seed", seed, Seed), np.arange(1)),) * 2
    number, replication, method = check("seed", seed, tuple[Seed, CountOrZero, str])
    streams = Streams(number, np.array([replication]))
    return streams, streams.within(f"method:{method}")


def identify_one(
    procedure: Procedure, batch: Batch, progress: Progress | None = None
) -> Identification:
    """Run `Procedure.identify`, and name the cause of any failure."""
    try:
        if progress and isinstance(procedure, AutomaticProcedure):
            identified = procedure.identify(batch, progress=progress)
        else:
            identified = procedure.identify(batch)
    except FloatingPointError:
        _refuse_unusable(procedure, batch)
    for size in (found.models.size[0] for found in identified.searches):
        if size < (procedure.method.n_terms or 0):
            raise TermsiftError(
                f"n_terms = {procedure.method.n_terms}, but only {size} candidates are independent "
                "of one another. Ask for fewer terms."
            )
    return identified


def _refuse_unusable(procedure: Procedure, batch: Batch) -> NoReturn:
    with np.errstate(all="ignore"):
        for j, name in enumerate(procedure.catalogue.names):
            column = stored_columns(batch.problems, 0, np.array([j]))[0]
            if column.any() and not is_ordinary(column @ column):
                refuse_values(column, f"The candidate {name!r}")
    refuse_values(batch.problems.targets[0], "y")
