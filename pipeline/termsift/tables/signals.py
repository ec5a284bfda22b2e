"""Take an output and its inputs from a table."""

import csv
from collections.abc import Sequence
from pathlib import Path
from zipfile import BadZipFile

import numpy as np
import pandas as pd

from termsift.tables.cells import name_key, read_cells
from termsift.tables.clock import check_order, labels_rows
from termsift.tables.numbers import decimal_mark, is_numeric, present, to_numbers
from termsift.tables.options import TableOptions, option
from termsift_tasks.arrays import Floats
from termsift_tasks.errors import TermsiftError, located, unknown

TOTALS = ("total", "totals", "grand total", "sum", "mean", "average")


def read_signals(
    path: str | Path,
    output: str,
    inputs: Sequence[str] | None,
    options: TableOptions,
    *,
    is_series: bool = True,
) -> tuple[tuple[str, ...], Floats]:
    """The names, with the output first, and (signals, samples) with NaN for a missing value.

    Args:
        inputs: None means every other column of numbers. A name that is given keeps the
            caller's spelling, whatever its letter case in the file.
        is_series: the rows follow one another in time, so that it matters where one is absent.
    """
    with located(str(path)):
        table, separator = _read(Path(path).expanduser(), output, options)
        table = _without_empty_rows(table, options.empty_rows if is_series else "skip")
        _check_row_lengths(table, separator)
        _check_no_total(table)
        if is_series:
            check_order(table)
        names, columns = _choose_columns(table, output, inputs, options, is_series)
        decimal = options.decimal or decimal_mark(columns, separator)
        values = [to_numbers(cells, decimal, options).reindex(table.index) for cells in columns]
        return names, _without_footer(np.array(values))


def _read(path: Path, output: str, options: TableOptions) -> tuple[pd.DataFrame, str | None]:
    try:
        return read_cells(path, output, options)
    except TermsiftError:
        raise
    except OSError as error:
        raise TermsiftError(f"{error.strerror or error}. Check the path.") from None
    except (ValueError, KeyError, BadZipFile, csv.Error) as error:
        raise TermsiftError(f"It is damaged, or not a {path.suffix} file ({error}).") from None


def _without_empty_rows(table: pd.DataFrame, treatment: str | None) -> pd.DataFrame:
    is_empty = (table.fillna("") == "").all(axis="columns")
    if is_empty.all():
        raise TermsiftError(f"There are no rows under the header. Check {option('header_row')}.")
    filled = table.index[~is_empty]
    table = table.loc[filled[0] : filled[-1]]
    if treatment == "gap":
        return table.mask(is_empty.loc[table.index], "", axis="index")
    if treatment is None:
        # A blank line has fewer cells than a sample, but a row of empty cells may be a lost one.
        could_be_sample = table.iloc[:, 1:].notna().all(axis="columns")
        for row in table.index[is_empty.loc[table.index] & could_be_sample]:
            raise TermsiftError(
                f"Row {row} is empty, and may be a lost sample. Say whether to skip such rows or "
                f"to keep lags from crossing them, with {option('empty_rows', 'skip|gap')}."
            )
    return table.loc[filled]


def _check_row_lengths(table: pd.DataFrame, separator: str | None) -> None:
    """A row of another length than the header's may have its values under the wrong names."""
    if separator is None:
        return
    width = max(j for j, name in enumerate(table.columns, 1) if name)
    is_uneven = (table.iloc[:, width:].fillna("") != "").any(axis="columns")
    if separator == " ":
        is_uneven |= table.iloc[:, width - 1].isna()
    for row in table.index[is_uneven]:
        raise TermsiftError(
            f"Split at {separator!r}, row {row} has {table.loc[row].count()} cells and the header "
            f"has {width} names. Correct the file, or give {option('separator')} or "
            f"{option('header_row')}."
        )


def _check_no_total(table: pd.DataFrame) -> None:
    for _, cells in table.items():
        words = cells.fillna("").tail(100).str.lower().str.rstrip(":")
        # Further up, such a word is a category's name.
        if words.iloc[-1] in TOTALS and not words.iloc[:-3].isin(TOTALS).any():
            raise TermsiftError(
                f"Row {table.index[-1]} is labelled {cells.iloc[-1]!r}, so it is no sample. "
                "Delete it, or change its label."
            )


def _without_footer(values: Floats) -> Floats:
    """A note under the table leaves rows that have no value in any of these columns."""
    return values[:, : np.flatnonzero(~np.isnan(values).all(axis=0))[-1] + 1]


def _choose_columns(
    table: pd.DataFrame,
    output: str,
    inputs: Sequence[str] | None,
    options: TableOptions,
    is_series: bool,
) -> tuple[tuple[str, ...], list[pd.Series]]:
    header = [str(name) for name in table.columns]
    names = [name.strip() for name in (output, *(inputs or ()))]
    places = [_place(header, name) for name in names]
    if len(set(places)) < len(places):
        raise TermsiftError(f"A column stands twice among {', '.join(names)}. Name each once.")
    columns = [present(table.iloc[:, j], options) for j in places]
    for name, cells in zip(names, columns, strict=True):
        if cells.empty:
            raise TermsiftError(f"The column {name!r} has no values. Choose another.")
    for j, name in enumerate(header if inputs is None else ()):
        if j in places or labels_rows(name, table.iloc[:, j], is_series):
            continue
        if is_numeric(cells := present(table.iloc[:, j], options)):
            names.append(header[_place(header, name)])
            columns.append(cells)
    return tuple(names), columns


def _place(header: list[str], name: str) -> int:
    places = [j for j, other in enumerate(header) if other == name] or [
        j for j, other in enumerate(header) if name_key(other) == name_key(name)
    ]
    if not places:
        raise unknown("column", name, filter(None, header))
    if len(places) > 1:
        raise TermsiftError(f"{len(places)} columns are named {name!r}. Rename all but one.")
    return places[0]
