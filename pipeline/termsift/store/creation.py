"""Lay out an empty store for a study."""

import dataclasses
import json
import uuid
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any

import numpy as np
import zarr
from numpy.typing import NDArray
from zarr.codecs import BloscCodec, Crc32cCodec
from zarr.storage import MemoryStore

from termsift.store.environment import REVISION, environment, packages_of
from termsift.store.grid import CHUNK_BYTES, Grid
from termsift.store.integrity import RECORDS
from termsift.store.metadata import (
    FORMAT,
    FORMAT_KEY,
    MEASURED,
    OPTIMUM_FROM,
    RESOLVED,
    REVISIONS,
    SELECTOR,
    SETTINGS,
    UPKEEP,
)
from termsift.store.zarr_access import COMPRESSION
from termsift.study.data import digest
from termsift.study.needs import with_heading
from termsift.study.resolved import measured_data, plain_settings
from termsift.study.study import Study
from termsift_tasks.arrays import Ints

# These are coordinates, because text among the data would break `dataset.mean()` in xarray.
METHOD_LABELS = ("algorithm", "criterion", "constant")
METHODS_PER_CHUNK = 4


def new_grid(study: Study) -> Grid:
    """Size the chunks of a new store.

    Each method has files of its own, so a chunk grows with their number, up to a point.
    """
    share = min(len(study.methods), METHODS_PER_CHUNK)
    grid = Grid.fitting(study.sweep.shape, study.seconds, max(study.row_bytes() // share, 1))
    return dataclasses.replace(grid, left_out=study.left_out)


def new_metadata(
    study: Study, grid: Grid, separator: str = "/", inherited: Mapping[str, Any] = {}
) -> dict[str, bytes]:
    """Return every file of a store that has no results yet.

    `inherited` attributes override its own.
    """
    written: dict[str, Any] = {}
    root = zarr.create_group(MemoryStore(written), attributes=_attributes(study) | dict(inherited))
    for name in (RECORDS, UPKEEP, MEASURED, RESOLVED):
        root.create_group(name)
    # The small arrays of two layouts must not share a name either.
    names = {"name": "default" if separator == "/" else "v2", "separator": separator}

    def write(
        name: str, values: NDArray[Any], dimensions: tuple[str, ...], chunks: Any = None
    ) -> None:
        layout = {
            "shape": values.shape,
            "chunks": chunks or values.shape,
            "chunk_key_encoding": names,
        }
        _create(root, name, values.dtype, dimension_names=dimensions, **layout)[...] = values

    sources = filter(None, (measured_data(experiment.source) for experiment in study.experiments))
    measured = {digest(source.values): source.values for source in sources}
    for name, values in measured.items():
        write(f"{MEASURED}/{name}", values, (f"signal_{name}", f"sample_{name}"))
    for name, values in _resolved(study).items():
        write(name, values, ("cell", SELECTOR)[: values.ndim])
    for name, labels in _coordinates(study).items():
        write(name, labels, (name,))
    for name, (values, dimensions) in _cell_variables(study).items():
        shaped = values.reshape(study.sweep.shape + values.shape[1:])
        by_group = grid.group_shape + values.shape[1:] if values.nbytes > CHUNK_BYTES / 16 else None
        write(name, shaped, study.sweep.keys + dimensions, by_group)
    for name, variable in study.variables.items():
        further = {variable.by: study.lengths[variable.by]} if variable.by else {}
        missing = {"_FillValue": -1} if variable.fill == -1 else {}  # so that xarray shows NaN
        _create(
            root,
            name,
            np.dtype(variable.dtype),
            shape=(
                *grid.sweep_shape,
                len(study.methods),
                study.heading.replications,
                *further.values(),
            ),
            chunks=(*grid.group_shape, 1, grid.column_length, *further.values()),
            chunk_key_encoding={"name": "default", "separator": separator},
            dimension_names=(*study.sweep.keys, SELECTOR, "replication", *further),
            fill_value=variable.fill,
            attributes=variable.attributes(name) | missing,
        )
    return {key: buffer.to_bytes() for key, buffer in written.items()}


def optimum_from(study: Study) -> Ints:
    places = {name: place for place, name in enumerate(study.methods)}
    return np.array(
        [
            [places.get(exact or "", -1) for exact in e.optimum_from.values()]
            for e in study.experiments
        ]
    )


def revisions(study: Study) -> Ints:
    return np.array([[m.revision for m in e.methods.values()] for e in study.experiments])


def precision_table(study: Study) -> dict[str, Any]:
    """Return [precision] without the keys that are not given, which older stores lack."""
    table = plain_settings(study.precision) or {}
    return {key: value for key, value in table.items() if value}


def _attributes(study: Study) -> dict[str, Any]:
    heading = dataclasses.asdict(study.heading)
    del heading["replications"]  # the arrays' shape has it
    needs = study.needs
    as_run = {key: getattr(study.heading, key) for key in ("name", "seed", "replications")}
    functions = (
        function for experiment in study.experiments for function in experiment.user_functions()
    )
    return {
        FORMAT_KEY: FORMAT,
        "revision": REVISION,
        "id": uuid.uuid4().hex,
        "layout": uuid.uuid4().hex,
        **heading,
        "sweep": list(study.sweep.keys),
        "coordinates": " ".join(f"method_{key}" for key in METHOD_LABELS),
        "variables": list(study.variables),
        "precision": precision_table(study),
        "written": study.written,
        "left_out": sorted(study.left_out),
        "study_file": needs.text and with_heading(needs.text, as_run),
        "files": needs.files,
        "packages": needs.packages | packages_of(functions),
        "environment": environment(),
        "created": datetime.now(UTC).isoformat(timespec="seconds"),
    }


def _resolved(study: Study) -> dict[str, NDArray[Any]]:
    return {
        SETTINGS: np.array([json.dumps(tables) for tables in study.settings], "T"),
        REVISIONS: revisions(study),
        OPTIMUM_FROM: optimum_from(study),
    }


def _coordinates(study: Study) -> dict[str, NDArray[Any]]:
    coordinates = {
        **study.sweep.labels,
        SELECTOR: np.array(study.methods, "T"),
        "term": np.array(list(study.terms), "T"),
    }
    if study.lengths["generation"]:
        coordinates["generation"] = np.arange(1, study.lengths["generation"] + 1)
    return coordinates


def _cell_variables(study: Study) -> dict[str, tuple[NDArray[Any], tuple[str, ...]]]:
    """Return what is known before the run, with the cells along the first axis."""
    experiments = study.experiments
    sizes = [[rules.max_size for rules in e.rules.values()] for e in experiments]
    variables = {
        "fitted_rows": (np.array([e.catalogue.rows for e in experiments]), ()),
        "method_max_terms": (np.array(sizes), (SELECTOR,)),
    }
    for key in METHOD_LABELS:
        values = [[getattr(method, key) for method in e.methods.values()] for e in experiments]
        variables[f"method_{key}"] = (np.array(values, "T"), (SELECTOR,))
    is_left_out = [cell in study.left_out for cell in range(len(experiments))]
    if study.left_out:
        variables["left_out"] = (np.array(is_left_out, np.int8), ())
    truths = [
        None if is_out else experiment.true_coefficients
        for experiment, is_out in zip(experiments, is_left_out, strict=True)
    ]
    if any(truth is not None for truth in truths):
        true = np.zeros((len(truths), len(study.terms)))
        for row, truth in zip(true, truths, strict=True):
            row[:] = np.nan if truth is None else 0
            for name in (truth or {}).keys() & study.terms.keys():
                row[study.terms[name]] = (truth or {})[name]
        variables["true_coefficient"] = (true, ("term",))
    return variables


def _create(group: zarr.Group, name: str, dtype: np.dtype[Any], **layout: Any) -> Any:
    return group.create_array(
        name,
        dtype=str if dtype.kind == "T" else dtype,
        compressors=(BloscCodec(**COMPRESSION, shuffle="shuffle"), Crc32cCodec()),
        config={"write_empty_chunks": True},
        **layout,
    )
