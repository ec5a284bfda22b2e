"""Find the row that names a table's columns."""

import re
from collections.abc import Iterable, Sequence
from itertools import islice

from termsift.tables.columns import name_key
from termsift.tables.messages import option
from termsift.tables.options import TableOptions
from termsift_tasks.errors import TermsiftError, unknown

HEADER_WITHIN = 200  # rows
NUMERAL = r"[-+]?[.,]?\d[\d\Wetz]*"  # a number or a date, but no unit such as 1/s

Rows = dict[int, list[str]]


def top_rows(rows: Iterable[Sequence[str]], options: TableOptions) -> Rows:
    """The rows that may be the header, by their places."""
    start, stop = (options.header_row or 1) - 1, options.header_row or HEADER_WITHIN
    return {i: as_names(row) for i, row in islice(enumerate(rows), start, stop)}


def as_names(row: Iterable[str]) -> list[str]:
    return [cell.removeprefix("# ").strip() for cell in row]


def find_headers(readings: dict[str, Rows], name: str, options: TableOptions) -> dict[str, int]:
    """Find the fullest row with this name in each reading of a file. -1 means no header."""
    if options.header_row == 0:
        return dict.fromkeys(readings, -1)
    if options.header_row is None and re.fullmatch(r"[-+.,\d]+", name):
        raise TermsiftError(
            f"{name!r} may be a column's name or its number. Give the row of the names, or 0 "
            f"if there is none and the columns go by number, with {option('header_row', 'N')}."
        )
    headers, as_tag = {}, f"If {name!r} is a tag, name the tags' column with {option('tags')}."
    for reading, rows in readings.items():
        named = [i for i, row in rows.items() if name_key(name) in map(name_key, row)]
        with_numbers = [i for i in named if any(re.fullmatch(NUMERAL, c.lower()) for c in rows[i])]
        if named == with_numbers and len({tuple(rows[i]) for i in named}) > 2:
            raise TermsiftError(f"{name!r} stands in several rows of data. {as_tag}")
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
    found = unknown("column", name, max(guesses)[-1]) if guesses else "No row names the columns."
    raise TermsiftError(
        f"{found} If the header was not found, give {option('header_row')}, which is 0 to take "
        f"the columns by number, or {option('separator')}. {'' if options.tags else as_tag}".strip()
    )
