"""Compare a study with a store: which results still hold, and what differs."""

import dataclasses
import itertools
import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from termsift.store.creation import precision_table, revisions
from termsift.store.store import Store
from termsift.study.document import Table
from termsift.study.resolved import plain_settings
from termsift.study.study import Study
from termsift.study.sweep import Sweep
from termsift_tasks.arrays import Ints
from termsift_tasks.errors import TermsiftError
from termsift_tasks.replication.experiment import Experiment

DIFFERENCES_SHOWN = 10
HOW_FUNCTIONS_RUN = ("time_limit", "isolated")  # which changes no result that a function gives
REVISED = "this version of termsift computes it differently"
SIDES = ("the store", "the study")


class Overlap(NamedTuple):
    """How a study compares with a store."""

    kept: Ints  # by the study's cells and methods: the store's cell with those results, or -1
    differences: list[str]  # in the seed, the data or the candidates, which all methods share
    changed: dict[str, list[str]]  # the differences of each method that has any
    left_out: list[str]  # the methods, and the sweep values as KEY=VALUE, that the study lacks


def overlap(study: Study, store: Store, sides: tuple[str, str] = SIDES) -> Overlap:
    """Find which of a store's results a study can keep, and what differs.

    Cells are matched by their labels, and where the sweep's keys differ, by their settings.
    """
    old = {key: store.attributes[key] for key in ("seed", "precision")}
    new = {"seed": study.heading.seed, "precision": precision_table(study)}
    if is_tighter(new["precision"], old["precision"]):
        old["precision"] = new["precision"]
    labels = study.sweep.listed_labels
    shared = [key for key in store.labels if key in labels]
    values = dict.fromkeys(f"{key}={_spelt(v)}" for key in shared for v in store.labels[key])
    offered = {f"{key}={_spelt(value)}" for key in shared for value in labels[key]}
    found = Overlap(
        kept=np.full((len(study.experiments), len(study.methods)), -1),
        differences=list(table_differences(old, new, sides=sides)),
        changed=defaultdict(list),
        left_out=[n for n in store.methods if n not in study.methods]
        + [value for value in values if value not in offered],
    )
    study_revisions = revisions(study)

    def compare_methods(cell: int, stored: int, lines: dict[str | None, list[str]]) -> None:
        """Keep a stored cell's results for each method whose settings and revision still hold."""
        for method, name in enumerate(study.methods):
            if name not in store.methods:
                continue
            if store.revisions[stored, store.methods.index(name)] != study_revisions[cell, method]:
                lines.setdefault(name, []).append(f"methods.{name}: {REVISED}")
            if name in lines:
                found.changed[name] += lines[name]
            else:
                found.kept[cell, method] = stored

    free = defaultdict(list)  # the study's cells that are not yet matched, by their shared labels
    for cell, name in enumerate(_cell_labels(labels, shared)):
        free[name].append(cell)
    for stored, name in enumerate(_cell_labels(store.labels, shared)):
        if not offered.issuperset(name):
            continue
        if stored in store.grid.left_out:  # it has no results, so any cell may take its place
            if len(shared) == len(labels) == len(store.labels):
                found.kept[free[name][0], np.isin(study.methods, store.methods)] = stored
        elif not free[name]:
            keys = ", ".join(key for key in store.labels if key not in shared)
            found.differences.append(f"sweep: {sides[0]} has more values of {keys}")
        elif study.left_out.issuperset(free[name]):
            found.left_out.append(",".join(name))
        else:
            running = [cell for cell in free[name] if cell not in study.left_out]
            cell, lines = _nearest(study, running, store.settings[stored], sides)
            free[name].remove(cell)
            found.differences.extend(lines.pop(None, []))
            compare_methods(cell, stored, lines)
    return found._replace(changed=dict(found.changed))


def in_stored_order(study: Study, store: Store) -> Study:
    """Put a study's methods and sweep in the store's order, if only their order differs."""
    sweep, labels, methods = study.sweep, store.labels, store.methods
    study_labels = sweep.listed_labels
    is_same_set = {key: set(values) for key, values in study_labels.items()} == {
        key: set(values) for key, values in labels.items()
    } and set(methods) == set(study.methods)
    if not is_same_set or (list(labels.items()), methods) == (
        list(study_labels.items()),
        study.methods,
    ):
        return study
    cells = np.arange(len(study.experiments)).reshape(sweep.shape)
    for axis, key in enumerate(sweep.keys):
        place = {label: i for i, label in enumerate(study_labels[key])}
        cells = cells.take([place[label] for label in labels[key]], axis)
    cells = cells.transpose([sweep.keys.index(key) for key in labels])
    experiments = [study.experiments[cell].only(methods) for cell in cells.ravel().tolist()]
    left_out = frozenset(np.flatnonzero(np.isin(cells.ravel(), list(study.left_out))).tolist())
    return dataclasses.replace(
        study, sweep=Sweep(labels), experiments=experiments, left_out=left_out
    )


