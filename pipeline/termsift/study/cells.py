"""Build one cell's experiment from its tables."""

import json
from collections.abc import Callable, Container
from pathlib import Path
from typing import Any

from termsift.settings import build, build_method, check
from termsift.study.custom_code import CustomCode, is_code, is_stored
from termsift.study.custom_system import as_offered
from termsift.study.data import DataReader
from termsift.study.document import Table, as_table, pop_kind
from termsift.study.sources import build_source
from termsift_studies import presets
from termsift_tasks.candidates.automatic import POLYNOMIAL_KEYS, Automatic
from termsift_tasks.candidates.families import FAMILIES
from termsift_tasks.candidates.family import Family
from termsift_tasks.candidates.listed import Listed
from termsift_tasks.candidates.polynomial import Polynomial
from termsift_tasks.errors import TermsiftError, located, unknown
from termsift_tasks.replication.experiment import Experiment
from termsift_tasks.replication.validation import Validation
from termsift_tasks.rivals.methods import METHODS, is_method_name
from termsift_tasks.search.method import Method
from termsift_tasks.sources.design import Design
from termsift_tasks.sources.measured import Measured
from termsift_tasks.sources.source import Source

CELL_KEYS = ("preset", "system", "data", "candidates", "methods", "validation", "measures")


class CellBuilder:
    """Builds the cells of one study, which share whatever they have in common."""

    def __init__(self, folder: Path, data: DataReader, named: Container[str] | None = None) -> None:
        """If code is `named`, nothing else may be imported."""
        self.data, self.code = data, CustomCode(folder, named)
        self._built: dict[str, Any] = {}
        self._last: Experiment | None = None

    def experiment(self, tables: Table) -> Experiment:
        """Build the cell that these tables describe, with every setting checked."""
        tables = _with_preset(tables)
        system = as_table(tables.get("system", {}), "system")
        # What a store holds was checked when it was written, and opening it must run nothing.
        if "function" not in system or is_stored(system["function"]):
            return self._experiment(tables)
        unoffered = check("unoffered_terms", system.pop("unoffered_terms", ()), tuple[str, ...])
        experiment = self._experiment({**tables, "system": system})
        if experiment.source.draws_truth:
            return experiment
        given = experiment.true_coefficients or {}
        with located("[system]"):
            matched = as_offered(given, experiment.catalogue.names, unoffered)
        if matched == given:
            return experiment
        return self._experiment({**tables, "system": system | {"true_terms": matched}})

    def _experiment(self, tables: Table) -> Experiment:
        candidates = as_table(tables.get("candidates", {"family": "columns"}), "candidates")
        is_series = str(candidates.get("family")).lower() != "columns"
        source = build_source(tables, is_series, self.data, self.code)
        if source.order:
            given = candidates if "candidates" in tables else {}
            is_ode = str(given.get("family", "ode")).lower() == "ode" and "function" not in given
            candidates = {"family": "ode", "order": source.order} | given if is_ode else given
        elif "candidates" not in tables and not isinstance(source, Measured | Design):
            raise TermsiftError('Add a [candidates] table, such as family = "polynomial".')
        with located("[candidates]"):
            family = self._once(self._family, dict(candidates), source=source)
        methods, families = {}, {}
        for name, table in as_table(tables.get("methods", {}), "methods").items():
            table = _method_table(table, f"methods.{name}")
            with located(f"[methods.{name}]"):
                methods[name] = method = self._once(self._method, name, table)
                values = {key: getattr(method, key) for key in POLYNOMIAL_KEYS}
                if changes := {key: value for key, value in values.items() if value is not None}:
                    families[name] = self._once(self._family, candidates | changes, source=source)
        if not methods:
            raise TermsiftError('There is no method. Add [methods.forward] with algorithm = "ols".')
        validation = None
        if "validation" in tables:
            with located("[validation]"):
                validation = build(Validation, as_table(tables["validation"], "validation"))
        asked = as_table(tables.get("measures", {}), "measures")
        measures = {name: self.code.measure(name, v) for name, v in asked.items() if v is not False}
        self._last = Experiment(source, family, methods, validation, measures, families, self._last)
        return self._last

    def _once[Kind](self, make: Callable[..., Kind], *tables: Any, **more: Any) -> Kind:
        """Build a part once for all the cells that have the same tables for it.

        A part with a user's function, or with tables that JSON cannot hold, is built each time.
        """
        try:
            key = json.dumps([make.__name__, tables])
        except TypeError, ValueError:
            return make(*tables, **more)
        if key not in self._built or hasattr(self._built[key], "function"):
            self._built[key] = make(*tables, **more)
        return self._built[key]

    def _family(self, table: Table, source: Source) -> Family:
        if "function" not in table:
            if "terms" in table and str(table.get("family", "polynomial")).lower() == "polynomial":
                table = Listed.without_auto(table) | {"family": Listed.family}
            kind = pop_kind(table, "family", FAMILIES)
            return build(
                Automatic if kind is Polynomial and Automatic.is_asked(table) else kind, table
            )
        return self.code.family(table, source)

    def _method(self, name: str, table: Table) -> Method:
        named = table.get("algorithm")
        keys = [key for key in ("function", "estimator", "algorithm") if key in table]
        if len(keys) > 1:
            raise TermsiftError(f"It has both {keys[0]} and {keys[1]}. Give only one.")
        if keys and (is_code(named) or keys != ["algorithm"]):
            table["function"] = table.pop(keys[0])
            return self.code.method(table)
        if not keys and not is_method_name(name):
            raise TermsiftError(
                f"No algorithm is called {name!r}, so say which one this method runs: add "
                f'algorithm = "...", from {", ".join(METHODS)}, or function = "module:function".'
            )
        table |= as_table(table.pop("options", {}), "options")  # as `NARX` takes them
        if (base := table.get("base")) is not None:
            with located("base"):
                is_name = isinstance(base, str)
                table["base"] = self._method(
                    "base", {"algorithm": base} if is_name else _method_table(base, "base")
                )
        return build_method(table.pop("algorithm", name), table)


def _method_table(value: Any, name: str) -> Table:
    return {"function": value} if is_code(value) else as_table(value, name)


def _with_preset(tables: Table) -> Table:
    """A preset supplies [system] and [candidates]. The study's own keys take precedence."""
    system = as_table(tables.get("system", {}), "system")
    name = system.pop("preset", tables.get("preset"))
    if name is None:
        return tables
    preset = {key.lower(): preset for key, preset in presets().items()}.get(str(name).lower())
    if preset is None:
        raise unknown("preset", name, presets())
    candidates = as_table(tables.get("candidates", {}), "candidates")
    family = preset["candidates"]["family"]
    if candidates.get("family", family) == family and "function" not in candidates:
        candidates = preset["candidates"] | candidates
    return {**tables, "system": preset["system"] | system, "candidates": candidates}
