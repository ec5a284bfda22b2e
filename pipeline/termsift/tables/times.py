"""Signals whose samples may lie at any times, as differential equations take them."""

from typing import Any

import numpy as np
import pandas as pd

from termsift.settings import check
from termsift.tables.arrays import as_pandas, column_names
from termsift.tables.clock import Clock, Mends, place_rows
from termsift.tables.sample_time import SampleTime
from termsift.tables.signals import RowNames, Signals, as_signals, is_several
from termsift_tasks.errors import TermsiftError
from termsift_tasks.ranges import Positive

MENDS = Mends("give t as their step", "pass the recordings as a list", None)


def timed_signals(
    u: Any, y: Any, t: Any, outputs: tuple[str, ...] = (), inputs: tuple[str, ...] | None = None
) -> Signals:
    """A user's signals with the time of each sample.

    `t` is a step, the times, a list of either for several recordings, or None for the index. Tables
    that have all the named outputs or inputs give them in that order.
    """
    parts = [_with_columns(part, outputs) for part in (y if is_several(y) else [y])]
    if t is None:
        return as_signals(u, parts if is_several(y) else parts[0], inputs, is_even=False)
    if is_several(y):
        given = u if not isinstance(u, list | tuple) else list(map(_without_index, u))
        signals = as_signals(given, list(map(_without_index, parts)), inputs)
    else:
        signals = as_signals(_without_index(u), _without_index(parts[0]), inputs)
    values = signals.values if signals.places is None else signals.values[:, signals.places]
    lengths = np.diff([*([0] if signals.starts is None else signals.starts), values.shape[1]])
    is_each = is_several(y) and isinstance(t, list | tuple) and len(t) == len(lengths)
    first, *others = map(
        _times, t if is_each else [t] * len(lengths), lengths.tolist(), strict=True
    )
    clock = Clock("time t", first.append(others), "s" if first.dtype.kind in "mM" else "")
    recordings = np.repeat(np.arange(len(lengths)), lengths)
    placement = place_rows(clock, recordings, values, "row {}".format, MENDS)
    if is_several(y):  # the borders are the user's own
        placement = placement._replace(notes=[n for n in placement.notes if "recordings" not in n])
    placed = signals._replace(values=values, places=None).placed(placement, RowNames())
    step = placed.sample_time or SampleTime(1.0)
    return placed._replace(row_names=signals.row_names, sample_time=step)


def _times(t: Any, samples: int) -> pd.Index:
    if not np.ndim(t):
        step = t.total_seconds() if hasattr(t, "total_seconds") else check("t", t, Positive)
        return pd.Index(step * np.arange(samples, dtype=float))
    times = pd.Index(t if hasattr(t, "dtype") and np.ndim(t) == 1 else np.ravel(t))
    if (
        len(times) != samples
        or times.dtype.kind not in "fiumM"
        or times.isin([np.inf, -np.inf]).any()
    ):
        raise TermsiftError(
            f"t has {len(times)} values of type {times.dtype}. Give a step, or a finite time for "
            f"each of the {samples} samples."
        )
    return times


def _with_columns(data: Any, names: tuple[str, ...]) -> Any:
    is_named = names and set(names) <= set(column_names(data) or ())
    return as_pandas(data)[list(names)] if is_named else data


def _without_index(data: Any) -> Any:
    return data.reset_index(drop=True) if hasattr(data, "iloc") else data