def is_tighter(precision: Any, than: Any) -> bool:
    """Return whether a precision only asks for a smaller error, or for that of other cells."""
    if not (precision and than):
        return False
    apart = {"standard_error": 0, "where": None}
    is_otherwise_equal = precision | apart == than | apart
    return bool(is_otherwise_equal and precision["standard_error"] <= than["standard_error"])


def refuse_any(heading: str, differences: Iterable[str]) -> None:
    if lines := list(dict.fromkeys(differences)):
        raise TermsiftError("\n  ".join([heading, *lines[:DIFFERENCES_SHOWN]]))


def table_differences(
    old: Any, new: Any, path: str = "", sides: tuple[str, str] = SIDES
) -> Iterator[str]:
    if isinstance(old, dict) and isinstance(new, dict):
        for key in {**old, **new}:
            if key not in HOW_FUNCTIONS_RUN or "function" not in old:
                yield from table_differences(old.get(key), new.get(key), f"{path}.{key}", sides)
        if path.endswith(".inputs") and old.keys() == new.keys() and list(old) != list(new):
            yield f"{path[1:]}: {sides[0]} has them in another order"
    elif old != new:
        shown = ["nothing" if value is None else f"{value!r:.100}" for value in (old, new)]
        yield f"{path[1:]}: {sides[0]} has {shown[0]}, {sides[1]} has {shown[1]}"


def _nearest(
    study: Study, cells: list[int], stored: Table, sides: tuple[str, str]
) -> tuple[int, dict[str | None, list[str]]]:
    """Find the cell that is most like the stored one, and list its differences.

    They are by method, or under None if all methods share them.
    """
    tried = {}
    for cell in cells:
        new = study.settings[cell]
        lines: dict[str | None, list[str]] = {}
        if json.dumps(new) != json.dumps(stored):
            old = _with_defaults(stored, _parts(study.experiments[cell]))
            apart = {"methods": None, "measures": None}
            lines[None] = list(table_differences(old | apart, new | apart, "", sides))
            # A measure is taken from the data and the model, so all methods must run again for it.
            measures = old.get("measures", {}), new.get("measures", {})
            for name in old["methods"].keys() & new["methods"].keys():
                tables = old["methods"][name], new["methods"][name]
                lines[name] = [
                    *table_differences(*tables, f".methods.{name}", sides),
                    *table_differences(*measures, ".measures", sides),
                ]
        tried[cell] = {name: found for name, found in lines.items() if found}
        if not tried[cell]:
            break
    return min(tried.items(), key=lambda item: (len(item[1].get(None, ())), len(item[1])))


def _parts(experiment: Experiment) -> Table:
    return {
        "system": experiment.source,
        "candidates": experiment.family,
        "methods": experiment.methods,
        "validation": experiment.validation,
        "measures": experiment.judge.custom,
    }


def _with_defaults(table: Any, settings: Any) -> Any:
    """Fill in the settings that a stored table lacks.

    A setting that did not exist when the table was stored had the effect of its default.
    """
    if not isinstance(table, dict):
        return table
    if dataclasses.is_dataclass(settings):
        fields = [field for field in dataclasses.fields(settings) if field.init]
        defaults = {f.name: f.default for f in fields if f.default is not dataclasses.MISSING}
        defaults |= {f.name: f.default_factory() for f in fields if callable(f.default_factory)}
        table = table | {k: v for k, v in plain_settings(defaults).items() if k not in table}
        settings = {field.name: getattr(settings, field.name) for field in fields}
    if not isinstance(settings, Mapping):
        return table
    return {key: _with_defaults(value, settings.get(key)) for key, value in table.items()}


def _cell_labels(labels: dict[str, list[Any]], keys: list[str]) -> Iterator[tuple[str, ...]]:
    """Return each cell's values of these keys, as KEY=VALUE."""
    texts = ([f"{key}={_spelt(value)}" for value in values] for key, values in labels.items())
    places = [list(labels).index(key) for key in keys]
    return (tuple(cell[place] for place in places) for cell in itertools.product(*texts))


def _spelt(label: Any) -> str:
    """Write a label in the same way, whatever its type.

    One more value can turn a key's integers into floats, or its numbers into text.
    """
    text = label if isinstance(label, str) else json.dumps(label)
    return re.sub(r"^(-?\d+)\.0$", r"\1", text)
