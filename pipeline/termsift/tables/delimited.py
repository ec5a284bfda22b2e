"""Text files: the first rows show the separator and the header, and Arrow parses the rest."""

import contextlib
import csv
import re
import statistics
from collections.abc import Iterable, Iterator
from functools import reduce
from itertools import chain, islice, zip_longest
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from termsift.tables.columns import SAMPLED, Column, Table
from termsift.tables.header import HEADER_WITHIN, as_names, find_headers, top_rows
from termsift.tables.messages import option
from termsift.tables.numbers import MISSING, QUANTITY, proven_mark
from termsift.tables.options import TableOptions
from termsift_tasks.errors import TermsiftError

SEPARATORS = ("\t", ";", ",", "|", " ")
BLOCK_BYTES = 1 << 26  # which no row may exceed


def read_delimited(path: Path, name: str, options: TableOptions) -> Table:
    """Read a text file. `name` is that of a column, and tells the header from a title."""
    lines = _lines(path, options, 0, (options.header_row or HEADER_WITHIN) + HEADER_WITHIN)
    csv.field_size_limit(max(csv.field_size_limit(), BLOCK_BYTES))  # a wide row may be one field
    separator, header = _dialect(lines, name, options)
    first, *rows = _split(["", *lines][header + 1 :], separator)
    width = statistics.mode([len(row) for row in rows if any(row)] or [1])
    start = header + 1 + "".join(first).count("\n")  # a name may have a line break
    decimal = _evident_mark(rows, separator, options) if ' "' not in "".join(lines[start:]) else ""
    cells = _as_values(path, start, separator, width, decimal, options) if decimal else []
    if not cells:
        decimal, cells = "", _as_text(_lines(path, options, start, None), separator, width)
    numbers = header + 2 + np.arange(len(cells[0]))
    names = as_names(first) or [f"c{j + 1}" for j in range(width)]
    cells += [pa.nulls(len(numbers), pa.string())] * (len(names) - len(cells))
    columns = [
        Column(name, values, numbers) for name, values in zip_longest(names, cells, fillvalue="")
    ]
    columns = [_trimmed(c, separator, width) if c.is_text else c for c in columns]
    return Table(columns, [], separator, decimal)


def _lines(path: Path, options: TableOptions, start: int, stop: int | None) -> list[str]:
    try:
        with path.open(encoding=options.encoding) as file:
            lines = chain([file.readline().removeprefix("\ufeff")], file)
            return [line.removesuffix("\n") for line in islice(lines, start, stop)]
    except UnicodeError, LookupError:
        raise TermsiftError(
            f"It cannot be read as {options.encoding} text. Give its encoding, such as cp1252 or "
            f"utf-16, with {option('encoding')}."
        ) from None


def _dialect(lines: list[str], name: str, options: TableOptions) -> tuple[str, int]:
    """The separator, and the header's place."""
    separators = [options.delimiter] if options.delimiter else SEPARATORS
    # Line by line, since a stray quotation mark in a title must not swallow the table.
    tops = {s: top_rows((next(_split([line], s)) for line in lines), options) for s in separators}
    headers = find_headers(tops, name, options)

    def fitness(separator: str) -> tuple[bool, bool, int]:
        """A title splits at its spaces too, so spaces are the last resort."""
        header = headers[separator]
        below = lines[header + 1 :] if header >= 0 else lines[::-1]
        rows = islice(_split(filter(str.strip, below), separator), 20)
        splits_data = statistics.mode([len(row) > 1 for row in rows] or [False])
        width = len(tops[separator].get(header, ()))
        return splits_data and width != 1, separator != " ", width

    separator = max(headers, key=fitness)
    return separator, headers[separator]


def _split(lines: Iterable[str], separator: str) -> Iterator[list[str]]:
    if separator == " ":
        # A header may be written as a comment.
        lines = (" ".join(s.removeprefix("" if i else "#").split()) for i, s in enumerate(lines))
    return csv.reader((f"{line}\n" for line in lines), delimiter=separator, skipinitialspace=True)


def _evident_mark(rows: list[list[str]], separator: str, options: TableOptions) -> str:
    """The decimal mark, if the first rows leave no doubt of it."""
    top = (cell.strip().lower() for row in rows for cell in row[:SAMPLED])
    cells = [cell for cell in top if re.fullmatch(QUANTITY, cell)]
    with contextlib.suppress(TermsiftError):
        mark = options.decimal or proven_mark(cells, separator)
        return mark if separator == "," or any(mark in cell for cell in cells) else ""
    return ""


