"""The study that a store holds, and how another differs from it."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from termsift.settings import build
from termsift.store.creation import study_attributes
from termsift.store.store import MEASURED, Store
from termsift.study.cells import CellBuilder, resolved_tables
from termsift.study.data import DataReader
from termsift.study.document import Table
from termsift.study.precision import Precision
from termsift.study.study import Heading, Study
from termsift.study.sweep import Sweep


def stored_study(store: Store) -> Study:
    """Imports any functions of the user's that it names, looking first in the current folder."""
    attributes, cells = store.attributes, stored_settings(store)
    digests = {tables["data"]["values"] for tables in cells if "data" in tables}
    data = {name: store.array(f"{MEASURED}/{name}")[...] for name in digests}
    builder = CellBuilder(Path.cwd(), DataReader(Path.cwd(), data))
    heading = {key: attributes[key] for key in ("name", "description", "seed", "paper")}
    return Study(
        build(Heading, {**heading, "replications": store.replications}),
        Sweep(_stored_labels(store)),
        [builder.experiment(tables) for tables in cells],
        build(Precision, attributes["precision"]) if attributes["precision"] else None,
    )


def stored_settings(store: Store) -> list[Table]:
    """Each cell's tables, with every default filled in."""
    return [json.loads(text) for text in np.ravel(store.array("settings")[...]).tolist()]


def differences(store: Store, study: Study) -> list[str]:
    """Everything that would change the numbers or their places, as lines for the user."""
    attributes = study_attributes(study)
    old = {key: store.attributes[key] for key in ("seed", "precision")}
    new = {key: attributes[key] for key in old}
    old |= {"sweep keys": store.attributes["sweep"], "sweep": _stored_labels(store)}
    labels = {key: values.tolist() for key, values in study.sweep.labels.items()}
    new |= {"sweep keys": attributes["sweep"], "sweep": labels}
    old["methods"], new["methods"] = store.array("method")[...].tolist(), study.methods
    lines = list(table_differences(old, new))
    if not lines:
        for tables, experiment in zip(stored_settings(store), study.experiments, strict=True):
            lines += table_differences(tables, resolved_tables(experiment))
    return list(dict.fromkeys(lines))


def table_differences(old: Any, new: Any, path: str = "") -> Iterator[str]:
    if isinstance(old, dict) and isinstance(new, dict):
        for key in {**old, **new}:
            yield from table_differences(old.get(key), new.get(key), f"{path}.{key}")
        if path.endswith(".inputs") and old.keys() == new.keys() and list(old) != list(new):
            yield f"{path[1:]}: the store has them in another order"
    elif old != new:
        shown = ["nothing" if value is None else f"{value!r:.100}" for value in (old, new)]
        yield f"{path[1:]}: the store has {shown[0]}, the study has {shown[1]}"


def _stored_labels(store: Store) -> dict[str, list[Any]]:
    return {key: store.array(key)[...].tolist() for key in store.attributes["sweep"]}
