"""Build a cell's source of data from its tables."""

import dataclasses
from typing import Any

import numpy as np

from termsift.settings import build, check
from termsift.study.custom_code import CustomCode
from termsift.study.data import DataReader
from termsift.study.document import Table, as_table, pop_kind
from termsift_tasks.errors import TermsiftError, located
from termsift_tasks.sources.distributions import DISTRIBUTIONS, Distribution, Spikes
from termsift_tasks.sources.equation import is_rate
from termsift_tasks.sources.filters import Filter
from termsift_tasks.sources.flow_system import FlowSystem
from termsift_tasks.sources.measured import Measured
from termsift_tasks.sources.planted import PlantedDesign
from termsift_tasks.sources.regression import RegressionDesign
from termsift_tasks.sources.source import Source
from termsift_tasks.sources.system import System


def build_source(tables: Table, is_series: bool, reader: DataReader, code: CustomCode) -> Source:
    """Build what a cell's [system] or [data] describes, or a truth that is planted in the data."""
    system, data = (as_table(tables.get(key, {}), key) for key in ("system", "data"))
    is_planted = "data" in tables and "coefficients" in system
    if ("system" in tables) == ("data" in tables) and not is_planted:
        raise TermsiftError(
            "A study needs one source of data. Give either [system] or [data], or plant a "
            "truth in [data] with coefficients in [system]."
        )
    code.needs.add_data(data.get("file"))
    with located("[data]"):
        if is_planted:
            system["table"] = _design_table(data, reader)
        elif "data" in tables:
            return reader.measured(data, is_series)
    with located("[system]"):
        if is_planted:
            return build(PlantedDesign, _with_noises(system))
        return code.system(system) if "function" in system else _system(system)


def _design_table(data: Table, reader: DataReader) -> Measured:
    """Read the table of a planted truth. Its first signal only lends its name to the output."""
    if data.get("subsample", 1) != 1 or not isinstance(data.get("output", ""), str):
        raise TermsiftError(
            "A table with a planted truth has one output and no subsample. To draw some of "
            "its rows, give rows in [system]."
        )
    if data.keys() & {"output", "values"}:
        return reader.measured(data | {"subsample": 1.0}, False)
    inputs = check("inputs", data.get("inputs", ()), tuple[str, ...])
    if len(inputs) < 2:
        raise TermsiftError(
            "Name the table's own response as output, which the planted one replaces, or list "
            "the design's columns as inputs."
        )
    read = _design_table(data | {"output": inputs[0], "inputs": inputs[1:]}, reader)
    output = "y" + "_" * max(len(name) for name in ("", *inputs) if name.rstrip("_") in ("", "y"))
    values = np.vstack([read.values[:1], read.values])
    return dataclasses.replace(read, signals=(output, *read.signals), values=values)


def _system(table: Table) -> Source:
    if "equation" not in table and table.keys() & {"rows", "columns", "coefficients", "snr"}:
        return build(RegressionDesign, _with_noises(table))
    inputs = as_table(table.get("inputs", {}), "inputs")
    table["inputs"] = {
        name: _distribution(value, f"inputs.{name}") for name, value in inputs.items()
    }
    if isinstance(table.get("initial"), dict):
        table["initial"] = _distribution(table["initial"], "initial")
    return build(FlowSystem if is_rate(table.get("equation")) else System, _with_noises(table))


def _with_noises(table: Table) -> Table:
    keys = (key for key in ("noise", "measurement_noise") if table.get(key) is not None)
    return table | {
        key: _distribution({"distribution": "normal"} | as_table(table[key], key), key)
        for key in keys
    }


def _distribution(value: Any, name: str) -> Distribution:
    table = as_table(value, name)
    with located(name):
        if "filter" in table:
            table["filter"] = build(Filter, as_table(table["filter"], "filter"))
        if "spikes" in table:
            table["spikes"] = build(Spikes, as_table(table["spikes"], "spikes"))
        return build(pop_kind(table, "distribution", DISTRIBUTIONS), table)
