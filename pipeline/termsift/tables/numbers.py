"""From cells of text to numbers."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from termsift.tables.options import TableOptions, option
from termsift_tasks.arrays import Floats
from termsift_tasks.errors import TermsiftError

MISSING = ("", "na", "n/a", "#n/a", "nan", "null")
SPACES = "[ '\u00a0\u202f\u2019]"  # that group thousands
GROUPED = r"[+-]?[1-9]\d{0,2}(?:%s\d{3})+"
NUMBER = r"[+-]?(?:\d+\.?\d*|\.\d+)(?:e[+-]?\d+)?"
# A number in any notation, perhaps with a unit or a currency's sign: not a date, time or label.
QUANTITY = r"[-+($€£<>~ ]*[.,]?\d[\d.,' \x{a0}\x{202f}\x{2019}]*(?:e[+-]?\d+)?[^\d]{0,6}"
DOTTED_DATE = r"\d{1,4}\.\d\d?\.\d{1,4}"


def present(column: pd.Series, options: TableOptions) -> pd.Series:
    """The cells that hold a value, in one spelling."""
    cells = column.dropna().astype("string[pyarrow]").str.lower().str.replace("\u2212", "-")
    cells = cells[~cells.isin([*MISSING, *map(str.lower, options.missing)])]
    return cells.mask(cells == "true", "1").mask(cells == "false", "0")


def is_numeric(cells: pd.Series) -> bool:
    """Whether a column is meant as numbers, so that a cell that is not one is a mistake."""
    quantities = cells.str.fullmatch(QUANTITY) & ~cells.str.fullmatch(DOTTED_DATE)
    return bool(quantities.sum() > len(cells) / 10)


def decimal_mark(columns: Sequence[pd.Series], separator: str | None) -> str:
    """The mark that the file's numbers prove it to use."""
    cells = pd.concat(columns)
    marked = {mark: cells[cells.str.contains(mark, regex=False)] for mark in ".,"}
    proofs = {mark: _proofs(marked[mark], mark) for mark in marked}
    if any(proofs.values()):
        return max(proofs, key=proofs.__getitem__)
    # Semicolons come from places where a point groups thousands.
    for mark in ",." if separator == ";" else ",":
        for row, cell in marked[mark][marked[mark].str.fullmatch(GROUPED % f"[{mark}]")].items():
            raise TermsiftError(
                f"In {cell!r} in row {row}, {mark!r} may be a decimal mark or may group "
                f"thousands. Name the decimal mark with {option('decimal')}."
            )
    return "."


def _proofs(cells: pd.Series, mark: str) -> int:
    """How many numbers end in a fraction that cannot be a group of thousands."""
    has_fraction = cells.str.fullmatch(rf"[^{mark}]*[{mark}]\d*(?:e[+-]?\d+)?")
    return int((has_fraction & ~cells.str.fullmatch(GROUPED % f"[{mark}]")).sum())


def to_numbers(cells: pd.Series, decimal: str, options: TableOptions) -> "pd.Series[float]":
    other = "," if decimal == "." else "."
    plain = cells
    for group in (SPACES, f"[{other}]") if options.decimal else (SPACES,):
        is_grouped = plain.str.fullmatch(GROUPED % group + rf"(?:[{decimal}]\d*)?")
        if is_grouped.any():
            plain = plain.mask(is_grouped, plain.str.replace(group, "", regex=True))
    has_other = plain.str.contains(other, regex=False)
    plain = plain.str.replace(decimal, ".", regex=False)
    is_number = plain.str.fullmatch(NUMBER) & ~has_other
    values: Floats = (
        plain.where(is_number, "nan")
        .astype("float64[pyarrow]")
        .to_numpy(np.float64, na_value=np.nan)
    )
    for row in cells.index[~np.isfinite(values)]:
        mend = (
            f"The decimal mark is taken to be {decimal!r}. Correct the cell, or give "
            f"{option('decimal')}, which lets the other mark group thousands."
            if has_other[row]
            else f"Correct it, or mark it as a missing value with {option('missing')}."
        )
        raise TermsiftError(
            f"{cells[row]!r:.40} in row {row} of column {cells.name!r} is not a number. {mend}"
        )
    # A marker such as -999 also stands for -999.0.
    markers = pd.to_numeric(pd.Series(options.missing, dtype=object), errors="coerce")
    return pd.Series(np.where(np.isin(values, markers), np.nan, values), cells.index)
