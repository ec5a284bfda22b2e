"""What became of the replications, and each measure's mean, quantiles and mean over cells."""

import itertools
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from termsift.analysis.inference import NORMAL_QUANTILE, bounded, proportion, t_interval
from termsift.analysis.moments import Moments, is_given
from termsift.analysis.results import ChunkData, Results
from termsift.analysis.scan import Frames, each_chunk, tidy
from termsift_tasks.arrays import Flags, Floats, Ints
from termsift_tasks.replication.variables import Status

STATUSES = (Status.OK, Status.DIVERGED, Status.FAILED, Status.PENDING, Status.NOT_NEEDED)
QUANTILES = {"q05": 0.05, "q25": 0.25, "median": 0.5, "q75": 0.75, "q95": 0.95}
MOST_VALUES = 1_000_000  # of one measure, over the runs that share a chunk
ALWAYS_KEPT = 10_000  # replications

Values = Callable[[ChunkData], Sequence[tuple[NDArray[Any], Flags]]]


class Counts:
    """Tallies how many replications of each run have each status."""

    def __init__(self, chunk: ChunkData) -> None:
        self.counts = np.array([(chunk["status"] == s.value).sum(axis=1) for s in STATUSES])

    def add(self, other: Self) -> None:
        self.counts += other.counts

    def tables(self, results: Results, runs: Ints) -> Frames:
        columns = {s.name.lower(): count for s, count in zip(STATUSES, self.counts, strict=True)}
        return {"counts": tidy({"run": runs}, columns, np.array(True))}


class Failures:
    """Tallies the failures of users' functions.

    A run whose model was found has an error too if a user's measure of it failed.
    """

    def __init__(self, chunk: ChunkData) -> None:
        failed, errors = chunk["status"] == Status.FAILED.value, chunk["error"]
        wrong = failed | (errors != "")
        self.counts = np.array([failed, wrong & ~failed]).sum(axis=2)
        self.first = errors[range(len(errors)), wrong.argmax(axis=1)]

    def add(self, other: Self) -> None:
        self.first = np.where(self.counts.any(axis=0), self.first, other.first)
        self.counts += other.counts

    def tables(self, results: Results, runs: Ints) -> Frames:
        failed, unmeasured = self.counts
        columns = {"count": failed, "unmeasured": unmeasured, "first_error": self.first}
        return {"failures": tidy({"run": runs}, columns, self.counts.any(axis=0))}


class Means:
    """Tallies each measure's mean, with its standard error and its interval."""

    def __init__(self, measures: Sequence[str], chunk: ChunkData) -> None:
        self.measures = measures
        self.moments = Moments.stack([Moments.of(*chunk.measure(m)) for m in measures])

    def add(self, other: Self) -> None:
        self.moments = self.moments.merged(other.moments)

    def tables(self, results: Results, runs: Ints) -> Frames:
        records = [results.measures[name] for name in self.measures]
        kinds = np.array([record.kind for record in records])
        n, squares = self.moments.n, np.where(kinds == "time", np.nan, self.moments.squares)
        moments = self.moments._replace(squares=squares)
        as_mean = {"mean": moments.mean, "se": moments.se}
        as_mean |= bounded(t_interval(moments.mean, moments.se, n), moments.mean, records)
        as_rate = proportion(np.rint(moments.centre * n), n)
        as_rate["mean"] = as_rate["share"]
        columns = {key: np.where(kinds == "rate", as_rate[key], as_mean[key]) for key in as_mean}
        axes = {"run": runs, "measure": self.measures}
        return {"measures": tidy(axes, {"count": n, **columns, "std": moments.std})}


