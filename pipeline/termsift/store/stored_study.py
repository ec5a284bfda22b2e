"""Rebuild the study that a store holds, and name the code that this would import."""

import json
import re
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from termsift.settings import build
from termsift.store.creation import precision_table
from termsift.store.metadata import MEASURED, ZARR_JSON
from termsift.store.overlap import Overlap, in_stored_order, overlap, refuse_any, table_differences
from termsift.store.store import Store
from termsift.study.cells import CellBuilder
from termsift.study.data import DataReader
from termsift.study.document import StudySource, Table
from termsift.study.needs import Needs
from termsift.study.precision import Precision
from termsift.study.study import Heading, Study, load_study
from termsift.study.sweep import Sweep
from termsift_tasks.errors import TermsiftError, located

FINGERPRINTED_OPTION = re.compile(r'"(\w+)#[0-9a-f]{16}"')
CODE_KEYS = ("function", "estimator", "algorithm")


def study_of(store: Store, source: StudySource | None) -> tuple[Study, Overlap]:
    """Return the study that made a store: from `source`, or else rebuilt from the store itself.

    Some of its methods may have changed since.
    """
    if source is None:
        study = stored_study(store)
    else:
        study = load_study(source, store.replications, store.attributes["seed"])
        study = in_stored_order(study, store)
    found = overlap(study, store)
    old = {
        "methods": store.methods,
        "sweep": store.labels,
        "precision": store.attributes["precision"],
    }
    new = {
        "methods": study.methods,
        "sweep": study.sweep.listed_labels,
        "precision": precision_table(study),
    }
    refuse_any(
        f"{store.label} holds a different study. Name the one that made it.",
        [*table_differences(old, new), *found.differences],
    )
    return study, found


def stored_study(store: Store) -> Study:
    """Rebuild a store's study.

    This imports any functions that it names, looking first in the current folder.
    """
    check_options_are_held(store, "Pass the study itself from Python, as study=")
    with located("Name the study's file with --study, or mend this"):
        return study_from([store], store.labels, store.settings)


def check_options_are_held(store: Store, mend: str) -> None:
    if option := FINGERPRINTED_OPTION.search(json.dumps(store.settings)):
        raise TermsiftError(
            f"A function has an option of type {option[1]}, which a store cannot hold. {mend}."
        )


def code_named(tables: Any) -> list[str]:
    """Return each `module:function` that building these stored tables would import."""
    if isinstance(tables, list):
        return list(dict.fromkeys(name for table in tables for name in code_named(table)))
    if not isinstance(tables, dict):
        return []
    references = (tables[key] for key in CODE_KEYS if isinstance(tables.get(key), str))
    nested = [value for value in tables.values() if isinstance(value, dict)]
    return [name for name in references if ":" in name] + code_named(nested)


def in_words(code: Iterable[str]) -> str:
    """Quote names of code, so that a stranger's text cannot command the terminal."""
    return ", ".join(repr(name.partition("#")[0]) for name in code)


def study_from(
    stores: Sequence[Store], labels: Table, cells: Sequence[Table], folder: Path | None = None
) -> Study:
    """Build a study of these cells, with the first store's heading and any store's measured data.

    Any code that it needs is named first, and looked for in `folder`, or else the current one.
    """
    attributes, folder, code = stores[0].attributes, folder or Path.cwd(), code_named(list(cells))
    if code:
        print(
            f"Importing the code that the store names: {in_words(code)}.",
            file=sys.stderr,
            flush=True,
        )
    text = attributes.get("study_file", "") if len(stores) == 1 else ""
    needs = Needs(folder, text)
    for store in stores:
        needs.files |= store.attributes.get("files", {})
        needs.packages |= store.attributes.get("packages", {})
    data = {
        name: store.array(f"{MEASURED}/{name}")
        for name in {tables["data"]["values"] for tables in cells if "data" in tables}
        for store in stores
        if f"{MEASURED}/{name}/{ZARR_JSON}" in store.metadata.checksums
    }
    builder = CellBuilder(folder, DataReader(folder, data), code)
    heading = {key: attributes[key] for key in ("name", "description", "seed", "paper")}
    written = [store.attributes.get("written", {}) for store in stores[::-1]]
    return Study(
        build(Heading, {**heading, "replications": max(store.replications for store in stores)}),
        Sweep(labels),
        [builder.experiment(tables) for tables in cells],
        build(Precision, attributes["precision"]) if attributes["precision"] else None,
        {path: text for each in written for path, text in each.items()} if all(written) else {},
        left_out=frozenset(cell for cell, tables in enumerate(cells) if tables.get("left_out")),
        needs=needs,
    )
