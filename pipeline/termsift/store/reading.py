"""Open a store as an xarray dataset. Nothing that it names is imported or run."""

import json
from collections.abc import Mapping
from typing import Any, cast

import numpy as np
import pandas as pd
import xarray as xr
from xarray.backends import BackendArray
from xarray.core import indexing

from termsift.store.files import Location
from termsift.store.metadata import SELECTOR as SELECTOR  # for those who use the datasets
from termsift.store.metadata import SETTINGS
from termsift.store.store import Store, open_store
from termsift.study.sweep import combinations, describe_cell


def open_results(path: Location) -> xr.Dataset:
    """Open a store as an xarray dataset, whether its run has finished or not.

    Values are read, and checked, when they are used.

    Args:
        path: the store, as a path or a URL.

    Examples:
        >>> study = {"preset": "samad", "methods": {"ols": {}}}
        >>> _ = termsift.run(study, "samad.zarr", replications=10)
        >>> dict(termsift.open_results("samad.zarr").model_size.sizes)
        {'selector': 1, 'replication': 10}
    """
    return as_dataset(open_store(path))


def as_dataset(store: Store) -> xr.Dataset:
    """Show a store as a lazy dataset.

    Text is of dtype `object` and attributes are flat, as xarray's methods and netCDF need.
    """
    # Naming the backend by its class spares xarray a search through every installed plug-in.
    dataset = xr.open_dataset(
        cast(Any, store.backend),
        engine=xr.backends.ZarrBackendEntrypoint,
        consolidated=False,
        zarr_format=3,
        cache=False,
    )
    renamed = store.format.renamed_dimensions
    dataset = dataset.rename({old: new for old, new in renamed.items() if old in dataset.dims})
    for name, variable in store.variables.items():
        array = dataset.variables[name]
        array.attrs = variable.attributes(name) | array.attrs
        chunks = dict(zip(array.dims, store.chunk_shapes[name], strict=True))
        array.encoding["preferred_chunks"] = chunks
    texts = {
        name: xr.Variable(array.dims, indexing.LazilyIndexedArray(_Objects(array)), array.attrs)
        for name, array in dataset.variables.items()
        if array.dtype.kind == "T"
    }
    dataset = dataset.assign(texts).assign_coords(replication=pd.RangeIndex(store.replications))
    for text in (array for array in dataset.variables.values() if array.dtype == object):
        text.encoding.pop("dtype", None)
    keys = [renamed.get(key, key) for key in store.attributes["sweep"]]
    cells = cell_names({key: dataset[key].values for key in keys})
    settings = dict(zip(cells, store.array(SETTINGS).tolist(), strict=True))
    attributes = dataset.attrs | {"sweep": keys, "settings": settings}
    del attributes["variables"]  # which SciPy's netCDF files use for themselves
    dataset.attrs = {
        name: json.dumps(value) if isinstance(value, dict | list) else value
        for name, value in attributes.items()
    }
    return dataset[list({**store.variables, **dataset.data_vars})]


def cell_names(labels: Mapping[str, Any]) -> list[str]:
    """Name each combination of these arrays' values, as in `sd = 0.1, lags = 2`."""
    cells = combinations({key: values.tolist() for key, values in labels.items()})
    return list(map(describe_cell, cells))


def table_attribute(dataset: xr.Dataset, name: str) -> Any:
    """Decode an attribute such as `sweep` or `settings`. It is empty if the dataset has lost it."""
    value = dataset.attrs.get(name, {})
    return json.loads(value) if isinstance(value, str) else value


class _Objects(BackendArray):
    """Text that is converted when it is read."""

    def __init__(self, text: xr.Variable) -> None:
        self.text, self.shape, self.dtype = text, text.shape, np.dtype(object)

    def __getitem__(self, key: indexing.ExplicitIndexer) -> Any:
        return indexing.explicit_indexing_adapter(
            key,
            self.shape,
            indexing.IndexingSupport.BASIC,
            lambda part: self.text[part].values.astype(object),
        )
