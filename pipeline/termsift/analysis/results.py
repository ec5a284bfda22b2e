"""A store or a dataset, as runs (a cell and a method) by replications, read a chunk at a time."""

import json
import math
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from termsift.analysis.moments import is_given
from termsift.store.files import Location
from termsift.store.grid import Chunk, Grid
from termsift.store.reading import SELECTOR, as_dataset, cell_names, open_store, table_attribute
from termsift.store.store import Store
from termsift.study.sweep import key_and_value, place_of
from termsift_tasks.arrays import Flags, Ints
from termsift_tasks.errors import TermsiftError, unknown
from termsift_tasks.replication.variables import VARIABLES, Status, Variable

READING_SECONDS = 1e-6  # for one replication, roughly
OWN_LEVELS = ("measure", "against", "given", "rank", "step")  # of the tables' indexes
LEADING = ("recovered", "missed", "spurious", "model_size", "reached_cap")
SHARE = Variable("int8", "1 if it holds", kind="rate", least=0, most=1, pooled=True)
REACHED_TRUTH = SHARE._replace(better="higher", pooled=False, group="Paths", shown=())

type ResultsLike = "Location | xr.Dataset | Results"


class Results:
    """The results that are analysed. A run is one method in one cell.

    A dimension that `.sel` took away counts as one of length 1.
    """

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
        swept = [key for key in table_attribute(dataset, "sweep") if key in status.coords]
        others = (str(name) for name in status.dims if name not in (SELECTOR, "replication"))
        self.keys = list(dict.fromkeys([*swept, *others]))
        self.levels = [f"sweep.{k}" if k in OWN_LEVELS else k for k in self.keys] + ["method"]
        self.shape = tuple(map(self.size, self.keys))
        self.methods: list[str] = self.labels(SELECTOR).tolist()
        self.cells, self.replications = math.prod(self.shape), self.size("replication")
        self._by_run: dict[str, NDArray[Any]] = {}
        self.runs = np.arange(self.cells * len(self.methods))  # but for the cells that are left out
        if "left_out" in dataset:
            self.runs = self.runs[self.by_run("left_out") == 0]
        if not len(self.runs):
            raise TermsiftError("The study leaves out all of these cells. Select others.")
        names = dict.fromkeys([*VARIABLES, *map(str, dataset)])  # the usual ones first
        records = {name: _record(dataset[name], status) for name in names if name in dataset}
        self.variables = {name: record for name, record in records.items() if record}

    @cached_property
    def measures(self) -> dict[str, Variable]:
        """Whatever a replication gives one number for. A category gives a rate for each value."""
        given: dict[str, Variable] = {}
        for name, record in self.variables.items():
            if record.kind == "category":
                share = SHARE._replace(group=f"{name}: share of the runs", shown=record.shown)
                given |= {f"{name}={category}": share for category in record.categories}
            elif record.is_measure:
                given[name] = record
        if {"steps_to_truth", "tss"} <= set(self.variables):
            given["reached_truth"] = REACHED_TRUTH
        order = (*LEADING, "reached_truth", "steps_to_truth", *given)
        return {name: given[name] for name in order if name in given}

    def size(self, dimension: str) -> int:
        return self.dataset.sizes.get(dimension, 1)

    def labels(self, dimension: str) -> NDArray[Any]:
        if dimension not in self.dataset.coords:
            return np.arange(self.size(dimension))
        labels = np.atleast_1d(self.dataset[dimension].values)
        return labels.astype(object) if labels.dtype.kind == "T" else labels

    @cached_property
    def terms(self) -> NDArray[Any]:
        return self.labels("term")

    def run_labels(self, runs: Ints) -> dict[str, NDArray[Any]]:
        """Return each run's swept values and method. Runs are numbered with the method fastest."""
        places = np.unravel_index(runs, (*self.shape, len(self.methods)))
        each = zip(self.levels, (*self.keys, SELECTOR), places, strict=True)
        return {level: self.labels(key)[place] for level, key, place in each}

    def labelled(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Put the swept values and the method in place of the index's first level, `run`."""
        levels = self.run_labels(rows.index.get_level_values(0).to_numpy())
        levels |= {name: rows.index.get_level_values(name) for name in rows.index.names[1:]}
        return rows.set_axis(index_of(levels))

    def read(self, name: str, region: dict[str, slice], *further: str) -> NDArray[Any]:
        """Read part of a variable, with a row for each run. It is repeated along what it lacks."""
        sizes = {
            dimension: len(range(self.size(dimension))[region.get(dimension, slice(None))])
            for dimension in (*self.keys, SELECTOR, *further)
        }
        part = self.dataset.variables[name].isel(region, missing_dims="ignore")
        return part.set_dims(sizes).values.reshape(-1, *(sizes[each] for each in further))

    def by_run(self, name: str) -> NDArray[Any]:
        """Read something that was known of each run before the study ran."""
        if name not in self.dataset:
            raise TermsiftError(f"The selection has no `{name}`. Keep that variable too.")
        if name not in self._by_run:
            self._by_run[name] = self.read(name, {})
        return self._by_run[name]

    def is_subsampled(self) -> bool:
        """Return whether the replications are subsamples of measured data."""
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
        return [json.loads(self._settings[name]) for name in self._cell_names]

    @cached_property
    def has_settings(self) -> bool:
        return set(self._cell_names) <= set(self._settings)

    @cached_property
    def _settings(self) -> dict[str, str]:
        return table_attribute(self.dataset, "settings")

    @cached_property
    def _cell_names(self) -> list[str]:
        return cell_names({key: self.labels(key) for key in self.keys})

    @cached_property
    def grid(self) -> Grid:
        """The store's own where possible, so that no chunk is decoded twice."""
        if self.store:
            return self.store.grid
        stored = self.dataset["status"].encoding.get("preferred_chunks", {})
        if "replication" in stored:
            group = (min(stored.get(key, 1), self.size(key)) for key in self.keys)
            return Grid(self.shape, tuple(group), stored["replication"])
        row_bytes = self.dataset.nbytes // (self.cells * self.replications)
        return Grid.fitting(self.shape, READING_SECONDS, max(row_bytes, 1))

    def chunks(self, by_cell: bool = False) -> Iterable[ChunkData]:
        """Go through the chunks, with the same replications together, or else the same cells."""
        addresses = self.grid.chunks(self.replications)
        return (ChunkData(self, each) for each in (sorted(addresses) if by_cell else addresses))


class ChunkData:
    """Some cells and replications. Variables have the shape (runs, replications, ...)."""

    def __init__(self, results: Results, address: Chunk) -> None:
        grid, methods = results.grid, len(results.methods)
        self.results, self.address = results, address
        self.cells = grid.cells(address.group).ravel()
        self.runs: Ints = (self.cells[:, None] * methods + np.arange(methods)).ravel()
        span = grid.replications(address, results.replications)
        self.replications = slice(span.start, span.stop)
        self.region = dict(zip(results.keys, grid.group_slices(address.group), strict=True))
        self.region["replication"] = self.replications
        self._read: dict[str, NDArray[Any]] = {}

    def __getitem__(self, name: str) -> NDArray[Any]:
        """Read a variable as stored, with -1 for a missing integer.

        Whatever a kill left in an unfinished row counts as missing.
        """
        if name not in self._read:
            self._read[name] = self._stored(name) if name == "status" else self._finished(name)
        return self._read[name]

    def measure(self, name: str) -> tuple[NDArray[Any], Flags]:
        """Return the values, and where there is one."""
        if name in self.results.variables:
            return self[name], is_given(self[name])
        if name != "reached_truth":
            name, _, category = name.partition("=")
            code = self.results.variables[name].categories.index(category)
            return (self[name] == code).view(np.int8), is_given(self[name])
        has_path = is_given(self["tss"])
        if "missed" in self.results.variables:  # some cells may have no known truth
            has_path &= is_given(self["missed"])
        return is_given(self["steps_to_truth"]).view(np.int8), has_path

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
            values[~self.counted] = self.results.variables[name].fill
        return values

    def _stored(self, name: str) -> NDArray[Any]:
        """Read a whole store without xarray, which takes several times as long."""
        if store := self.results.store:
            values = store.read(self.address, name)
            return values.reshape(len(self.runs), *values.shape[2:])
        record = self.results.variables[name]
        values = self.results.read(name, self.region, "replication", *filter(None, [record.by]))
        if record.fill == -1 and values.dtype.kind == "f":
            values = np.fmax(values, -1)
        return values.astype(record.array_type, copy=False)


def as_results(source: ResultsLike) -> Results:
    if isinstance(source, Results):
        return source
    if isinstance(source, xr.DataArray):
        raise TermsiftError(f"Pass the dataset, and not its variable {source.name!r}.")
    if isinstance(source, xr.Dataset):
        return Results(source)
    store = open_store(source)
    return Results(as_dataset(store), store)


def selection(store: Location, conditions: Sequence[str] | None) -> Results:
    """Open a store, and keep the cells and methods that meet the conditions.

    Each condition is KEY=VALUE. Several for one key keep all of those values.
    """
    results = as_results(store)
    dimensions = {key: key for key in results.keys} | {"method": SELECTOR}
    places: dict[str, set[int]] = {}
    for key, value in map(key_and_value, conditions or ()):
        if key not in dimensions:
            raise unknown("key", key, dimensions)
        place = place_of(key, value, results.labels(dimensions[key]).tolist())
        places.setdefault(dimensions[key], set()).add(place)
    kept = {dimension: sorted(chosen) for dimension, chosen in places.items()}
    return Results(results.dataset.isel(kept)) if kept else results


def index_of(levels: dict[str, Any]) -> pd.Index:
    """Make an index whose labels keep the study's order, and which pandas need not sort."""
    if len(levels) == 1:
        ((name, labels),) = levels.items()
        return pd.Index(labels, name=name)
    codes, labels = zip(*(pd.factorize(level) for level in levels.values()), strict=True)
    return pd.MultiIndex(labels, codes, names=list(levels))


def in_numeric_order(rows: pd.DataFrame) -> pd.DataFrame:
    """Sort the rows by their swept numbers, which a study that has grown may list in any order."""
    names = list(rows.index.names)
    swept = (
        [rows.index.get_level_values(i) for i in range(names.index("method"))]
        if "method" in names
        else []
    )
    keys = [level if level.dtype.kind in "iuf" else pd.factorize(level)[0] for level in swept]
    return rows.iloc[np.lexsort(keys[::-1])] if keys else rows


def _record(array: xr.DataArray, status: xr.DataArray) -> Variable | None:
    """Describe a result variable, or return None if the replications did not give the array."""
    name, further = str(array.name), set(map(str, array.dims)) - set(status.dims)
    record = Variable.from_attributes(name, array.attrs) or _inferred(array, further)
    if record is None or further - {record.by}:
        return None
    if record.is_measure and "dtype" not in array.encoding:
        return record._replace(dtype="float64")  # computed since it was stored, so -1 is a value
    return record


def _inferred(array: xr.DataArray, further: set[str]) -> Variable | None:
    """Describe a variable that a user has added, or whose attributes were lost."""
    name, is_numeric = str(array.name), array.dtype.kind in "biuf"
    known = VARIABLES.get(name)
    if known and is_numeric == (known.dtype != "T") and known.by in (None, *array.coords):
        return known
    if not is_numeric or "replication" not in array.dims or further - {"term", "generation"}:
        return None
    described: dict[str, Any] = {
        key: str(array.attrs[key]) for key in ("label", "better") if key in array.attrs
    }
    if described.get("better", "lower") not in ("lower", "higher"):
        raise unknown(f"`better` of {name}", described["better"], ("lower", "higher"))
    record = SHARE if array.dtype == bool else Variable("float64", name)
    return record._replace(dtype="float64", by=min(further, default=None), **described)
