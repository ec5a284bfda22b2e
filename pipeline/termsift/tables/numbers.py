"""From cells to numbers."""

import re
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from termsift.tables.columns import Column
from termsift.tables.messages import option
from termsift.tables.options import TableOptions
from termsift_tasks.arrays import Floats
from termsift_tasks.errors import TermsiftError

MISSING = ("", "na", "n/a", "#n/a", "nan", "null")
RESPELLED = {"\u2212": "-", "true": "1", "false": "0"}
OTHER_MARK = {".": ",", ",": "."}
SPACES = "[ '\u00a0\u202f\u2019]"  # that group thousands
GROUPED = r"[+-]?[1-9]\d{0,2}(?:%s\d{3})+"
EXPONENT = r"(?:e[+-]?\d+)?"
NUMBER = rf"[+-]?(?:\d+\.?\d*|\.\d+){EXPONENT}"
# A number in any notation, perhaps with a unit or a currency's sign: not a date, time or label.
QUANTITY = (
    rf"true|false|(?!\d+\.\d\d?\.\d+$)[-\u2212+($€£<>~ ]*[.,]?\d(?:[\d.,]|{SPACES})*{EXPONENT}"
    r"\D{0,6}"
)
SAMPLED_FOR_MARK = 2000  # cells of a column; any other that disagrees is refused


def with_nulls(column: Column, options: TableOptions) -> Column:
    """The same column, with null for every word that marks a missing value."""
    if not column.is_text:
        is_nan = pc.is_nan(column.cells) if column.cells.type == "float64" else False
        return column.with_cells(pc.if_else(is_nan, None, column.cells))
    markers = pc.ascii_lower(pa.array([*MISSING, *options.missing]))
    is_missing = pc.is_in(pc.ascii_lower(column.cells), markers)
    return column.with_cells(pc.if_else(is_missing, None, column.cells))


def is_numeric(column: Column) -> bool:
    """Whether a column is meant as numbers, so that a cell that is not one is a mistake."""
    return column.share_of(QUANTITY) > 1 / 10


def decimal_mark(columns: Sequence[Column], separator: str | None) -> str:
    """The mark that the columns of text prove."""
    texts = (column.sample(SAMPLED_FOR_MARK) for column in columns if column.is_text)
    return proven_mark([cell for sample in texts for cell in sample], separator)


def proven_mark(cells: list[str], separator: str | None) -> str:
    """The decimal mark of these numbers. They are refused if it could be either."""
    # Semicolons come from places where a point groups thousands.
    doubtful = ",." if separator == ";" else ","
    if not any(mark in cell for mark in doubtful for cell in cells):
        return "."
    grouped = {mark: re.compile(GROUPED % f"[{mark}]").fullmatch for mark in ".,"}
    proofs = {}
    for mark in grouped:
        marked = filter(re.compile(rf"[^{mark}]*[{mark}]\d*{EXPONENT}").fullmatch, cells)
        proofs[mark] = sum(not grouped[mark](cell) for cell in marked)
    if any(proofs.values()):
        return max(proofs, key=proofs.__getitem__)
    for mark in doubtful:
        for cell in filter(grouped[mark], cells):
            raise TermsiftError(
                f"In {cell!r}, {mark!r} may be a decimal mark or may group thousands. "
                f"Name the decimal mark with {option('decimal')}."
            )
    return "."


def to_numbers(column: Column, decimal: str, options: TableOptions) -> Floats:
    """Read a column as floats, with NaN for a missing value. Any other cell is refused."""
    cells = column.cells
    try:
        numbers = (_with_point(cells, decimal) if column.is_text else cells).cast("float64", False)
    except pa.ArrowInvalid, pa.ArrowNotImplementedError:
        numbers = _respelled(column, decimal, may_group=options.decimal is not None)
    values = numbers.to_numpy(zero_copy_only=False)
    for place in np.flatnonzero(~np.isfinite(values) & column.is_known):
        cell = str(cells[place])
        mend = (
            f"The decimal mark is taken to be {decimal!r}. Correct the cell, or give "
            f"{option('decimal')}, which lets the other mark group thousands."
            if OTHER_MARK[decimal] in cell
            else f"Correct it, or mark it as a missing value with {option('missing')}."
        )
        raise TermsiftError(
            f"{cell!r:.40} in row {column.rows[place]} of column {column.name!r} is not a number. "
            + mend
        )
    # A marker such as -999 also stands for -999.0.
    markers = [float(marker) for marker in options.missing if re.fullmatch(NUMBER, marker)]
    return np.where(np.isin(values, markers), np.nan, values)


def _with_point(cells: pa.Array, decimal: str) -> pa.Array:
    """Spoils a cell with a point that is not the decimal mark."""
    if decimal == ".":
        return cells
    return pc.replace_substring(pc.replace_substring(cells, ".", "?"), ",", ".")


def _respelled(column: Column, decimal: str, may_group: bool) -> pa.Array:
    """The slower way, as for thousands in groups. It leaves null where a cell is no number."""
    cells = pc.utf8_lower(column.cells.cast("string"))
    for spelling, plain in RESPELLED.items():
        cells = pc.replace_substring(cells, spelling, plain)
    for group in (SPACES, f"[{OTHER_MARK[decimal]}]") if may_group else (SPACES,):
        is_grouped = column.with_cells(cells).matches(rf"{GROUPED % group}(?:[{decimal}]\d*)?")
        cells = pc.if_else(is_grouped, pc.replace_substring_regex(cells, group, ""), cells)
    cells = _with_point(cells, decimal)
    return pc.if_else(column.with_cells(cells).matches(NUMBER), cells, None).cast("float64")
