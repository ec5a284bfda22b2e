"""Build one cell's experiment from its tables, and write it back with every default filled in."""

import dataclasses
import json
import uuid
from collections.abc import Callable, Container, Iterable, Mapping
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import numpy as np

from termsift.settings import build, build_method, check
from termsift.study.data import DataReader, digest
from termsift.study.document import Table, as_table
from termsift.study.estimators import is_estimator, with_class
from termsift.study.needs import Needs
from termsift.study.own_system import as_offered, check_signals
from termsift.study.resimulated import Resimulated, ResimulatedOde
from termsift.study.watching import Watched
from termsift_studies import presets
from termsift_tasks.candidates.automatic import Automatic
from termsift_tasks.candidates.custom import TRIAL_REPLICATIONS, CustomFamily
from termsift_tasks.candidates.families import FAMILIES
from termsift_tasks.candidates.family import Family
from termsift_tasks.candidates.listed import Listed
from termsift_tasks.candidates.polynomial import Polynomial
from termsift_tasks.errors import FunctionFailed, TermsiftError, located, unknown
from termsift_tasks.replication.experiment import Experiment
from termsift_tasks.replication.own_measures import OwnMeasure
from termsift_tasks.replication.validation import Validation
from termsift_tasks.rivals.custom import (
    POSITIONAL,
    EstimatorMethod,
    FunctionMethod,
    asked_for,
    takes_positional,
)
from termsift_tasks.rivals.methods import METHODS, is_method_name
from termsift_tasks.search.method import Method
from termsift_tasks.sources.custom import CustomSystem, DrawnTerms
from termsift_tasks.sources.design import Design
from termsift_tasks.sources.distributions import DISTRIBUTIONS, Distribution, Spikes
from termsift_tasks.sources.equation import is_rate
from termsift_tasks.sources.filters import Filter
from termsift_tasks.sources.flow_system import FlowSystem
from termsift_tasks.sources.measured import Measured
from termsift_tasks.sources.planted import PlantedDesign
from termsift_tasks.sources.regression import RegressionDesign
from termsift_tasks.sources.source import Source
from termsift_tasks.sources.system import System
from termsift_tasks.streams import Streams

CELL_KEYS = ("preset", "system", "data", "candidates", "methods", "validation", "measures")
GUARD_KEYS = ("time_limit", "isolated")
CANDIDATE_KEYS = ("output_lags", "input_lags", "degree", "functions")  # a method may have its own
SHARED_KEYS = {
    "refit",
    "tune",
    "folds",
    "grid",
    "noise",
    "noise_lags",
    "choose_by",
    *CANDIDATE_KEYS,
}
ARGUMENTS = {
    OwnMeasure: ("data", "truth", "model"),
    CustomSystem: ("samples", "rng"),
    CustomFamily: ("signals", "rng"),
    DrawnTerms: ("rng",),
}


