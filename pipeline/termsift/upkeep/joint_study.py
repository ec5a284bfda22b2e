"""The one study that several stores are parts of."""

import itertools
from collections.abc import Sequence
from contextlib import nullcontext
from typing import Any

from termsift.running.drift import check_revision
from termsift.store.matching import refuse_any, table_differences
from termsift.store.store import Store
from termsift.store.stored_study import stored_labels, stored_methods, stored_settings, study_from
from termsift.study.document import Table, leaves
from termsift.study.functions import UserFunction
from termsift.study.study import Study
from termsift.study.sweep import describe_cell
from termsift_tasks.errors import TermsiftError, located

Labels = tuple[Any, ...]  # of one cell, in the order of the first store's keys


class Part:
    """One of the stores."""

    def __init__(self, store: Store, first: Store) -> None:
        check_revision(store)
        self.store, self.labels, self.methods = store, stored_labels(store), stored_methods(store)
        _refuse_differences(first, _heading(first), store, _heading(store))
        keys, combinations = first.attributes["sweep"], itertools.product(*self.labels.values())
        cells = (dict(zip(self.labels, each, strict=True)) for each in combinations)
        self.cells = {tuple(cell[key] for key in keys): i for i, cell in enumerate(cells)}
        self.settings = stored_settings(store)


def joint_study(parts: Sequence[Part]) -> tuple[Study, list[Labels]]:
    """With its cells' labels. Methods and sweep values come in the order in which they appear."""
    labels = {
        key: list(dict.fromkeys(label for part in parts for label in part.labels[key]))
        for key in parts[0].labels
    }
    methods = list(dict.fromkeys(name for part in parts for name in part.methods))
    for one, other in itertools.combinations(parts, 2):
        _check_only_the_sweep_differs(one, other, list(labels))
    cells = list(itertools.product(*labels.values()))
    tables = [_joint_cell(parts, dict(zip(labels, c, strict=True)), methods) for c in cells]
    has_family = any("function" in each["candidates"] for each in tables)
    with located("Merge from the folder of your candidate family") if has_family else nullcontext():
        return study_from([part.store for part in parts], labels, tables), cells


def _joint_cell(parts: Sequence[Part], cell: Table, methods: list[str]) -> Table:
    labels = tuple(cell.values())
    having = [(p.store, p.settings[p.cells[labels]]) for p in parts if labels in p.cells]
    for (one, old), (other, new) in itertools.combinations(having, 2):
        shared = sorted(old["methods"].keys() & new["methods"].keys())
        old, new = (
            t | {"methods": {name: t["methods"][name] for name in shared}} for t in (old, new)
        )
        _refuse_differences(one, old, other, new)
    found = {name: table for _, tables in having for name, table in tables["methods"].items()}
    for name in methods:
        if name not in found:
            raise TermsiftError(
                f"No store has the method {name!r} with {describe_cell(cell)}. Run that too, so "
                "that every method has every combination of values."
            )
    tables = having[0][1] | {"methods": {name: _not_imported(found[name]) for name in methods}}
    return tables | {"system": _not_imported(tables["system"])} if "system" in tables else tables


def _not_imported(table: Table) -> Table:
    """Merging runs no function, so its name will do. It may have lived in a notebook."""
    if "function" not in table:
        return table
    name, _, fingerprint = table["function"].partition("#")
    function = UserFunction(lambda *arguments, **options: None, name)
    function.fingerprint = fingerprint
    return table | {"function": function}


def _check_only_the_sweep_differs(one: Part, other: Part, keys: list[str]) -> None:
    """A setting that is fixed within each store may differ only by holding a swept value."""
    differing = [key for key in keys if set(one.labels[key]) != set(other.labels[key])]
    if any(isinstance(one.labels[key][0], str) for key in differing):
        return  # a preset or a table may bring any number of settings with it
    old, new = _fixed_settings(one), _fixed_settings(other)
    single = [key for key in differing if len(one.labels[key]) == len(other.labels[key]) == 1]
    unexplained = [
        path
        for path in sorted(old.keys() & new.keys())
        if not any(
            _holds(old[path], one.labels[key][0]) and _holds(new[path], other.labels[key][0])
            for key in single
        )
    ]
    old, new = ({path: fixed[path] for path in unexplained} for fixed in (old, new))
    _refuse_differences(one.store, old, other.store, new)


def _fixed_settings(part: Part) -> Table:
    fixed = dict(leaves(part.settings[0]))
    for tables in map(dict, map(leaves, part.settings[1:])):
        fixed = {path: value for path, value in fixed.items() if tables.get(path) == value}
    return fixed


def _holds(setting: Any, label: Any) -> bool:
    if isinstance(setting, list):
        return any(_holds(item, label) for item in setting)
    return bool(setting == label or f"({label})" in str(setting))


def _heading(store: Store) -> Table:
    attributes = store.attributes
    keys = sorted(attributes["sweep"])
    return {"seed": attributes["seed"], "precision": attributes["precision"], "sweep keys": keys}


def _refuse_differences(one: Store, old: Table, other: Store, new: Table) -> None:
    refuse_any(
        "Only stores that differ in methods or sweep values, and in nothing else, can be merged.",
        table_differences(old, new, sides=(one.label, other.label)),
    )
