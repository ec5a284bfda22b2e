"""Check users' arrays, and turn them into floats."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any, NoReturn

import numpy as np

from termsift_tasks.algebra.problems import LARGEST, SMALLEST
from termsift_tasks.arrays import Floats
from termsift_tasks.errors import TermsiftError


def as_pandas(data: Any) -> Any:
    """A table or a column of polars or Arrow as that of pandas, and anything else as it is."""
    if type(data).__module__.partition(".")[0] not in ("polars", "pyarrow"):
        return data
    return (data.collect() if hasattr(data, "collect") else data).to_pandas()


def column_names(table: Any) -> list[Any] | None:
    """The names in a table of pandas, polars or Arrow."""
    if type(table) is np.ndarray or not hasattr(table, "columns"):
        return None
    names = table.columns if hasattr(table, "iloc") else as_pandas(table).columns
    return names.tolist() if hasattr(names, "tolist") else list(names)


def is_category(dtype: Any) -> bool:
    if isinstance(dtype, np.dtype):  # which has no categories, and is slow to work out its name
        return False
    return str(getattr(dtype, "name", "")).startswith(("category", "dictionary"))


def as_floats(values: Any, label: str) -> Floats:
    """A real array, copied only if it must be."""
    if type(values) is np.ndarray and values.dtype == np.float64:
        return values
    if np.ma.isMaskedArray(values):
        return np.ma.filled(values.astype(np.float64), np.nan)
    if hasattr(values, "toarray"):
        raise TermsiftError(f"{label} is sparse. Pass {label}.toarray().")
    values = as_pandas(values)
    if hasattr(values, "columns") and hasattr(values, "iloc"):
        return _frame_as_floats(values, label)
    refuse_categories(values, label)
    try:
        array = np.asarray(values)
        if array.dtype.kind in "cmM":
            raise TypeError(f"its type is {array.dtype}")
        return array.astype(np.float64, copy=False)
    except (TypeError, ValueError) as error:
        raise TermsiftError(f"{label} must hold real numbers only ({error}).") from None


def _frame_as_floats(frame: Any, label: str) -> Floats:
    refuse_categories(frame, label)
    array = frame.to_numpy()
    if array.dtype.kind in "fiub":
        return array.astype(np.float64, copy=False)
    columns = [
        as_floats(column, f"Column {str(name)!r} of {label}") for name, column in frame.items()
    ]
    return np.array(columns).T


def as_weights(sample_weight: Any, rows: int) -> Floats:
    """Check that there is a weight for each row. A list of recordings may have a list of them."""
    is_list = isinstance(sample_weight, list | tuple) and all(map(np.ndim, sample_weight))
    weights = as_floats(
        np.concatenate(sample_weight) if is_list else sample_weight, "sample_weight"
    )
    if weights.shape != (rows,):
        raise TermsiftError(
            f"sample_weight has shape {weights.shape}. Give one for each of the {rows} rows."
        )
    for row in np.flatnonzero(~((weights >= 0) & (weights < np.inf)))[:1]:
        raise TermsiftError(
            f"sample_weight is {weights[row]} in row {row}. Give finite weights from 0 up."
        )
    if np.count_nonzero(weights) < 2:
        raise TermsiftError(
            "sample_weight is zero for all rows, or all but one. Give more of them a weight."
        )
    return weights


def refuse_categories(data: Any, label: str) -> None:
    """The codes of a category have no scale, even where they are numbers."""
    data = as_pandas(data)
    if is_category(getattr(data, "dtype", None)):
        raise TermsiftError(
            f"{label} is categorical. Make indicators of it with pandas.get_dummies(..., "
            "drop_first=True), or use astype(float) if its values are amounts."
        )
    if hasattr(data, "columns") and hasattr(data, "iloc"):
        for place in np.flatnonzero([is_category(dtype) for dtype in data.dtypes.tolist()]):
            name = str(data.columns[place])
            refuse_categories(data.iloc[:, place], f"Column {name!r} of {label}")


def check_aligned(table: Any, y: Any, label: str) -> None:
    """Rows are paired by position, so pandas objects must label them alike."""
    if not (hasattr(table, "iloc") and hasattr(y, "iloc")) or table.index.equals(y.index):
        return
    if table.index.isin(y.index).all():
        mend = f"Align them, with y.loc[{label}.index]"
    else:
        mend = f'Align them, with {label}.align(y, join="inner", axis=0)'
    pairs = enumerate(zip(table.index, y.index, strict=False))
    where = next((f": row {i} is {a} and {b}" for i, (a, b) in pairs if a != b), "")
    raise TermsiftError(
        f"{label} and y have different labels, or the same in another order{where}. {mend}, or "
        "pass y.to_numpy() to pair them by position."
    )


def check_unique(names: Sequence[str]) -> None:
    for name, count in Counter(names).items():
        if count > 1:
            raise TermsiftError(f"The name {name!r} is used {count} times. Rename one of them.")


def refuse_infinity(names: Sequence[str], signals: Iterable[Floats]) -> None:
    """Refuse what is infinite, or would be when it is squared. NaN is a missing value."""
    for name, values in zip(names, signals, strict=True):
        if (abs(values) > LARGEST).any():
            refuse_values(np.where(np.isnan(values), 0, values), name)


def refuse_values(column: Floats, label: str) -> NoReturn:
    """Say what makes a column unusable."""
    for row in np.flatnonzero(~np.isfinite(column)):
        found = "NaN" if np.isnan(column[row]) else "infinity"
        raise TermsiftError(f"{label} has {found} in row {row}. Drop that row or fill it in.")
    raise TermsiftError(
        f"{label} reaches {abs(column).max():g}, outside the magnitudes from {SMALLEST:g} to "
        f"{LARGEST:g} that can be fitted. Rescale it."
    )


def is_dated(data: Any) -> bool:
    """Whether a pandas index says that the rows are in the order of time."""
    index = getattr(data, "index", None)
    is_time = type(index).__name__ in ("DatetimeIndex", "PeriodIndex", "TimedeltaIndex")
    return is_time and is_rising(index)


def is_rising(stamps: Any) -> bool:
    return bool(stamps.is_monotonic_increasing and stamps.is_unique)
