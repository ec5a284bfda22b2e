"""Columns that say which row this is, or when, and so are not measurements."""

import pandas as pd

from termsift.tables.cells import name_key
from termsift_tasks.errors import TermsiftError

DATES = ("date", "datetime", "timestamp")
# In a regression among columns, these may well explain the output.
CLOCKS = (*DATES, "time", "t", "year", "month", "day", "sample", "index")
LOOKED_AT = 1000  # rows


def labels_rows(name: str, cells: pd.Series, is_series: bool) -> bool:
    """A column without a name is a saved index."""
    if not name or name_key(name) in DATES:
        return True
    return is_series and _has_clock_name(name) and _direction(name, cells) > 0


def check_order(table: pd.DataFrame) -> None:
    for name, cells in table.items():
        if _direction(str(name), cells) < 0:
            raise TermsiftError(
                f"The column {name!r} runs backwards, so lags would look into the future. "
                "Sort the rows with the earliest first."
            )


def _has_clock_name(name: str) -> bool:
    """Also with a unit, as in `time (s)`."""
    return name_key(name).split("(")[0].split("[")[0].strip() in CLOCKS


def _direction(name: str, cells: pd.Series) -> int:
    """1 for a clock or ISO dates that rise throughout, -1 for those that fall, or else 0."""
    times = cells.head(LOOKED_AT).fillna("")
    if not times.str.match(r"\d{4}-\d\d-\d\d").all():
        if not _has_clock_name(name):
            return 0
        times = pd.to_numeric(times.str.replace(",", "."), errors="coerce")
    if times.isna().any() or not times.is_unique:
        return 0
    return int(times.is_monotonic_increasing) - int(times.is_monotonic_decreasing)
