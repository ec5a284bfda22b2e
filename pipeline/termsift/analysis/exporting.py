"""`export`: the finished replications as one tidy table."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray
from pyarrow.csv import CSVWriter
from pyarrow.parquet import ParquetWriter

from termsift.analysis.display.sheet import spreadsheet_text
from termsift.analysis.files import output_path, replacing
from termsift.analysis.results import Block, Source, as_results, is_given
from termsift.analysis.scan import each_block
from termsift.store.location import Location
from termsift_tasks.arrays import Ints
from termsift_tasks.errors import TermsiftError, unknown
from termsift_tasks.replication.variables import VARIABLES, Status

ROWS = {"replication": "status", "term": "selected", "generation": "best_score"}  # what each needs
STATUSES = np.array([status.name.lower() for status in Status], object)


def export(
    results: Source, out: Location | None = None, by: str = "replication"
) -> pd.DataFrame | None:
    """One row for each cell, method and finished replication.

    Args:
        results: a store's path, or a dataset of results or a selection of it.
        out: a .csv or .parquet file, which is written a block at a time. Without one, the table
            is returned as a DataFrame.
        by: `term` or `generation` gives a row for each of those too, with their variables.
    """
    path = None if out is None else output_path(out, (".csv", ".parquet"))
    opened = as_results(results)
    if by not in ROWS:
        raise unknown("kind of row", by, ROWS)
    if ROWS[by] not in opened.variables:
        raise TermsiftError(f"These results have nothing by {by}. Export them by replication.")
    is_csv = path is not None and path.suffix.lower() == ".csv"
    rows = partial(_rows, by, spreadsheet_text if is_csv else str)
    parts = each_block(rows, opened.blocks(by_cell=True))
    if path is None:
        return pa.concat_tables(parts).to_pandas()
    first = next(parts)
    kind = CSVWriter if is_csv else ParquetWriter
    with replacing(path) as draft, draft.open("wb") as file, kind(file, first.schema) as writer:
        writer.write_table(first)
        for part in parts:
            writer.write_table(part)
    return None


def _rows(by: str, guard: Callable[[str], str], block: Block) -> pa.Table:
    def taken(labels: NDArray[Any], places: Ints) -> pa.Array:
        is_text = labels.dtype.kind in "OTU"
        return pa.array(map(guard, labels) if is_text else labels).take(places)

    results, further = block.results, None if by == "replication" else by
    finished = block.counted | (block["status"] == Status.DIVERGED.value)
    kept = is_given(block[ROWS[by]]) if further else finished
    runs, replications, *others = np.nonzero(kept)
    columns = {name: taken(own, runs) for name, own in results.run_labels(block.runs).items()}
    columns["replication"] = results.labels("replication")[block.replications][replications]
    if further:
        columns[by] = taken(results.labels(by), others[0])
    else:
        columns["status"] = taken(STATUSES, block["status"][kept])
    for name in (n for n in results.variables if VARIABLES[n].by == further and n != "status"):
        values = block[name][kept]
        if name == "error":
            columns[name] = pa.array([guard(text) or None for text in values], pa.string())
        else:
            columns[name] = pa.array(values, mask=~is_given(values))
    return pa.table(columns)
