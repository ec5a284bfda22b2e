"""The study that a store holds."""

import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from termsift.settings import build
from termsift.store.store import MEASURED, SETTINGS, Store
from termsift.study.cells import CellBuilder
from termsift.study.data import DataReader
from termsift.study.document import Table
from termsift.study.precision import Precision
from termsift.study.study import Heading, Study
from termsift.study.sweep import Sweep
from termsift_tasks.errors import TermsiftError, located

FINGERPRINTED_OPTION = re.compile(r'"(\w+)#[0-9a-f]{16}"')


def stored_study(store: Store) -> Study:
    """Imports any functions of the user's that it names, looking first in the current folder."""
    cells = stored_settings(store)
    if option := FINGERPRINTED_OPTION.search(json.dumps(cells)):
        raise TermsiftError(
            f"A function has an option of type {option[1]}, which a store cannot hold. Pass the "
            "study itself from Python, as study=."
        )
    with located("Name the study's file with --study, or mend this"):
        return study_from([store], stored_labels(store), cells)


def study_from(stores: Sequence[Store], labels: Table, cells: Sequence[Table]) -> Study:
    """A study of these cells, with the first store's heading and any store's measured data."""
    attributes = stores[0].attributes
    data = {
        name: store.array(f"{MEASURED}/{name}")[...]
        for name in {tables["data"]["values"] for tables in cells if "data" in tables}
        for store in stores
        if f"{MEASURED}/{name}/zarr.json" in store.skeleton.checksums
    }
    builder = CellBuilder(Path.cwd(), DataReader(Path.cwd(), data))
    heading = {key: attributes[key] for key in ("name", "description", "seed", "paper")}
    return Study(
        build(Heading, {**heading, "replications": max(store.replications for store in stores)}),
        Sweep(labels),
        [builder.experiment(tables) for tables in cells],
        build(Precision, attributes["precision"]) if attributes["precision"] else None,
    )


def stored_settings(store: Store) -> list[Table]:
    """Each cell's tables, with every default filled in."""
    return [json.loads(text) for text in store.array(SETTINGS)[...].tolist()]


def stored_labels(store: Store) -> dict[str, list[Any]]:
    return {key: store.array(key)[...].tolist() for key in store.attributes["sweep"]}


def stored_methods(store: Store) -> list[str]:
    return list(store.array("method")[...].tolist())
