"""Text files: the first rows show the separator and the header, and Arrow parses the rest."""

import csv
import re
import statistics
from collections.abc import Iterable, Iterator
from itertools import zip_longest
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from termsift.tables.columns import Column, Table
from termsift.tables.header import HEADER_WITHIN, as_names, find_headers, top_rows
from termsift.tables.messages import option
from termsift.tables.options import TableOptions
from termsift_tasks.errors import TermsiftError

SEPARATORS = ("\t", ";", ",", "|", " ")
BLOCK_BYTES = 1 << 26  # which no row may exceed


def read_delimited(path: Path, name: str, options: TableOptions) -> Table:
    """`name` is that of a column, and tells the header from a title."""
    try:
        text = path.read_text(encoding=options.encoding).removeprefix("\ufeff")
    except (UnicodeError, LookupError):
        raise TermsiftError(
            f"It cannot be read as {options.encoding} text. Give its encoding, such as cp1252 or "
            f"utf-16, with {option('encoding')}."
        ) from None
    csv.field_size_limit(max(csv.field_size_limit(), len(text)))  # a wide row may be one field
    count = (options.header_row or HEADER_WITHIN) + HEADER_WITHIN
    lines = text.split("\n", count)[:count]
    separator, header = _dialect(lines, name, options)
    first, *rows = _split(["", *lines][header + 1 :], separator)
    width = statistics.mode([len(row) for row in rows if any(row)] or [1])
    # Where a name has a line break, the header has several lines.
    below = header + 1 + "".join(first).count("\n")
    body = text[sum(len(line) + 1 for line in lines[:below]) :]
    if separator == " ":
        body = "\n".join(" ".join(line.split()) for line in body.split("\n"))
    cells = _parse(body, separator, width)
    numbers = header + 2 + np.arange(len(cells[0]))
    names = as_names(first) or [f"c{j + 1}" for j in range(width)]
    cells += [pa.nulls(len(numbers), pa.string())] * (len(names) - len(cells))
    columns = [Column(name, own, numbers) for name, own in zip_longest(names, cells, fillvalue="")]
    for column in columns if '"' in body else ():
        _check_quotes(column, separator, width)
    trimmed = [c._replace(cells=pc.utf8_trim_whitespace(c.cells)) for c in columns]
    return Table(trimmed, [], separator)


def _dialect(lines: list[str], name: str, options: TableOptions) -> tuple[str, int]:
    """The separator, and the header's place."""
    separators = [options.delimiter] if options.delimiter else SEPARATORS
    # Line by line, since a stray quotation mark in a title must not swallow the table.
    tops = {s: top_rows((next(_split([line], s)) for line in lines), options) for s in separators}
    headers = find_headers(tops, name, options)

    def fitness(separator: str) -> tuple[bool, bool, int]:
        """A title splits at its spaces too, so spaces are the last resort."""
        header = headers[separator]
        below = filter(str.strip, lines[header + 1 :] if header >= 0 else lines[::-1])
        splits_data = len(next(_split(below, separator), [])) > 1
        width = len(tops[separator].get(header, ()))
        return splits_data and width != 1, separator != " ", width

    separator = max(headers, key=fitness)
    return separator, headers[separator]


def _split(lines: Iterable[str], separator: str) -> Iterator[list[str]]:
    if separator == " ":
        # A header may be written as a comment.
        lines = (" ".join(s.removeprefix("" if i else "#").split()) for i, s in enumerate(lines))
    return csv.reader((f"{line}\n" for line in lines), delimiter=separator, skipinitialspace=True)


def _parse(body: str, separator: str, width: int) -> list[pa.Array]:
    """Each column's text. Arrow hands back the rows that do not have the usual `width`."""
    odd_rows: dict[int, list[str]] = {}

    def set_aside(row: pyarrow.csv.InvalidRow) -> str:
        odd_rows[row.number - 1] = next(csv.reader([row.text + "\n"], delimiter=separator))
        return "skip"

    # Arrow would fill a blank line with empty cells, and the two mean different things.
    body = f"\n{body}".replace("\n\n", '\n""\n').replace("\n\n", '\n""\n')[1:] or '""'
    if ' "' in body:  # Arrow knows quotation marks only at a cell's start
        body = re.sub(f'{re.escape(separator)} +"', lambda _: f'{separator}"', body)
    if not separator.isascii():  # Arrow splits at one byte
        body, separator = body.replace(separator, "\x1f"), "\x1f"
    names = list(map(str, range(width)))
    table = pyarrow.csv.read_csv(
        pa.py_buffer((body if body.endswith("\n") else f"{body}\n").encode()),
        pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=BLOCK_BYTES),
        pyarrow.csv.ParseOptions(
            delimiter=separator, newlines_in_values=True, invalid_row_handler=set_aside
        ),
        pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
    )
    if not odd_rows:
        return [column.combine_chunks() for column in table.columns]
    is_odd = np.zeros(len(table) + len(odd_rows), bool)
    is_odd[list(odd_rows)] = True
    order = np.argsort(np.argsort(is_odd, kind="stable"), kind="stable")
    blank = pa.chunked_array([pa.nulls(len(table), pa.string())])
    return [
        pa.concat_arrays(
            [*(blank if usual is None else usual).chunks, pa.array(odd, pa.string())]
        ).take(order)
        for usual, *odd in zip_longest(table.columns, *odd_rows.values())
    ]


def _check_quotes(column: Column, separator: str, width: int) -> None:
    """A note may have several lines, but stray quotation marks enclose whole rows of numbers."""
    broken = column.part(np.asarray(pc.match_substring(column.cells, "\n").fill_null(False)))
    is_wide = pc.count_substring(broken.cells, separator).to_numpy() >= width - 1
    edge = rf"\x{{{ord(separator):x}}}\n"
    has_numbers = broken.matches(rf"(?s)(?:.*[{edge}])? *[-+.,\de]*\d *(?:[{edge}].*)?")
    is_open = (broken.rows == column.rows[-1]) & broken.matches(r"(?s).*\n.*\n")
    for row in broken.rows[(is_wide & has_numbers) | is_open]:
        raise TermsiftError(
            f'A quotation mark (") in row {row} is not closed there, so later rows would be lost '
            "in its cell. Remove it, or keep the cell on one line."
        )
