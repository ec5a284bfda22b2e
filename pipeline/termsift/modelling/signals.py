"""From a user's inputs and outputs to one array of signals."""

from typing import Any, NamedTuple

import numpy as np

from termsift.modelling.numbers import as_floats, check_aligned
from termsift_tasks.arrays import Floats
from termsift_tasks.errors import TermsiftError, located


class Signals(NamedTuple):
    names: tuple[str, ...]  # the output, then the inputs
    values: Floats  # (signals, samples), with one sample of NaN between two recordings
    has_input_names: bool  # they are the user's, so that later tables are matched by name
    lengths: list[int] | None = None  # of the recordings, if there is a list of them

    def by_recording(self, series: Floats) -> Floats | list[Floats]:
        """One value for each sample, in the form in which the user gave the output."""
        if self.lengths is None:
            return series
        ends = np.cumsum(self.lengths) + np.arange(len(self.lengths))
        return [series[end - length : end] for end, length in zip(ends, self.lengths, strict=True)]


def is_several(y: Any) -> bool:
    """Whether `y` lists recordings. [[1.0], [2.0]] is one recording, as a column."""
    if not (isinstance(y, list | tuple) and len(y) and hasattr(y[0], "__len__")):
        return False
    return not isinstance(y[0], str) and np.size(y[0]) > 1


def as_signals(u: Any, y: Any, inputs: tuple[str, ...] | None = None) -> Signals:
    """`inputs` are the names by which to take a DataFrame's columns."""
    if not is_several(y):
        return _one_recording(u, y, inputs)
    if u is not None and not (isinstance(u, list | tuple) and len(u) == len(y)):
        raise TermsiftError(f"y lists {len(y)} recordings. Give u as a list of {len(y)} too.")
    parts: list[Signals] = []
    for number, pair in enumerate(zip(u or [None] * len(y), y, strict=True), 1):
        with located(f"Recording {number}"):
            parts.append(_one_recording(*pair, inputs))
            first = parts[0]
            if len(parts[-1].names) != len(first.names):
                raise TermsiftError(f"Give it {len(first.names) - 1} inputs, as the first has.")
        inputs = inputs or (first.names[1:] if first.has_input_names else None)
    border = np.full((len(first.names), 1), np.nan)
    values = np.hstack([piece for part in parts for piece in (part.values, border)][:-1])
    return first._replace(values=values, lengths=[part.values.shape[1] for part in parts])


def _one_recording(u: Any, y: Any, inputs: tuple[str, ...] | None) -> Signals:
    output = as_floats(y, "y")
    if output.ndim == 2 and output.shape[1] == 1:
        output = output[:, 0]
    if output.ndim != 1:
        raise TermsiftError(f"y has shape {output.shape}. Give one output, as (samples,).")
    table, given = as_inputs(u, len(output), inputs)
    if len(table) != len(output):
        raise TermsiftError(
            f"u has shape {table.shape} and y has {len(output)} samples. "
            "Give u as (samples,) or (samples, inputs), as long as y."
        )
    check_aligned(u, y, "u")
    count = table.shape[1]
    numbered = ("u",) if count == 1 else tuple(f"u{j + 1}" for j in range(count))
    values = np.empty((1 + count, len(output)))
    values[0], values[1:] = output, table.T
    return Signals((*(_names(y) or ("y",)), *(given or numbered)), values, bool(given))


def as_inputs(
    u: Any, samples: int, inputs: tuple[str, ...] | None
) -> tuple[Floats, tuple[str, ...]]:
    """(samples, inputs), and their names if they have any. `samples` is for a `u` of None."""
    if u is None:
        return np.empty((samples, 0)), ()
    names = _names(u)
    if inputs and names and names != inputs and not len(names) == len(inputs) == 1:
        for name in (name for name in inputs if name not in names):
            raise TermsiftError(f"u has no column {name!r}. Give it {', '.join(inputs)}.")
        u, names = u[list(inputs)], inputs
    table = as_floats(u, "u")
    if table.ndim not in (1, 2):
        raise TermsiftError(f"u has shape {table.shape}. Give (samples,) or (samples, inputs).")
    return table[:, None] if table.ndim == 1 else table, names


def _names(data: Any) -> tuple[str, ...]:
    if type(data) is np.ndarray:
        return ()
    names = tuple(data.columns) if hasattr(data, "columns") else (getattr(data, "name", None),)
    return names if all(isinstance(name, str) and name for name in names) else ()


def fill_unused(values: Floats, unused: tuple[int, ...]) -> Floats:
    """An input that is in no candidate must cost no rows, so its mean stands in its gaps."""
    if unused:
        values = values.copy()
    for signal in unused:
        known = values[signal, np.isfinite(values[signal])]
        values[signal, np.isnan(values[signal])] = known.mean() if len(known) else 0
    return values
