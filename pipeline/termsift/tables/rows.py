"""Tell a table's samples from its comments, empty rows, units, remarks and totals."""

from typing import NamedTuple

import numpy as np
import pyarrow.compute as pc

from termsift.tables.columns import Column, Table
from termsift.tables.header import NUMERAL
from termsift.tables.messages import listed, option
from termsift.tables.numbers import is_numeric, with_nulls
from termsift.tables.options import TableOptions
from termsift_tasks.arrays import Flags, Floats, Ints
from termsift_tasks.errors import TermsiftError

SPREADSHEET_ERROR = "#(?:[A-Z/0]+[!?]|N/A|ERROR)"
SUMMARY = r"(?:totals?|sum|mean|average|avg|median|count|min|max|sd|std|stdev)\W*"
SUBTOTAL = r"(?:sub-?totals?|.+ totals?|totals? .+)\W*"
MARGIN = 10  # rows at either end, which may hold units or totals
LONGEST_REMARK = 200  # rows


class Skipped(NamedTuple):
    """The numbers of the rows that lie among a table's samples and are none."""

    comments: Ints
    blank_lines: Ints
    empty_rows: Ints  # as wide as a sample, so perhaps a lost one


def sample_rows(
    table: Table, named: list[int], uses_all: bool, options: TableOptions
) -> tuple[list[Column], Skipped]:
    """The columns with only their samples. `named` are the places of those that the user named."""
    columns, separator = table.columns, table.separator
    first, rows = columns[0], columns[0].rows
    # Only a table that is all text has empty rows. In any other, they are missing values.
    is_filled = _is_filled(columns) if all(c.is_text for c in columns) else rows > 0
    is_comment = np.zeros_like(is_filled)
    if first.is_text and (is_comment := first.matches("(?s)(?:#|%|//).*")).any():
        is_comment = is_comment & ~first.matches(SPREADSHEET_ERROR)
        is_comment &= is_comment.sum() < 0.9 * is_filled.sum()  # labels such as #12 are none
    is_sample = is_filled & ~is_comment
    if not is_sample.any():
        raise TermsiftError(f"There are no rows under the header. Check {option('header_row')}.")
    if is_comment.any():
        table.notes.append(f"Passed over as a comment: row {listed(rows[is_comment].tolist())}.")
    width = max(j for j, column in enumerate(columns, 1) if column.name)
    is_short = ~columns[width - 1].is_known & (width > 1) & columns[width - 1].is_text
    # A row of another length than the header's may have its values under the wrong names.
    is_uneven = is_sample & (_is_filled(columns[width:]) | (is_short & (separator == " ")))
    for place in np.flatnonzero(is_uneven) if separator else ():
        count = sum(column.cells[place].is_valid for column in columns)
        raise TermsiftError(
            f"Split at {separator!r}, row {rows[place]} has {count} cells and the header has "
            f"{width} names. Correct the file, or give {option('separator')} or "
            f"{option('header_row')}."
        )
    is_inside = (rows > rows[is_sample][0]) & (rows < rows[is_sample][-1])
    kinds = (is_comment, ~is_filled & is_short, ~is_filled & ~is_short)
    columns = [with_nulls(c if is_sample.all() else c.part(is_sample), options) for c in columns]
    columns = _without_margins(columns, named, uses_all, table.notes)
    _check_no_summary(columns)
    return columns, Skipped(*(rows[is_inside & is_kind] for is_kind in kinds))


def check_no_sum(output: Floats, rows: Ints) -> None:
    """A total may have no label, or one in another language."""
    last, above = output[-1], np.nan_to_num(output[:-1])
    with np.errstate(all="ignore"):
        if abs(last) > 3 * abs(above).max(initial=0) and np.isclose(last, above.sum(), atol=0):
            raise TermsiftError(f"Row {rows[-1]} is the sum of those above it. Delete it.")


def _without_margins(
    columns: list[Column], named: list[int], uses_all: bool, notes: list[str]
) -> list[Column]:
    """Units above the samples, and remarks below them, hold no numbers."""
    rows = columns[0].rows
    start = int(np.any([c.part(slice(MARGIN)).matches(NUMERAL) for c in columns], axis=0).argmax())
    above = [{str(cell).lower() for cell in c.cells[:start].drop_null()} for c in columns]
    above_others = set().union(*above[: named[0]], *above[named[0] + 1 :])
    if not any(above) or columns[named[0]].name.lower() in above_others:
        start = 0  # they are missing values, or a second header
    used = columns if uses_all else [columns[j] for j in named]
    ends = [column.part(slice(-LONGEST_REMARK, None)).matches(NUMERAL) for column in used]
    stop = len(rows) - int(np.any(ends, axis=0)[::-1].argmax())
    stop = stop if stop > start else len(rows)
    if passed := [*rows[:start].tolist(), *rows[stop:].tolist()]:
        notes.append(f"Passed over for lack of numbers: row {listed(passed)}.")
    return [column.part(slice(start, stop)) for column in columns]


def _is_filled(columns: list[Column]) -> Flags:
    lengths = (
        pc.binary_length(c.cells).fill_null(0).to_numpy() if c.is_text else c.is_known
        for c in columns
    )
    return np.asarray(sum(lengths)) > 0


def _check_no_summary(columns: list[Column]) -> None:
    first, top = columns[0], max(len(columns[0].rows) - MARGIN, len(columns[0].rows) // 2)
    for column in (c for c in columns if c.is_text and (c is first or not is_numeric(c))):
        # A word that also stands further up is a category's name.
        is_summary = column.matches(SUMMARY)
        is_summary = is_summary & (not is_summary[:top].any())
        is_subtotal = column is first and column.matches(SUBTOTAL)
        for place in np.flatnonzero(is_summary | is_subtotal):
            raise TermsiftError(
                f"Row {column.rows[place]} is labelled {column.cells[place].as_py()!r}, so it is "
                "no sample. Delete it, or change its label."
            )
