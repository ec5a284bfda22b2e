"""A store or a dataset, as runs (a cell and a method) by replications, read a block at a time."""

import json
import math
from collections.abc import Iterable
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from termsift.store.grid import Chunk, Grid
from termsift.store.location import Location
from termsift.store.reading import as_dataset, cell_names, open_store
from termsift.store.store import Store
from termsift_tasks.arrays import Flags, Ints
from termsift_tasks.errors import TermsiftError
from termsift_tasks.replication.variables import VARIABLES, Status

READING_SECONDS = 1e-6  # for one replication, roughly
OWN_LEVELS = ("measure", "against", "given", "rank", "step")  # of the tables' indexes

Source: TypeAlias = "Location | xr.Dataset | Results"


class Results:
    """A dimension that `.sel` took away counts as one of length 1."""

    def __init__(self, dataset: xr.Dataset, store: Store | None = None) -> None:
        """`store` may be given if the dataset is the whole of it."""
        self.dataset, self.store = dataset, store
        if "status" not in self.dataset:
            raise TermsiftError(
                "The dataset has no `status`. Pass what `termsift.run` or `termsift.open_results` "
                "returns, or a selection of it that keeps that variable."
            )
        status = self.dataset["status"]
        if not status.size:
            raise TermsiftError(f"The selection is empty: its sizes are {dict(status.sizes)}.")
        swept = [key for key in self.dataset.attrs.get("sweep", ()) if key in status.coords]
        others = (str(name) for name in status.dims if name not in ("method", "replication"))
        self.keys = list(dict.fromkeys([*swept, *others]))
        self.levels = [f"sweep.{k}" if k in OWN_LEVELS else k for k in self.keys] + ["method"]
        self.shape = tuple(map(self.size, self.keys))
        self.methods: list[str] = self.labels("method").tolist()
        self.cells, self.replications = math.prod(self.shape), self.size("replication")
        self._by_run: dict[str, NDArray[Any]] = {}
        self.variables = [
            name
            for name in VARIABLES
            if name in self.dataset and set(status.dims) <= set(self.dataset[name].dims)
        ]

    def size(self, dimension: str) -> int:
        return self.dataset.sizes.get(dimension, 1)

    def labels(self, dimension: str) -> NDArray[Any]:
        if dimension not in self.dataset.coords:
            return np.arange(self.size(dimension))
        labels = np.atleast_1d(self.dataset[dimension].values)
        return labels.astype(object) if labels.dtype.kind == "T" else labels

    def run_labels(self, runs: Ints) -> dict[str, NDArray[Any]]:
        """Each run's swept values and method. Runs are numbered with the method fastest."""
        places = np.unravel_index(runs, (*self.shape, len(self.methods)))
        each = zip(self.levels, (*self.keys, "method"), places, strict=True)
        return {level: self.labels(key)[place] for level, key, place in each}

    def labelled(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Put the swept values and the method in place of the index's first level, `run`."""
        levels = self.run_labels(rows.index.get_level_values(0).to_numpy())
        levels |= {name: rows.index.get_level_values(name) for name in rows.index.names[1:]}
        return rows.set_axis(index_of(levels))

    def by_run(self, name: str, *further: str) -> NDArray[Any]:
        """Something that was known before the study ran, with a row for each run."""
        if name not in self.dataset:
            raise TermsiftError(f"The selection has no `{name}`. Keep that variable too.")
        if name not in self._by_run:
            sizes = {key: self.size(key) for key in (*self.keys, "method", *further)}
            values = self.dataset.variables[name].set_dims(sizes).values
            self._by_run[name] = values.reshape(-1, *map(self.size, further))
        return self._by_run[name]

    def is_subsampled(self) -> bool:
        """Whether the replications are subsamples of measured data."""
        cells = self.settings if self.has_settings else []
        return any(cell.get("data", {}).get("subsample", 1) < 1 for cell in cells)

    @cached_property
    def settings(self) -> list[dict[str, Any]]:
        """Each cell's tables, with all defaults filled in."""
        if not self.has_settings:
            raise TermsiftError(
                "The dataset has lost its cells' settings. Pass what `termsift.open_results` "
                "returns, or a selection that keeps its attributes and coordinates."
            )
        return [json.loads(self.dataset.attrs["settings"][name]) for name in self._cell_names]

    @cached_property
    def has_settings(self) -> bool:
        return set(self._cell_names) <= set(self.dataset.attrs.get("settings", ()))

    @cached_property
    def _cell_names(self) -> list[str]:
        return cell_names({key: self.labels(key) for key in self.keys})

    @cached_property
    def grid(self) -> Grid:
        """Blocks follow the store's chunks, so that none is decoded twice."""
        if self.store:
            return self.store.grid
        stored = self.dataset["status"].encoding.get("preferred_chunks", {})
        if "replication" in stored:
            group = (min(stored.get(key, 1), self.size(key)) for key in self.keys)
            return Grid(self.shape, tuple(group), stored["replication"])
        row_bytes = self.dataset.nbytes // (self.cells * self.replications)
        return Grid.fitting(self.shape, READING_SECONDS, max(row_bytes, 1))

    def blocks(self, by_cell: bool = False) -> Iterable["Block"]:
        """Those with the same replications come together, or else those with the same cells."""
        chunks = self.grid.chunks(self.replications)
        return (Block(self, chunk) for chunk in (sorted(chunks) if by_cell else chunks))


class Block:
    """Some cells and replications. Variables have the shape (runs, replications, ...)."""

    def __init__(self, results: Results, chunk: Chunk) -> None:
        grid, methods = results.grid, len(results.methods)
        self.results, self.chunk = results, chunk
        self.cells = grid.cells(chunk.group).ravel()
        self.runs: Ints = (self.cells[:, None] * methods + np.arange(methods)).ravel()
        span = grid.replications(chunk, results.replications)
        self.replications = slice(span.start, span.stop)
        self._region = dict(zip(results.keys, grid.group_slices(chunk.group), strict=True))
        self._region["replication"] = self.replications
        self._read: dict[str, NDArray[Any]] = {}

    def __getitem__(self, name: str) -> NDArray[Any]:
        """As stored: missing integers are -1. So is whatever a kill left in an unfinished row."""
        if name not in self._read:
            self._read[name] = self._stored(name) if name == "status" else self._finished(name)
        return self._read[name]

    @cached_property
    def counted(self) -> Flags:
        """The replications that rates rest on."""
        return self.ok | (self["status"] == Status.FAILED.value)

    @cached_property
    def ok(self) -> Flags:
        return self["status"] == Status.OK.value

    def _finished(self, name: str) -> NDArray[Any]:
        values = np.ascontiguousarray(self._stored(name))
        if not self.counted.all():
            values = values.copy()
            values[~self.counted] = VARIABLES[name].fill
        return values

    def _stored(self, name: str) -> NDArray[Any]:
        """A whole store is read without xarray, which takes several times as long."""
        if store := self.results.store:
            values = store.read(self.chunk, name)
            return values.reshape(len(self.runs), *values.shape[2:])
        variable = VARIABLES[name]
        further = [variable.by] if variable.by else []
        part = self.results.dataset.variables[name].isel(self._region, missing_dims="ignore")
        order = [*self.results.keys, "method", "replication", *further]
        values = part.values.transpose([part.dims.index(d) for d in order if d in part.dims])
        if variable.fill == -1 and values.dtype.kind == "f":
            values = np.fmax(values, -1).astype(variable.dtype)
        return values.reshape(len(self.runs), -1, *map(self.results.size, further))


def as_results(source: Source) -> Results:
    if isinstance(source, Results):
        return source
    if isinstance(source, xr.DataArray):
        raise TermsiftError(f"Pass the dataset, and not its variable {source.name!r}.")
    if isinstance(source, xr.Dataset):
        return Results(source)
    store = open_store(source)
    return Results(as_dataset(store), store)


def is_given(values: NDArray[Any]) -> Flags:
    return values >= 0 if values.dtype.kind == "i" else ~np.isnan(values)


def index_of(levels: dict[str, Any]) -> pd.Index:
    """Labels keep the study's order, and pandas finds them without sorting."""
    if len(levels) == 1:
        ((name, labels),) = levels.items()
        return pd.Index(labels, name=name)
    codes, labels = zip(*(pd.factorize(level) for level in levels.values()), strict=True)
    return pd.MultiIndex(labels, codes, names=list(levels))
