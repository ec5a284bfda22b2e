"""Lay out an empty store for a study."""

import dataclasses
import json
from datetime import UTC, datetime
from typing import Any

import numpy as np
import zarr
from numpy.typing import NDArray
from zarr.abc.store import Store as Backend
from zarr.codecs import BloscCodec, Crc32cCodec

from termsift.store.environment import environment
from termsift.store.grid import Grid
from termsift.store.store import FORMAT, FORMAT_KEY, MEASURED, RECORDS, Store
from termsift.study.cells import resolved_tables
from termsift.study.data import digest
from termsift.study.study import Study
from termsift_tasks.replication.variables import Status, Variable
from termsift_tasks.sources.measured import Measured


def create_store(backend: Backend, label: str, study: Study) -> Store:
    root = zarr.create_group(backend, attributes={FORMAT_KEY: FORMAT})
    root.create_group(RECORDS)
    measured = root.create_group(MEASURED)
    sources = (experiment.source for experiment in study.experiments)
    for name, values in {
        digest(s.values): s.values for s in sources if isinstance(s, Measured)
    }.items():
        _write_whole(measured, name, values, (f"signal_{name}", f"sample_{name}"))
    for name, labels in _coordinates(study).items():
        _write_whole(root, name, labels, (name,))
    for name, (values, dimensions) in _cell_variables(study).items():
        shaped = values.reshape(study.sweep.shape + values.shape[1:])
        _write_whole(root, name, shaped, study.sweep.keys + dimensions)
    grid = Grid.fitting(study.sweep.shape, study.seconds, study.row_bytes())
    for name, variable in study.variables.items():
        _create_variable(root, name, variable, study, grid)
    root.update_attributes(study_attributes(study))
    return Store(backend, label)


def study_attributes(study: Study) -> dict[str, Any]:
    heading = dataclasses.asdict(study.heading)
    del heading["replications"]  # the arrays' shape has it
    return {
        **heading,
        "sweep": list(study.sweep.keys),
        "variables": list(study.variables),
        "precision": dataclasses.asdict(study.precision) if study.precision else {},
        "environment": environment(),
        "created": datetime.now(UTC).isoformat(timespec="seconds"),
    }


def _coordinates(study: Study) -> dict[str, NDArray[Any]]:
    coordinates = {
        **study.sweep.labels,
        "method": np.array(study.methods, "T"),
        "term": np.array(list(study.terms), "T"),
    }
    if study.lengths["generation"]:
        coordinates["generation"] = np.arange(1, study.lengths["generation"] + 1)
    return coordinates


def _cell_variables(study: Study) -> dict[str, tuple[NDArray[Any], tuple[str, ...]]]:
    """What is known before the run, with the cells along the first axis."""
    experiments = study.experiments
    sizes = [[rules.max_size for rules in e.rules.values()] for e in experiments]
    variables = {
        "settings": (np.array([json.dumps(resolved_tables(e)) for e in experiments], "T"), ()),
        "fitted_rows": (np.array([e.catalogue.rows for e in experiments]), ()),
        "method_max_terms": (np.array(sizes), ("method",)),
    }
    for key in ("algorithm", "criterion", "constant"):
        values = [[getattr(method, key) for method in e.methods.values()] for e in experiments]
        variables[f"method_{key}"] = (np.array(values, "T"), ("method",))
    truths = [experiment.true_coefficients for experiment in experiments]
    if any(truth is not None for truth in truths):
        true = [[np.nan if t is None else t.get(n, 0.0) for n in study.terms] for t in truths]
        variables["true_coefficient"] = (np.array(true), ("term",))
    return variables


def _create_variable(
    root: zarr.Group, name: str, variable: Variable, study: Study, grid: Grid
) -> None:
    further = {variable.by: study.lengths[variable.by]} if variable.by else {}
    attributes: dict[str, Any] = {"long_name": variable.meaning}
    if name == "status":
        attributes["flag_values"] = [status.value for status in Status]
        attributes["flag_meanings"] = " ".join(status.name.lower() for status in Status)
    elif variable.fill == -1:
        attributes["_FillValue"] = -1  # so that xarray shows NaN
    methods, replications = len(study.methods), study.heading.replications
    _create(
        root,
        name,
        np.dtype(variable.dtype),
        shape=(*grid.sweep_shape, methods, replications, *further.values()),
        chunks=(*grid.group_shape, methods, grid.column_length, *further.values()),
        dimension_names=(*study.sweep.keys, "method", "replication", *further),
        fill_value=variable.fill,
        attributes=attributes,
    )


def _write_whole(
    group: zarr.Group, name: str, values: NDArray[Any], dimensions: tuple[str, ...]
) -> None:
    shape = values.shape
    _create(group, name, values.dtype, shape=shape, chunks=shape, dimension_names=dimensions)[
        ...
    ] = values


def _create(group: zarr.Group, name: str, dtype: np.dtype[Any], **layout: Any) -> Any:
    return group.create_array(
        name,
        dtype=str if dtype.kind == "T" else dtype,
        compressors=(BloscCodec(cname="lz4", clevel=1, shuffle="shuffle"), Crc32cCodec()),
        config={"write_empty_chunks": True},
        **layout,
    )