def _as_values(
    path: Path, start: int, separator: str, width: int, decimal: str, options: TableOptions
) -> list[pa.Array]:
    """Numbers and dates as such, or nothing if a row is empty or does not have the `width`."""
    if separator == " " or not separator.isascii():
        return []
    markers = [*MISSING, *map(str.upper, MISSING), *options.missing]
    convert = {"decimal_point": decimal, "null_values": markers}
    with contextlib.suppress(pa.ArrowInvalid, UnicodeError):
        cells = _parsed(path, separator, width, convert, skip_rows=start, encoding=options.encoding)
        if pa.binary() in (column.type for column in cells):  # which is not in that encoding
            return []
        is_filled = reduce(pc.or_, map(_is_filled, cells))
        count = is_filled.true_count  # the last rows may be empty
        return [column[:count] for column in cells] if pc.all(is_filled[:count]).as_py() else []
    return []


def _is_filled(cells: pa.Array) -> pa.Array:
    is_text = pa.types.is_string(cells.type)
    return pc.not_equal(pc.ascii_trim_whitespace(cells), "") if is_text else cells.is_valid()


def _as_text(lines: list[str], separator: str, width: int) -> list[pa.Array]:
    """Each cell's text. Arrow hands back the rows that do not have the usual `width`."""
    odd_rows: dict[int, list[str]] = {}

    def set_aside(row: pyarrow.csv.InvalidRow) -> str:
        odd_rows[row.number - 1] = next(csv.reader([row.text + "\n"], delimiter=separator))
        return "skip"

    lines = [" ".join(line.split()) for line in lines] if separator == " " else lines
    # Arrow would fill a blank line with empty cells, and the two mean different things.
    body = "\n".join([line or '""' for line in lines or [""]]) + "\n"
    if ' "' in body:  # Arrow knows quotation marks only at a cell's start
        body = re.sub(f'{re.escape(separator)} +"', lambda _: f'{separator}"', body)
    if not separator.isascii():  # Arrow splits at one byte
        body, separator = body.replace(separator, "\x1f"), "\x1f"
    convert = {"column_types": dict.fromkeys(map(str, range(width)), pa.string())}
    cells = _parsed(pa.py_buffer(body.encode()), separator, width, convert, set_aside)
    is_odd = np.isin(np.arange(len(cells[0]) + len(odd_rows)), list(odd_rows))
    order = np.argsort(np.argsort(is_odd, kind="stable"), kind="stable")
    widest = max(map(len, odd_rows.values()), default=0)
    cells += [pa.nulls(len(cells[0]), pa.string())] * (widest - width)
    return [
        pa.concat_arrays([usual, pa.array(odd, pa.string())]).take(order)
        for usual, *odd in zip_longest(cells, *odd_rows.values())
    ]


def _parsed(
    source: Any, separator: str, width: int, convert: Any, set_aside: Any = None, **reading: Any
) -> list[pa.Array]:
    names = list(map(str, range(width)))
    table = pyarrow.csv.read_csv(
        source,
        pyarrow.csv.ReadOptions(
            column_names=names, use_threads=False, block_size=BLOCK_BYTES, **reading
        ),
        pyarrow.csv.ParseOptions(
            delimiter=separator,
            newlines_in_values=True,
            ignore_empty_lines=False,
            invalid_row_handler=set_aside,
        ),
        pyarrow.csv.ConvertOptions(**convert),
    )
    return [column.combine_chunks() for column in table.columns]


def _trimmed(column: Column, separator: str, width: int) -> Column:
    """A note may have several lines, but stray quotation marks enclose whole rows of numbers."""
    broken = column.part(np.asarray(pc.match_substring(column.cells, "\n").fill_null(False)))
    is_wide = pc.count_substring(broken.cells, separator).to_numpy() >= width - 1
    edge = rf"\x{{{ord(separator):x}}}\n"
    has_numbers = broken.matches(rf"(?s)(?:.*[{edge}])? *[-+.,\de]*\d *(?:[{edge}].*)?")
    is_open = np.isin(broken.rows, column.rows[-1:]) & broken.matches(r"(?s).*\n.*\n")
    for row in broken.rows[(is_wide & has_numbers) | is_open]:
        raise TermsiftError(
            f'A quotation mark (") in row {row} is not closed there, so later rows would be lost '
            "in its cell. Remove it, or keep the cell on one line."
        )
    return column.with_cells(pc.utf8_trim_whitespace(column.cells))