class CellBuilder:
    def __init__(self, folder: Path, data: DataReader, named: Container[str] | None = None) -> None:
        """If code is `named`, nothing else may be imported."""
        self.folder, self.data, self.named, self.needs = folder, data, named, Needs(folder)
        self.functions: dict[str | int, Any] = {}
        self._imports: dict[int, set[str]] = {}  # by function: the libraries that its modules name
        self._built: dict[str, Any] = {}
        self._last: Experiment | None = None
        self._session, self._tried = uuid.uuid4().hex, set[str]()

    @property
    def notes(self) -> list[str]:
        """What was found or passed over in the data of the cells so far."""
        return self.data.notes

    def experiment(self, tables: Table) -> Experiment:
        """The cell that these tables describe, with every setting checked."""
        tables = _with_preset(tables)
        system = as_table(tables.get("system", {}), "system")
        # What a store holds was checked when it was written, and opening it must run nothing.
        if "function" not in system or _is_stored(system["function"]):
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
        source = self._source(tables, is_series)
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
                own = {key: getattr(method, key) for key in CANDIDATE_KEYS}
                if own := {key: value for key, value in own.items() if value is not None}:
                    families[name] = self._once(self._family, candidates | own, source=source)
        if not methods:
            raise TermsiftError('There is no method. Add [methods.forward] with algorithm = "ols".')
        validation = None
        if "validation" in tables:
            with located("[validation]"):
                validation = build(Validation, as_table(tables["validation"], "validation"))
        asked = as_table(tables.get("measures", {}), "measures")
        measures = {name: self._measure(name, v) for name, v in asked.items() if v is not False}
        self._last = Experiment(source, family, methods, validation, measures, families, self._last)
        return self._last

    def _once[Kind](self, make: Callable[..., Kind], *tables: Any, **more: Any) -> Kind:
        """Most tables are the same in every cell. Those that hold more than values are not kept."""
        try:
            key = json.dumps([make.__name__, tables])
        except TypeError, ValueError:
            return make(*tables, **more)
        if key not in self._built or hasattr(self._built[key], "function"):
            self._built[key] = make(*tables, **more)
        return self._built[key]

    def _source(self, tables: Table, is_series: bool) -> Source:
        system, data = (as_table(tables.get(key, {}), key) for key in ("system", "data"))
        is_planted = "data" in tables and "coefficients" in system
        if ("system" in tables) == ("data" in tables) and not is_planted:
            raise TermsiftError(
                "A study needs one source of data. Give either [system] or [data], or plant a "
                "truth in [data] with coefficients in [system]."
            )
        self.needs.add_data(data.get("file"))
        with located("[data]"):
            if is_planted:
                system["table"] = self._design_table(data)
            elif "data" in tables:
                return self.data.measured(data, is_series)
        with located("[system]"):
            return (
                build(PlantedDesign, _with_noises(system)) if is_planted else self._system(system)
            )

    def _design_table(self, data: Table) -> Measured:
        """Its first signal only lends its name to the simulated output."""
        if data.get("subsample", 1) != 1 or not isinstance(data.get("output", ""), str):
            raise TermsiftError(
                "A table with a planted truth has one output and no subsample. To draw some of "
                "its rows, give rows in [system]."
            )
        if data.keys() & {"output", "values"}:
            return self.data.measured(data | {"subsample": 1.0}, False)
        inputs = check("inputs", data.get("inputs", ()), tuple[str, ...])
        if len(inputs) < 2:
            raise TermsiftError(
                "Name the table's own response as output, which the planted one replaces, or list "
                "the design's columns as inputs."
            )
        read = self._design_table(data | {"output": inputs[0], "inputs": inputs[1:]})
        output = "y" + "_" * max(
            len(name) for name in ("", *inputs) if name.rstrip("_") in ("", "y")
        )
        values = np.vstack([read.values[:1], read.values])
        return dataclasses.replace(read, signals=(output, *read.signals), values=values)

    def _own_system(self, table: Table) -> CustomSystem:
        is_stored, terms = _is_stored(table["function"]), table.get("true_terms")
        terms = {"function": terms} if _is_code(terms) else terms
        if isinstance(terms, Mapping) and _is_code(terms.get("function")):
            with located("true_terms"):
                table["true_terms"] = self._custom(DrawnTerms, dict(terms))
        system = self._custom(CustomSystem, table)
        if not is_stored and (key := repr(plain_settings(system))) not in self._tried:
            check_signals(_with_one_truth(system), must_work=not self._tried)
            self._tried.add(key)
        return system

    def _system(self, table: Table) -> Source:
        if "function" in table:
            return self._own_system(table)
        if "equation" not in table and table.keys() & {"rows", "columns", "coefficients", "snr"}:
            return build(RegressionDesign, _with_noises(table))
        inputs = as_table(table.get("inputs", {}), "inputs")
        table["inputs"] = {
            n: self._once(_distribution, v, f"inputs.{n}") for n, v in inputs.items()
        }
        if isinstance(table.get("initial"), dict):
            table["initial"] = _distribution(table["initial"], "initial")
        return build(FlowSystem if is_rate(table.get("equation")) else System, _with_noises(table))

    def _family(self, table: Table, source: Source) -> Family:
        if "function" not in table:
            if "terms" in table and str(table.get("family", "polynomial")).lower() == "polynomial":
                table = Listed.without_auto(table) | {"family": Listed.family}
            kind = _kind(table, "family", FAMILIES)
            return build(
                Automatic if kind is Polynomial and Automatic.is_asked(table) else kind, table
            )
        family = self._custom(CustomFamily, table)
        family.try_on(source)
        return family

    def _method(self, name: str, table: Table) -> Method:
        named = table.get("algorithm")
        keys = [key for key in ("function", "estimator", "algorithm") if key in table]
        if len(keys) > 1:
            raise TermsiftError(f"It has both {keys[0]} and {keys[1]}. Give only one.")
        if keys and (_is_code(named) or keys != ["algorithm"]):
            table["function"] = table.pop(keys[0])
            return self._own_method(with_class(table))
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

    def _own_method(self, table: Table) -> Method:
        """A key that both the code and termsift have is the code's, unless there are `options`."""
        code = self._loaded(table["function"])
        kind = EstimatorMethod if is_estimator(code.function) else FunctionMethod
        if "options" not in table:
            shared = set(code.parameters) - {"function"}
            shared &= table.keys() if kind is EstimatorMethod else table.keys() & SHARED_KEYS
            table["options"] = {key: table.pop(key) for key in sorted(shared - set(GUARD_KEYS))}
        table = self._with_options(kind, table)
        function, options = table["function"], table["options"]
        given = options | as_table(table.get("grid") or {}, "grid")
        if kind is EstimatorMethod:
            function.check_options((), {key: given[key] for key in given if "__" not in key})
            if given.get("fit_intercept") is False:
                table.setdefault("constant", "absent")
        else:
            asks = asked_for(function.parameters, given)
            first = POSITIONAL if takes_positional(function.parameters, asks) else ()
            function.check_options(first, given | dict.fromkeys(asks))
        return build(kind, table)

    def _measure(self, name: str, value: Any) -> OwnMeasure | None:
        """None asks for one of termsift's own."""
        if value is True:
            return None
        table = {"function": value} if _is_code(value) else as_table(value, f"measures.{name}")
        with located(f"[measures.{name}]"):
            if table and "function" not in table:
                raise TermsiftError('Add function = "module:function", or leave the table empty.')
            return self._custom(OwnMeasure, table) if table else None

    def _custom[Kind](self, kind: type[Kind], table: Table) -> Kind:
        table = self._with_options(kind, table)
        drawn = {"true_terms": None} if isinstance(table.get("true_terms"), DrawnTerms) else {}
        table["function"].check_options(ARGUMENTS[kind], table["options"] | drawn)
        return build(kind, table)

    def _with_options(self, kind: Any, table: Table) -> Table:
        """Keys that termsift does not use itself are the function's options."""
        from termsift.study.functions import Guard

        function = self._loaded(table.pop("function"))
        options, taken = as_table(table.pop("options", {}), "options"), function.parameters
        ours = [k for k in GUARD_KEYS if k in table and (k in options or k not in taken)]
        guard = build(Guard, {key: table.pop(key) for key in ours})
        own = {field.name for field in dataclasses.fields(kind) if field.init}
        options |= {key: table.pop(key) for key in list(table) if key not in own}
        guarded, caller = function.guarded(guard, self._session), getattr(kind, "caller", None)
        watched = Watched(guarded, caller, self.folder, self._imports[id(function)])
        return {**table, "function": watched, "options": options}

    def _loaded(self, reference: Any) -> Any:
        from termsift.study.functions import load_function

        key = reference if isinstance(reference, str) else id(reference)
        if key not in self.functions:
            is_name = not callable(reference)
            if is_name and self.named is not None and str(reference) not in self.named:
                raise TermsiftError(f"The store names {reference!r:.80} where no code belongs.")
            with self.needs.importing(str(reference)) if is_name else nullcontext():
                function = self.functions[key] = load_function(reference, self.folder)
            self._imports[id(function)] = self.needs.add_code(function.function)
        return self.functions[key]