class Quantiles:
    """Tallies each measure's quantiles. They need the values, of which only so many are kept."""

    def __init__(
        self, measures: Sequence[str], chunk: ChunkData, shares: dict[str, float] = QUANTILES
    ) -> None:
        self.shares = shares
        self.room = max(MOST_VALUES // len(chunk.runs), ALWAYS_KEPT)
        used = chunk.counted.any(axis=0)
        self.length = int(used.sum())
        self.parts = {m: [chunk[m] if used.all() else chunk[m][:, used]] for m in measures}

    def add(self, other: Self) -> None:
        if self.length < self.room:
            self.length += other.length
            for measure, parts in self.parts.items():
                parts += other.parts[measure]

    def tables(self, results: Results, runs: Ints) -> Frames:
        each = [
            _quantiles(np.hstack(parts)[:, : self.room], self.shares)
            for parts in self.parts.values()
        ]
        columns = {
            name: np.stack([of_measure[name] for of_measure in each], axis=1) for name in each[0]
        }
        axes = {"run": runs, "measure": list(self.parts)}
        return {"quantiles": tidy(axes, columns, columns["quantile_count"] > 0)}


def pooled_measures(results: Results, measures: pd.DataFrame, names: list[str]) -> pd.DataFrame:
    """Average these measures over the cells.

    A rate gets Wilson's interval, for as many independent trials as would give its error.
    """
    runs = range(results.cells * len(results.methods))
    table = measures.reindex(pd.MultiIndex.from_product([runs, names]))
    shape = (results.cells, len(results.methods), len(names))
    counts, means = (table[c].fillna(0).to_numpy().reshape(shape) for c in ("count", "mean"))
    columns = pool(results, lambda chunk: [chunk.measure(name) for name in names], counts, means)
    mean, se, count = (columns[name] for name in ("mean", "se", "count"))
    records = [results.measures[name] for name in names]
    rates = [record.kind == "rate" for record in records]
    with np.errstate(all="ignore"):
        trials = np.where(se > 0, mean * (1 - mean) / se**2, count)
        wilson = proportion(mean * trials, trials)
    for end, values in bounded(t_interval(mean, se, count), mean, records).items():
        columns[end] = np.where(rates, wilson[end], values)
    return tidy({"method": results.methods, "measure": names}, columns)


def pool(results: Results, values: Values, counts: Ints, means: Floats) -> dict[str, Any]:
    """Return the mean over cells, which weigh the same however many replications they have.

    Cells share their random numbers, so the error clusters by replication.
    `counts` and `means` have the shape (cells, rows, measures). For each measure, `values` gives
    arrays whose first axis runs over a chunk's cells and rows. `count` is of replications.
    """
    cells = np.count_nonzero(counts, axis=0)
    with np.errstate(all="ignore"):
        weights = np.where(counts > 1, (counts * (counts - 1.0)) ** -0.5 / cells, 0)
        mean = np.where(counts > 0, means, 0).sum(axis=0) / cells
    parts = each_chunk(partial(_influences, values, means, weights), results.chunks())
    variance = np.zeros(mean.shape)
    for _, column in itertools.groupby(parts, lambda part: part[0]):
        variance += np.square(sum(influence for _, influence in column)).sum(axis=-1)
    se = np.where((counts == 1).any(axis=0), np.nan, np.sqrt(variance))
    return {"cells": cells, "count": counts.max(axis=0).astype(int), "mean": mean, "se": se}


def _influences(
    values: Values, means: Floats, weights: Floats, chunk: ChunkData
) -> tuple[int, Floats]:
    """Return how far each replication moves the pooled mean, as (rows, measures, replications)."""
    influences = []
    for place, (observed, given) in enumerate(values(chunk)):
        mean, weight = (each[chunk.cells, :, place, None] for each in (means, weights))
        shape = (*mean.shape[:2], -1)
        moved = np.where(given.reshape(shape), (observed.reshape(shape) - mean) * weight, 0)
        influences.append(moved.sum(axis=0))
    return chunk.address.column, np.stack(influences, axis=1)


def _quantiles(values: Floats, shares: dict[str, float]) -> dict[str, Floats | Ints]:
    """Interpolate as NumPy does. The standard error is from the order statistics on either side."""
    given = is_given(values)
    n = given.sum(axis=1)
    ordered = np.full((len(values), values.shape[1] + 1), np.nan)
    np.copyto(ordered[:, :-1], values, where=given)
    ordered.sort(axis=1)

    def at(share: Floats | float) -> Floats:
        place = np.clip(share, 0, 1) * np.maximum(n - 1, 0)
        below, above = (ordered[range(len(n)), f(place).astype(int)] for f in (np.floor, np.ceil))
        return np.where(above > below, below + (above - below) * (place % 1), below)

    columns: dict[str, Floats | Ints] = {"quantile_count": n}
    for name, share in shares.items():
        reach = NORMAL_QUANTILE * np.sqrt(share * (1 - share) / n)
        se = (at(share + reach) - at(share - reach)) / (2 * NORMAL_QUANTILE)
        columns |= {name: at(share), f"{name}_se": np.where(n > 1, se, np.nan)}
    return columns
