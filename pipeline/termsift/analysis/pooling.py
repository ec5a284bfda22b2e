"""The mean over cells. Cells share random numbers, so its error clusters by replication."""

import itertools
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from termsift.analysis.measures import read_measure
from termsift.analysis.results import Block, Results
from termsift.analysis.scan import each_block, tidy
from termsift_tasks.arrays import Flags, Floats, Ints

# The others have a scale that changes from cell to cell.
POOLED = ("recovered", "missed", "spurious", "model_size")

Values = Callable[[Block], Sequence[tuple[NDArray[Any], Flags]]]


def pooled_measures(results: Results, measures: pd.DataFrame) -> pd.DataFrame:
    """From the table of measures by run."""
    names = [name for name in POOLED if name in results.variables]
    runs = range(results.cells * len(results.methods))
    table = measures.reindex(pd.MultiIndex.from_product([runs, names]))
    shape = (results.cells, len(results.methods), len(names))
    counts, means = (table[c].fillna(0).to_numpy().reshape(shape) for c in ("count", "mean"))
    columns = pool(results, lambda block: [read_measure(block, n) for n in names], counts, means)
    return tidy({"method": results.methods, "measure": names}, columns)


def pool(results: Results, values: Values, counts: Ints, means: Floats) -> dict[str, Any]:
    """Each cell weighs the same, however many replications it has.

    `counts` and `means` have the shape (cells, rows, measures). For each measure, `values` gives
    arrays whose first axis runs over a block's cells and rows. `count` is of replications.
    """
    cells = np.count_nonzero(counts, axis=0)
    with np.errstate(all="ignore"):
        weights = np.where(counts > 1, (counts * (counts - 1.0)) ** -0.5 / cells, 0)
        mean = np.where(counts > 0, means, 0).sum(axis=0) / cells
    parts = each_block(partial(_influences, values, means, weights), results.blocks())
    variance = np.zeros(mean.shape)
    for _, column in itertools.groupby(parts, lambda part: part[0]):
        variance += np.square(sum(influence for _, influence in column)).sum(axis=-1)
    se = np.where((counts == 1).any(axis=0), np.nan, np.sqrt(variance))
    return {"cells": cells, "count": counts.max(axis=0).astype(int), "mean": mean, "se": se}


def _influences(values: Values, means: Floats, weights: Floats, block: Block) -> tuple[int, Floats]:
    """How far each replication moves the pooled mean, as (rows, measures, replications)."""
    influences = []
    for place, (own, given) in enumerate(values(block)):
        mean, weight = (each[block.cells, :, place, None] for each in (means, weights))
        shape = (*mean.shape[:2], -1)
        moved = np.where(given.reshape(shape), (own.reshape(shape) - mean) * weight, 0)
        influences.append(moved.sum(axis=0))
    return block.chunk.column, np.stack(influences, axis=1)
