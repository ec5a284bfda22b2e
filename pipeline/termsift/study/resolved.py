"""Write experiments back as plain tables with every default filled in, as a store keeps them."""

import dataclasses
import json
from collections.abc import Iterable
from typing import Any

import numpy as np

from termsift.study.data import digest
from termsift.study.document import Table
from termsift.study.resimulated import Resimulated, ResimulatedOde
from termsift_tasks.candidates.family import Family
from termsift_tasks.replication.experiment import Experiment
from termsift_tasks.search.method import Method
from termsift_tasks.sources.measured import Measured
from termsift_tasks.sources.planted import PlantedDesign
from termsift_tasks.sources.source import Source


def resolved_tables(experiments: Iterable[Experiment]) -> list[Table]:
    """Return tables from which `CellBuilder` builds the same cells, whatever its defaults.

    Cells that share their candidates or a method share its table.
    """
    known: dict[int, Table] = {}

    def shared(part: Family | Method) -> Table:
        if id(part) not in known:
            known[id(part)] = plain_settings(part)
        return known[id(part)]

    return [
        {
            "candidates": shared(experiment.family),
            "methods": {name: shared(method) for name, method in experiment.methods.items()},
            **_other_tables(experiment),
        }
        for experiment in experiments
    ]


def _other_tables(experiment: Experiment) -> Table:
    source, tables = experiment.source, Table()
    if measured := measured_data(source):
        data = {"signals": measured.signals, "values": digest(measured.values)}
        tables["data"] = {**data, "subsample": measured.subsample}
        tables["data"]["outputs"] = measured.outputs if measured.outputs > 1 else None
        if isinstance(source, Resimulated | ResimulatedOde):
            tables["data"]["model"] = json.dumps(source.model)
    if isinstance(source, PlantedDesign):
        keys = (field.name for field in dataclasses.fields(source) if field.name != "table")
        tables["system"] = {key: getattr(source, key) for key in keys}
    elif not measured:
        tables["system"] = source
    tables["measures"] = {name: {} for name in experiment.judge.requested} | experiment.judge.custom
    tables["measures"] = tables["measures"] or None
    return plain_settings({**tables, "validation": experiment.validation})


def measured_data(source: Source) -> Measured | None:
    """Return the data that a store keeps a copy of, if the source has any."""
    if isinstance(source, PlantedDesign):
        return source.table
    return source if isinstance(source, Measured) else None


def plain_settings(value: Any) -> Any:
    if value is None or type(value) in (str, int, float, bool):
        return value
    if dataclasses.is_dataclass(value):
        table = {f.name: getattr(value, f.name) for f in dataclasses.fields(value) if f.init}
        if "function" in table:
            table |= {
                key: _plain_option(table[key]) for key in ("options", "grid") if table.get(key)
            }
            guard = table["function"].guard
            table |= {"time_limit": guard.time_limit, "isolated": None if guard.isolated else False}
        tags = () if "function" in table else ("algorithm", "family", "distribution")
        return plain_settings({tag: getattr(value, tag, None) for tag in tags} | table)
    if isinstance(value, dict | frozendict):
        return {str(key): plain_settings(item) for key, item in value.items() if item is not None}
    if isinstance(value, list | tuple):
        return [plain_settings(item) for item in value]
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, str | int | float):
        return value
    return f"{value.name}#{value.fingerprint}"  # a user's function


def _plain_option(value: Any) -> Any:
    """Keep an option that JSON gives back as it was, and replace any other by its fingerprint."""
    from termsift.study.fingerprint import fingerprint

    if isinstance(value, dict) and all(isinstance(key, str) for key in value):
        return {key: _plain_option(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_plain_option(item) for item in value]
    if isinstance(value, str | int | float | np.bool_ | np.integer | np.floating):
        return value
    return f"{type(value).__name__}#{fingerprint(value)}"
