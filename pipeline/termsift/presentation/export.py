"""`export`: the finished replications as one tidy table, and how any file is written whole."""

import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray
from pyarrow.csv import CSVWriter
from pyarrow.parquet import ParquetWriter

from termsift.analysis.moments import is_given
from termsift.analysis.results import ChunkData, ResultsLike, as_results
from termsift.analysis.scan import each_chunk
from termsift.presentation.text_tables import spreadsheet_text
from termsift.store.files import Location
from termsift_tasks.arrays import Ints
from termsift_tasks.errors import TermsiftError, unknown
from termsift_tasks.replication.variables import Status

ROWS = {"replication": "status", "term": "selected", "generation": "best_score"}  # what each needs
STATUSES = np.array([status.name.lower() for status in Status], object)


def export(
    results: ResultsLike, out: Location | None = None, by: str = "replication"
) -> pd.DataFrame | None:
    """One row for each cell, method and finished replication.

    Args:
        results: a store's path, or a dataset of results or a selection of it.
        out: a .csv or .parquet file, which is written a chunk at a time. Without one, the table
            is returned as a DataFrame.
        by: `term` or `generation` gives a row for each of those too, with their variables.

    Examples:
        >>> study = {"preset": "samad", "methods": {"fsp": {}, "exchange": {}}}
        >>> results = termsift.run(study, replications=20)
        >>> termsift.export(results)[["method", "replication", "missed"]].tail(2)
              method  replication  missed
        38  exchange           18       0
        39  exchange           19       0
    """
    path = None if out is None else output_path(out, (".csv", ".parquet"))
    opened = as_results(results)
    if by not in ROWS:
        raise unknown("kind of row", by, ROWS)
    if ROWS[by] not in opened.variables:
        raise TermsiftError(f"These results have nothing by {by}. Export them by replication.")
    is_csv = path is not None and path.suffix.lower() == ".csv"
    rows = partial(_rows, by, spreadsheet_text if is_csv else str)
    parts = each_chunk(rows, opened.chunks(by_cell=True))
    if path is None:
        return pa.concat_tables(parts).to_pandas()
    first = next(parts)
    kind = CSVWriter if is_csv else ParquetWriter
    with replacing(path) as draft, draft.open("wb") as file, kind(file, first.schema) as writer:
        writer.write_table(first)
        for part in parts:
            writer.write_table(part)
    return None


def output_path(location: Location, suffixes: Sequence[str]) -> Path:
    """Check a path before the work starts. Its suffix keeps a slip from replacing a study file."""
    path = Path(location).expanduser()
    if path.suffix.lower() not in suffixes:
        raise TermsiftError(f"The name {str(path)!r} should end in {' or '.join(suffixes)}.")
    if path.is_dir():
        raise TermsiftError(f"{path} is a folder. Name a file.")
    if not path.parent.is_dir():
        raise TermsiftError(f"There is no folder {path.parent}. Make it, or choose another.")
    return path


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A file to write, which takes the place of `path` if all goes well."""
    draft = path.with_name(f".{uuid.uuid4().hex}{path.suffix}")
    try:
        yield draft
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def _rows(by: str, guard: Callable[[str], str], chunk: ChunkData) -> pa.Table:
    def taken(labels: NDArray[Any], places: Ints) -> pa.Array:
        is_text = labels.dtype.kind in "OTU"
        return pa.array(map(guard, labels) if is_text else labels).take(places)

    results, further = chunk.results, None if by == "replication" else by
    finished = chunk.counted | (chunk["status"] == Status.DIVERGED.value)
    kept = is_given(chunk[ROWS[by]]) if further else finished
    runs, replications, *others = np.nonzero(kept)
    columns = {name: taken(values, runs) for name, values in results.run_labels(chunk.runs).items()}
    columns["replication"] = results.labels("replication")[chunk.replications][replications]
    if further:
        columns[by] = taken(results.labels(by), others[0])
    else:
        columns["status"] = taken(STATUSES, chunk["status"][kept])
    names = (name for name, record in results.variables.items() if record.by == further)
    for name in (name for name in names if name != "status"):
        values = chunk[name][kept]
        if results.variables[name].dtype == "T":
            columns[name] = pa.array([guard(text) or None for text in values], pa.string())
        else:
            columns[name] = pa.array(values, mask=~is_given(values))
    return pa.table(columns)
