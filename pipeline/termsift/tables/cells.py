"""From a file to its cells, named by the header and indexed by their rows in the file."""

import csv
import warnings
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice, zip_longest
from pathlib import Path
from typing import Any

import pandas as pd

from termsift.tables.options import TableOptions, option
from termsift_tasks.errors import TermsiftError, unknown

SEPARATORS = ("\t", ";", ",", "|", " ")
HEADER_WITHIN = 200  # rows
ROWS_AT_ONCE = 20_000


def name_key(name: object) -> str:
    return " ".join(str(name).split()).casefold()


def read_cells(path: Path, output: str, options: TableOptions) -> tuple[pd.DataFrame, str | None]:
    """The cells under the header, and a text file's separator.

    A cell is NA where its row ended early, and "" where it is empty.
    """
    if path.suffix.lower() in (".parquet", ".pq"):
        table = pd.read_parquet(path)
        table = table.reset_index(drop=table.index.names == [None])
        return table.astype("string").fillna("").set_axis(range(1, len(table) + 1)), None
    if path.suffix.lower() in (".xlsx", ".xlsm"):
        return _read_workbook(path, output, options), None
    if path.suffix.lower() in (".xls", ".ods"):
        raise TermsiftError("This kind of workbook is not read. Save it as .xlsx or .csv.")
    return _read_text(path, output, options)


def _read_workbook(path: Path, output: str, options: TableOptions) -> pd.DataFrame:
    with warnings.catch_warnings(action="ignore"):  # about styles, which do not matter here
        book = pd.read_excel(path, sheet_name=None, header=None, dtype=object, na_filter=False)
    if options.sheet is not None:
        if options.sheet not in book:
            raise unknown("sheet", options.sheet, book)
        book = {options.sheet: book[options.sheet]}
    sheets = {name: sheet.astype("string").fillna("#ERROR") for name, sheet in book.items()}
    tops = {name: _top(sheet.itertuples(index=False), options) for name, sheet in sheets.items()}
    headers = _find_headers(tops, output)
    if len(headers) > 1:
        raise TermsiftError(
            f"The sheets {', '.join(headers)} all have a column {output!r}. "
            f"Choose one with {option('sheet')}."
        )
    [(name, header)] = headers.items()
    return _under_header(sheets[name].iloc[header:], header)


def _read_text(path: Path, output: str, options: TableOptions) -> tuple[pd.DataFrame, str]:
    try:
        text = path.read_text(encoding=options.encoding)
    except (UnicodeError, LookupError):
        raise TermsiftError(
            f"It cannot be read as {options.encoding} text. Give its encoding, such as cp1252 or "
            f"utf-16, with {option('encoding')}."
        ) from None
    lines = text.removeprefix("\ufeff").split("\n")
    separators = [options.delimiter] if options.delimiter else SEPARATORS
    top = lines[: options.header_row or HEADER_WITHIN]
    # Line by line, since a stray quotation mark in a title must not swallow the table.
    tops = {s: _top((next(_split([line], s)) for line in top), options) for s in separators}
    headers = _find_headers(tops, output)

    def fitness(separator: str) -> tuple[bool, bool, int]:
        """A title splits at its spaces too, so spaces are the last resort."""
        below = filter(str.strip, islice(lines, headers[separator] + 1, None))
        splits_data = len(next(_split(below, separator), [])) > 1
        width = len(tops[separator][headers[separator]])
        return splits_data and width > 1, separator != " ", width

    separator = max(headers, key=fitness)
    rows = (row or [""] for row in _split(lines[headers[separator] :], separator))
    parts = iter(lambda: list(islice(rows, ROWS_AT_ONCE)), [])
    cells = pd.concat(pd.DataFrame(dict(enumerate(zip_longest(*p))), dtype="string") for p in parts)
    if any(cell.count("\n") > 1 and cell.endswith("\n") for cell in cells.iloc[-1].dropna()):
        raise TermsiftError('A quotation mark (") is never closed. Remove it or close it.')
    return _under_header(cells, headers[separator]), separator


def _split(lines: Iterable[str], separator: str) -> Iterator[list[str]]:
    if separator == " ":
        lines = (" ".join(line.removeprefix("#").split()) for line in lines)
    return csv.reader((f"{line}\n" for line in lines), delimiter=separator, skipinitialspace=True)


def _top(rows: Iterable[Sequence[Any]], options: TableOptions) -> dict[int, list[str]]:
    """The rows that may be the header."""
    start, stop = (options.header_row or 1) - 1, options.header_row or HEADER_WITHIN
    return {i: _names(row) for i, row in islice(enumerate(rows), start, stop)}


def _names(row: Iterable[Any]) -> list[str]:
    return ["" if pd.isna(cell) else cell.removeprefix("# ").strip() for cell in row]


def _find_headers(readings: dict[str, dict[int, list[str]]], output: str) -> dict[str, int]:
    """In each reading of the file that has one, the fullest row that names the output."""
    headers = {}
    for reading, rows in readings.items():
        named = [i for i, row in rows.items() if name_key(output) in map(name_key, row)]
        if named:
            headers[reading] = min((-sum(map(bool, rows[i])), i) for i in named)[1]
    if headers:
        return headers
    # Of the rows that hold only words, the one as wide as the table is probably the header.
    guesses = [
        (len(row) in map(len, list(rows.values())[-2:]), len(row), -i, [c for c in row if c])
        for rows in readings.values()
        for i, row in rows.items()
        if any(row) and all(any(map(str.isalpha, cell)) for cell in row if cell)
    ]
    found = unknown("column", output, max(guesses)[-1]) if guesses else "No row names the columns."
    raise TermsiftError(
        f"{found} If the header was not found, give {option('header_row')} "
        f"or {option('separator')}."
    )


def _under_header(cells: pd.DataFrame, header: int) -> pd.DataFrame:
    body = cells.iloc[1:].apply(lambda column: column.str.strip())
    body = body.set_axis(range(header + 2, header + 1 + len(cells)))
    return body.set_axis(_names(cells.iloc[0]), axis="columns")
