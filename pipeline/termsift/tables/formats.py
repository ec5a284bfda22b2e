"""From a file of any format, or a table in memory, to its columns."""

import csv
import warnings
import zlib
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet

from termsift.tables.array_files import array_columns
from termsift.tables.arrays import as_pandas, is_category
from termsift.tables.columns import Column, Table
from termsift.tables.delimited import read_delimited
from termsift.tables.header import as_names, find_headers, top_rows
from termsift.tables.messages import option
from termsift.tables.options import TableOptions
from termsift_tasks.errors import TermsiftError, unknown

DAMAGE = (OSError, ValueError, KeyError, EOFError, SyntaxError, BadZipFile, csv.Error, zlib.error)


def is_in_memory(source: Any) -> bool:
    return hasattr(source, "keys") or hasattr(type(source), "columns")


def read_table(source: Any, name: str, options: TableOptions) -> Table:
    """Read any table. `name` is a column's, and tells which header, sheet or arrays are meant."""
    if is_in_memory(source):
        return _from_memory(as_pandas(source), [])
    path = Path(source).expanduser()
    try:
        match path.suffix.lower():
            case ".parquet" | ".pq":
                return _from_memory(_parquet_frame(path), [])
            case ".mat" | ".npy" | ".npz":
                return _from_memory(*array_columns(path, name))
            case ".xlsx" | ".xlsm":
                return _read_workbook(path, name, options)
            case ".xls" | ".ods":
                raise TermsiftError("This kind of workbook is not read. Save it as .xlsx or .csv.")
            case ".gz" | ".bz2" | ".xz" | ".zip":
                raise TermsiftError("Compressed files are not read. Unpack it.")
        return read_delimited(path, name, options)
    except TermsiftError:
        raise
    except DAMAGE as error:
        if isinstance(error, OSError) and error.filename:
            raise TermsiftError(f"{error.strerror}. Check the path.") from None
        raise TermsiftError(
            f"It is cut short, damaged, or no {path.suffix} file ({error}). Copy or save it again."
        ) from None


def _from_memory(table: Any, notes: list[str]) -> Table:
    try:
        frame = pd.DataFrame(table)
    except ValueError:
        raise TermsiftError("The columns differ in shape. Give each one value a row.") from None
    named = list(frame.items())
    if frame.index.name is not None or not frame.index.equals(pd.RangeIndex(len(frame))):
        levels = map(frame.index.get_level_values, range(frame.index.nlevels))
        named[:0] = [(level.name or "", level.to_series()) for level in levels]
    rows = np.arange(len(frame)) + 1
    return Table([Column(str(name).strip(), _cells(column), rows) for name, column in named], notes)


def _cells(column: pd.Series) -> pa.Array:
    if is_category(column.dtype):  # whose codes must not pass for amounts
        column = column.astype("string").str.replace(r"^([-+.]?\d)", r"category \1", regex=True)
    if column.dtype.kind in "fiubM":
        return pa.chunked_array(pa.array(column)).combine_chunks()
    texts = pa.chunked_array(pa.array(column.astype("string").str.strip().fillna("nan")))
    return texts.cast("string").combine_chunks()


def _parquet_frame(path: Path) -> pd.DataFrame:
    """Read a Parquet file with its index, and with the numeric categories that Arrow loses."""
    with path.open("rb") as file:
        table = pyarrow.parquet.ParquetFile(file).read()
    saved, frame = (table.schema.pandas_metadata or {}).get("columns", ()), table.to_pandas()
    names = (column["name"] for column in saved if column["pandas_type"] == "categorical")
    return frame.astype({name: "category" for name in names if name in frame})


def _read_workbook(path: Path, name: str, options: TableOptions) -> Table:
    with warnings.catch_warnings(action="ignore"):  # about styles, which do not matter here
        book = pd.read_excel(path, sheet_name=None, header=None, dtype=object, na_filter=False)
    if options.sheet not in (None, *book):
        raise unknown("sheet", options.sheet, book)
    sheets = {
        title: sheet.astype("string").fillna("#ERROR")
        for title, sheet in book.items()
        if options.sheet in (None, title) and not sheet.empty
    }
    tops = {title: top_rows(sheet.to_numpy(), options) for title, sheet in sheets.items()}
    headers = find_headers(tops, name, options)
    if len(headers) > 1:
        raise TermsiftError(
            f"The sheets {', '.join(headers)} all have a column {name!r}. "
            f"Choose one with {option('sheet')}."
        )
    [(title, header)] = headers.items()
    sheet = sheets[title]
    names = as_names(sheet.iloc[header]) if header >= 0 else [f"c{j + 1}" for j in sheet]
    rows = np.arange(header + 1, len(sheet)) + 1
    columns = [Column(n, _cells(sheet[j][header + 1 :]), rows) for j, n in enumerate(names)]
    notes = [f"Of the {len(book)} sheets, {title!r} was read."] if len(book) > 1 else []
    return Table(columns, notes)