def resolved_tables(experiments: Iterable[Experiment]) -> list[Table]:
    """Plain values from which `CellBuilder` builds the same experiments, whatever its defaults.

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
    tables["measures"] = {name: {} for name in experiment.judge.requested} | experiment.judge.own
    tables["measures"] = tables["measures"] or None
    return plain_settings({**tables, "validation": experiment.validation})


def measured_data(source: Source) -> Measured | None:
    """Those that a store keeps a copy of."""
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
    """What JSON would not give back as it was is stood for by its fingerprint."""
    from termsift.study.fingerprint import fingerprint

    if isinstance(value, dict) and all(isinstance(key, str) for key in value):
        return {key: _plain_option(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_plain_option(item) for item in value]
    if isinstance(value, str | int | float | np.bool_ | np.integer | np.floating):
        return value
    return f"{type(value).__name__}#{fingerprint(value)}"


def _is_stored(function: Any) -> bool:
    return "#" in function if isinstance(function, str) else hasattr(function, "fingerprint")


def _is_code(value: Any) -> bool:
    return callable(value) or is_estimator(value) or (isinstance(value, str) and ":" in value)


def _method_table(value: Any, name: str) -> Table:
    return {"function": value} if _is_code(value) else as_table(value, name)


def _with_one_truth(system: CustomSystem) -> CustomSystem:
    """As a trial calls its function."""
    for trial in range(TRIAL_REPLICATIONS):
        try:
            (options,) = system.options_of(Streams(0, np.array([trial])))
        except FunctionFailed as failure:
            error = failure
        else:
            return dataclasses.replace(system, options=options, true_terms=system.truth())
    raise TermsiftError(
        f"true_terms failed in all of {TRIAL_REPLICATIONS} trials, so nothing was run. Mend the "
        f"function. Its last error was: {error}"
    )


def _with_noises(table: Table) -> Table:
    keys = (key for key in ("noise", "measurement_noise") if table.get(key) is not None)
    return table | {
        key: _distribution({"distribution": "normal"} | as_table(table[key], key), key)
        for key in keys
    }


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


def _distribution(value: Any, name: str) -> Distribution:
    table = as_table(value, name)
    with located(name):
        if "filter" in table:
            table["filter"] = build(Filter, as_table(table["filter"], "filter"))
        if "spikes" in table:
            table["spikes"] = build(Spikes, as_table(table["spikes"], "spikes"))
        return build(_kind(table, "distribution", DISTRIBUTIONS), table)


def _kind[Kind](table: Table, key: str, kinds: dict[str, type[Kind]]) -> type[Kind]:
    """Take `key` out of the table, and return the class that it names."""
    if key not in table:
        raise TermsiftError(f"The key {key!r} is missing. Choose from: {', '.join(kinds)}.")
    name = table.pop(key)
    if str(name).lower() not in kinds:
        raise unknown(key, name, kinds)
    return kinds[str(name).lower()]
