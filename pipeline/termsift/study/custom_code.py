"""Build the parts of a cell that are a user's code: a system, a family, a method or a measure."""

import dataclasses
import uuid
from collections.abc import Container, Mapping
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import numpy as np

from termsift.settings import build
from termsift.study.custom_system import check_signals
from termsift.study.document import Table, as_table
from termsift.study.estimators import is_estimator, with_class
from termsift.study.needs import Needs
from termsift.study.resolved import plain_settings
from termsift.study.watching import Watched
from termsift_tasks.candidates.automatic import POLYNOMIAL_KEYS
from termsift_tasks.candidates.custom import TRIAL_REPLICATIONS, CustomFamily
from termsift_tasks.errors import FunctionFailed, TermsiftError, located
from termsift_tasks.replication.custom_measures import CustomMeasure
from termsift_tasks.rivals.custom import (
    POSITIONAL,
    EstimatorMethod,
    FunctionMethod,
    asked_for,
    takes_positional,
)
from termsift_tasks.search.method import Method
from termsift_tasks.sources.custom import CustomSystem, DrawnTerms
from termsift_tasks.sources.source import Source
from termsift_tasks.streams import Streams

GUARD_KEYS = ("time_limit", "isolated")
# Keys of a method that a user's function may have as parameters too.
SHARED_KEYS = {
    "refit",
    "tune",
    "folds",
    "grid",
    "noise",
    "noise_lags",
    "choose_by",
    *POLYNOMIAL_KEYS,
}
# What each kind of function is given before its options.
ARGUMENTS = {
    CustomMeasure: ("data", "truth", "model"),
    CustomSystem: ("samples", "rng"),
    CustomFamily: ("signals", "rng"),
    DrawnTerms: ("rng",),
}


class CustomCode:
    """Imports each function once for a whole study, and notes in `needs` what it draws on."""

    def __init__(self, folder: Path, named: Container[str] | None = None) -> None:
        """If code is `named`, nothing else may be imported."""
        self.folder, self.named, self.needs = folder, named, Needs(folder)
        self._functions: dict[str | int, Any] = {}
        self._imports: dict[int, set[str]] = {}  # by function: the libraries that its modules name
        self._session, self._tried = uuid.uuid4().hex, set[str]()

    def system(self, table: Table) -> CustomSystem:
        was_checked, terms = is_stored(table["function"]), table.get("true_terms")
        terms = {"function": terms} if is_code(terms) else terms
        if isinstance(terms, Mapping) and is_code(terms.get("function")):
            with located("true_terms"):
                table["true_terms"] = self._built(DrawnTerms, dict(terms))
        system = self._built(CustomSystem, table)
        if not was_checked and (key := repr(plain_settings(system))) not in self._tried:
            check_signals(_with_one_truth(system), must_work=not self._tried)
            self._tried.add(key)
        return system

    def family(self, table: Table, source: Source) -> CustomFamily:
        family = self._built(CustomFamily, table)
        family.try_on(source)
        return family

    def method(self, table: Table) -> Method:
        """Build a method from a function or an estimator.

        A key that both the code and termsift have is the code's, unless there are `options`.
        """
        table = with_class(table)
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

    def measure(self, name: str, value: Any) -> CustomMeasure | None:
        """Build a user's measure, or return None if the value asks for one of termsift's."""
        if value is True:
            return None
        table = {"function": value} if is_code(value) else as_table(value, f"measures.{name}")
        with located(f"[measures.{name}]"):
            if table and "function" not in table:
                raise TermsiftError('Add function = "module:function", or leave the table empty.')
            return self._built(CustomMeasure, table) if table else None

    def _built[Kind](self, kind: type[Kind], table: Table) -> Kind:
        table = self._with_options(kind, table)
        drawn = {"true_terms": None} if isinstance(table.get("true_terms"), DrawnTerms) else {}
        table["function"].check_options(ARGUMENTS[kind], table["options"] | drawn)
        return build(kind, table)

    def _with_options(self, kind: Any, table: Table) -> Table:
        """Load a table's function, and gather its options.

        Keys that termsift does not use itself are the function's options.
        """
        from termsift.study.functions import Guard

        function = self._loaded(table.pop("function"))
        options, taken = as_table(table.pop("options", {}), "options"), function.parameters
        ours = [k for k in GUARD_KEYS if k in table and (k in options or k not in taken)]
        guard = build(Guard, {key: table.pop(key) for key in ours})
        settings = {field.name for field in dataclasses.fields(kind) if field.init}
        options |= {key: table.pop(key) for key in list(table) if key not in settings}
        guarded, caller = function.guarded(guard, self._session), getattr(kind, "caller", None)
        watched = Watched(guarded, caller, self.folder, self._imports[id(function)])
        return {**table, "function": watched, "options": options}

    def _loaded(self, reference: Any) -> Any:
        from termsift.study.functions import load_function

        key = reference if isinstance(reference, str) else id(reference)
        if key not in self._functions:
            is_name = not callable(reference)
            if is_name and self.named is not None and str(reference) not in self.named:
                raise TermsiftError(f"The store names {reference!r:.80} where no code belongs.")
            with self.needs.importing(str(reference)) if is_name else nullcontext():
                function = self._functions[key] = load_function(reference, self.folder)
            self._imports[id(function)] = self.needs.add_code(function.function)
        return self._functions[key]


def is_stored(function: Any) -> bool:
    """Return whether it is named by a store, which adds its fingerprint."""
    return "#" in function if isinstance(function, str) else hasattr(function, "fingerprint")


def is_code(value: Any) -> bool:
    return callable(value) or is_estimator(value) or (isinstance(value, str) and ":" in value)


def _with_one_truth(system: CustomSystem) -> CustomSystem:
    """Fix a system's true terms at their first draw that works, so that it can be tried."""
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
