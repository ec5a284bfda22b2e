"""One pass over the results, on several threads and in bounded memory."""

import itertools
import os
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, Protocol, Self

import numpy as np
import pandas as pd

from termsift.analysis.results import ChunkData, Results, index_of
from termsift_tasks.arrays import Flags, Ints

THREADS = min(os.cpu_count() or 1, 4)  # each holds a chunk, and more would only wait for memory

Frames = dict[str, pd.DataFrame]


class Tally(Protocol):
    """A tally is made from one chunk. The same cells' later chunks are added to it in order."""

    def add(self, other: Self) -> None: ...

    def tables(self, results: Results, runs: Ints) -> Frames: ...


def gather(results: Results, kinds: Sequence[Callable[[ChunkData], Tally]]) -> Frames:
    """Return the tables of all tallies, indexed first by `run`."""
    chunks = results.chunks(by_cell=True)
    tallied = each_chunk(lambda chunk: (chunk.runs, [kind(chunk) for kind in kinds]), chunks)
    parts = defaultdict(list)
    for _, group in itertools.groupby(tallied, lambda pair: pair[0][0]):
        runs, totals = next(group)
        with np.errstate(all="ignore"):
            for _, tallies in group:  # noqa: B031
                for total, tally in zip(totals, tallies, strict=True):
                    total.add(tally)
            for total in totals:
                for name, table in total.tables(results, runs).items():
                    parts[name].append(table)
    return {name: _by_run(tables, results.runs) for name, tables in parts.items()}


def each_chunk[Value](
    function: Callable[[ChunkData], Value], chunks: Iterable[ChunkData]
) -> Iterator[Value]:
    """Apply a function on several threads, and yield in order so that sums stay the same."""

    def quietly(chunk: ChunkData) -> Value:
        with np.errstate(all="ignore"):  # the mean of nothing is NaN
            return function(chunk)

    with ThreadPoolExecutor(THREADS) as pool:
        started: deque[Future[Value]] = deque()
        for chunk in chunks:
            started.append(pool.submit(quietly, chunk))
            if len(started) > THREADS:
                yield started.popleft().result()
        yield from (future.result() for future in started)


def tidy(axes: dict[str, Any], columns: dict[str, Any], keep: Flags | None = None) -> pd.DataFrame:
    """Make a row for each place in arrays with these axes: by default, where `count` > 0."""
    shape = tuple(map(len, axes.values()))
    places = np.nonzero(np.broadcast_to(columns["count"] > 0 if keep is None else keep, shape))
    levels = {
        name: pd.Index(labels)[place]
        for (name, labels), place in zip(axes.items(), places, strict=True)
    }
    rows = {name: np.broadcast_to(values, shape)[places] for name, values in columns.items()}
    return pd.DataFrame(rows, index_of(levels))


def _by_run(parts: list[pd.DataFrame], runs: Ints) -> pd.DataFrame:
    table = pd.concat([part for part in parts if len(part)] or parts[:1])
    table = table[table.index.isin(runs, level=0)]
    return table.iloc[np.argsort(table.index.get_level_values(0), kind="stable")]
