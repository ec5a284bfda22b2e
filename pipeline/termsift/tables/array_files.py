"""The arrays that NumPy and MATLAB save, as columns."""

import warnings
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from termsift_tasks.errors import TermsiftError, unknown

AS_PLAIN_ARRAYS = (
    "Save each signal as a plain array, with save -v7, or use writetable for a CSV file."
)


def array_columns(path: Path, output: str) -> tuple[dict[str, Any], list[str]]:
    """The columns that are as long as the output, and a note on the other arrays.

    The columns of a matrix X are X1, X2 and so on. Those of a .npy file are c1, c2 and so on.
    """
    loaded = dict(_flattened("", _load(path)))
    arrays = {name: array for name, array in loaded.items() if not isinstance(array, str)}
    others = {name: kind for name, kind in loaded.items() if isinstance(kind, str)}
    columns = {name: dict(_split(name, array, len(array))) for name, array in arrays.items()}
    lengths = {key.casefold(): len(c) for named in columns.values() for key, c in named.items()}
    if output.casefold() not in lengths:
        names = [key for named in columns.values() for key in named]
        said = [str(unknown("column", output, names))] if names or not others else []
        if others:
            said.append(
                f"It holds {' and '.join(others.values())}, which cannot be read. {AS_PLAIN_ARRAYS}"
            )
        raise TermsiftError(" ".join(said))
    rows, kept, passed = lengths[output.casefold()], dict[str, Any](), list(others.values())
    for name, array in arrays.items():
        named = dict(_split(name, array, rows))
        for key in named.keys() & kept.keys():
            raise TermsiftError(f"{key!r} is an array, and a column of another. Rename one.")
        kept |= named
        passed += [] if named else [repr(name)]
    note = f"What is no array of {rows:,} rows is passed over: {', '.join(passed)}."
    return kept, [note] if passed else []


def _load(path: Path) -> Mapping[str, Any]:
    with path.open("rb") as file:
        if path.suffix.lower() != ".mat":
            loaded = np.load(file)
            if not isinstance(loaded, np.ndarray):
                return dict(loaded)
            if fields := loaded.dtype.names:
                return {name: loaded[name] for name in fields}
            return {"c" if loaded.ndim > 1 else "c1": loaded}
        from scipy.io.matlab import MatReadError, loadmat

        try:
            with warnings.catch_warnings(action="ignore"):  # that all its objects have one name
                return loadmat(file, simplify_cells=True)
        except NotImplementedError:
            raise TermsiftError("Version 7.3 is not read. Save it with save -v7.") from None
        except (MatReadError, IndexError, TypeError) as error:
            raise ValueError(error) from None


def _flattened(prefix: str, arrays: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    """A MATLAB struct's fields are struct.field. What is no plain array is described in words."""
    for name, value in arrays.items():
        if isinstance(value, dict):
            yield from _flattened(f"{prefix}{name}.", value)
        elif type(value).__name__.startswith("Matlab"):
            yield prefix + name, "a MATLAB object, such as a table, timeseries or iddata"
        elif isinstance(value, list) and not name.startswith("__"):
            yield prefix + name, f"the struct array {prefix + name!r}"
        elif not name.startswith("__"):
            array = value if isinstance(value, np.ndarray) else np.array(str(value))
            is_nested = array.dtype == object and any(np.size(cell) > 1 for cell in array.flat)
            cells = f"the cell array {prefix + name!r}"
            yield prefix + name, cells if is_nested else np.atleast_1d(array.squeeze())


def _split(name: str, array: Any, rows: int) -> Iterator[tuple[str, Any]]:
    array = array if len(array) == rows else array.T
    if len(array) == rows and array.ndim <= 2:
        native = array.astype(array.dtype.newbyteorder("="), copy=False)
        yield from (
            [(name, native)]
            if array.ndim == 1
            else ((f"{name}{j}", column) for j, column in enumerate(native.T, 1))
        )
