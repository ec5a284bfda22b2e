"""`merge`: join stores that differ in methods or sweep values, a chunk at a time."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from contextlib import nullcontext
from typing import Any

lazy import xarray as xr

from termsift.running.checks import explaining_full_disk
from termsift.running.drift import check_revision, drifted_methods
from termsift.running.opening import open_run
from termsift.store.copying import Origin, copy_chunk
from termsift.store.environment import FILE, recorded
from termsift.store.files import Location, files_at
from termsift.store.integrity import environments_in
from termsift.store.overlap import overlap, refuse_any, table_differences
from termsift.store.reading import as_dataset
from termsift.store.store import Store, open_store
from termsift.store.stored_study import study_from
from termsift.study.document import Table, leaves
from termsift.study.functions import UserFunction
from termsift.study.study import Study
from termsift.study.sweep import combinations, describe_cell
from termsift_tasks.errors import TermsiftError, located


def merge(stores: Sequence[Location], out: Location) -> xr.Dataset:
    """Write the store that one study with all their methods and sweep values would have made.

    Running the joint study on `out` computes whatever they had not finished.

    Args:
        stores: two or more, which are left as they are. Where they overlap, the first counts.
        out: the store to write, whose results are returned.

    Examples:
        >>> for name in ("ols", "fsp"):
        ...     study = {"preset": "samad", "methods": {name: {}}}
        ...     results = termsift.run(study, f"{name}.zarr", replications=10)
        >>> termsift.merge(["ols.zarr", "fsp.zarr"], "both.zarr").selector.values.tolist()
        ['ols', 'fsp']
    """
    if isinstance(stores, str) or len(stores) < 2:
        raise TermsiftError("Name at least two stores to merge.")
    opened = [open_store(path) for path in stores]
    for one, other in itertools.combinations(opened, 2):
        _refuse(table_differences(_heading(one), _heading(other), sides=(one.label, other.label)))
        _refuse(_unswept_differences(one, other))
    study = _joint_study(opened)
    origins = [_origin(store, study) for store in opened]
    records = (record for origin in origins for record in origin.records.values())
    files = recorded(environments_in(records), FILE)
    _refuse(f"functions read two versions of {key!r}" for key in files if len(files[key]) > 1)
    if any(store.files == files_at(out) for store in opened):
        raise TermsiftError(f"{out} is one of the stores to merge. Name a new one.")
    with explaining_full_disk(out):
        stored, target = open_run(study, out, computes=False)
        if stored is not study:
            raise TermsiftError(
                f"{out} has these methods and values in another order. Name a new store."
            )
        for chunk in target.grid.chunks(target.replications):
            copy_chunk(origins, target, chunk)
    return as_dataset(target)


def _origin(store: Store, study: Study) -> Origin:
    check_revision(store)
    found = overlap(study, store, sides=(store.label, "the merged store"))
    _refuse(itertools.chain(found.differences, *found.changed.values()))
    origin = Origin(store, store.records(), study, found.kept)
    if "error" not in store.variables:  # it has no function of the user's
        _refuse(itertools.chain(*drifted_methods(origin).values()))
    return origin


def _joint_study(stores: Sequence[Store]) -> Study:
    """Build the study that has all the stores' methods and sweep values.

    Methods and sweep values come in the order in which they appear.
    """
    labels = {
        key: list(dict.fromkeys(label for store in stores for label in store.labels[key]))
        for key in stores[0].labels
    }
    methods = list(dict.fromkeys(name for store in stores for name in store.methods))
    having: dict[frozenset[Any], list[Table]] = {}
    for store in stores:
        for cell, tables in zip(combinations(store.labels), store.settings, strict=True):
            having.setdefault(frozenset(cell.items()), []).append(tables)
    cells = [
        _joint_cell(cell, having.get(frozenset(cell.items()), []), methods)
        for cell in combinations(labels)
    ]
    has_family = any("function" in tables["candidates"] for tables in cells)
    with located("Merge from the folder of your candidate family") if has_family else nullcontext():
        return study_from(stores, labels, cells)


def _joint_cell(cell: Table, having: list[Table], methods: list[str]) -> Table:
    having = [tables for tables in having if not tables.get("left_out")] or having
    found = {name: table for tables in having[::-1] for name, table in tables["methods"].items()}
    for name in methods:
        if name not in found:
            raise TermsiftError(
                f"No store has the method {name!r} with {describe_cell(cell)}. Run that too, so "
                "that every method has every combination of values."
            )
    tables = having[0] | {"methods": {name: found[name] for name in methods}}
    return {key: t if key == "candidates" else _not_imported(t) for key, t in tables.items()}


def _not_imported(table: Any) -> Any:
    """Replace each function of a table by one that only has its name.

    Merging runs no function, so its name will do. It may have lived in a notebook.
    """
    if not isinstance(table, dict):
        return table
    if not isinstance(table.get("function"), str):
        return {key: _not_imported(value) for key, value in table.items()}
    name, _, fingerprint = table["function"].partition("#")
    function = UserFunction(lambda *arguments, **options: None, name)
    function.fingerprint = fingerprint
    drawn = {key: _not_imported(table[key]) for key in ("true_terms",) if key in table}
    return table | drawn | {"function": function}


def _unswept_differences(one: Store, other: Store) -> Iterator[str]:
    """Yield the differences between two stores that their sweep values do not explain.

    A preset or a table may bring any settings with it. So what counts is how the two studies were
    written, and the tables that no `$key` reaches.
    """
    keys = [key for key in one.labels if set(one.labels[key]) != set(other.labels[key])]
    if not keys:
        return
    fixed = [_fixed_settings(one), _fixed_settings(other)]
    differing = {
        path for path in fixed[0].keys() & fixed[1].keys() if fixed[0][path] != fixed[1][path]
    }
    written = [store.attributes.get("written", {}) for store in (one, other)]
    sides = one.label, other.label
    if all(written):
        unshared = tuple(f"methods.{name}." for name in set(one.methods) ^ set(other.methods))
        for path in sorted(written[0].keys() | written[1].keys()):
            is_same_in_effect = path in fixed[0] and path in fixed[1] and path not in differing
            old, new = (each.get(path, "nothing") for each in written)
            if old != new and not is_same_in_effect and not f"{path}.".startswith(unshared):
                yield f"{path}: {sides[0]} has {old}, {sides[1]} has {new}"
        swept = tuple(t for path, text in written[0].items() if "$" in text for t in _tables(path))
        unexplained = [path for path in differing if not path.startswith(swept)]
    else:  # a store does not say how it was written, so a difference must be a swept value itself
        unexplained = [
            path
            for path in differing
            if not any(
                _holds(fixed[0][path], one.labels[key])
                and _holds(fixed[1][path], other.labels[key])
                for key in keys
            )
        ]
    old, new = ({path: each[path] for path in sorted(unexplained)} for each in fixed)
    yield from table_differences(old, new, sides=sides)


def _tables(path: str) -> list[str]:
    """Name the tables in which the setting at this path may change anything."""
    first, *others = path.split(".")
    if first in ("preset", "system") and others in ([], ["preset"]):
        return ["system.", "candidates."]
    return [f"methods.{others[0]}."] if first == "methods" and others else [f"{first}."]


def _fixed_settings(store: Store) -> Table:
    fixed = dict(leaves(store.settings[0]))
    for tables in map(dict, map(leaves, store.settings[1:])):
        fixed = {path: value for path, value in fixed.items() if tables.get(path) == value}
    return fixed


def _holds(setting: Any, labels: list[Any]) -> bool:
    if isinstance(setting, list):
        return any(_holds(item, labels) for item in setting)
    return [setting] == labels or f"({labels[0]})" in str(setting)


def _heading(store: Store) -> Table:
    attributes = store.attributes
    keys = sorted(attributes["sweep"])
    return {"seed": attributes["seed"], "precision": attributes["precision"], "sweep keys": keys}


def _refuse(differences: Iterable[str]) -> None:
    refuse_any(
        "Only stores that differ in methods or sweep values, and in nothing else, can be merged.",
        differences,
    )
