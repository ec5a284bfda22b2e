"""One array of signals from a user's inputs and outputs, and the way back to the user's rows."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from termsift.tables.arrays import (
    as_floats,
    as_pandas,
    as_weights,
    check_aligned,
    column_names,
    refuse_infinity,
)
from termsift.tables.messages import row_label
from termsift.tables.sample_time import SampleTime, check_same_rate
from termsift_tasks.arrays import Flags, Floats, Ints
from termsift_tasks.errors import TermsiftError, located
lazy from termsift.tables.clock import Placement


class RowNames(NamedTuple):
    """How the user knows each row."""

    numbers: Ints | None = None  # in a file; rows in memory are counted from 0
    stamps: Any = None

    def of(self, row: int) -> str:
        number = row if self.numbers is None else self.numbers[row]
        return f"row {number}" if self.stamps is None else row_label(number, self.stamps[row])


class Signals(NamedTuple):
    """A user's data as the core takes them."""

    names: tuple[str, ...]  # the outputs, then the inputs
    values: Floats  # (signals, samples), with one sample of NaN at each gap and border
    outputs: int = 1
    has_input_names: bool = True  # they are the user's, so later tables are matched by name
    findings: tuple[str, ...] = ()
    places: Ints | None = None  # each row's sample, unless that is its own number
    row_names: tuple[RowNames, ...] = (RowNames(),)
    starts: Ints | None = None  # each recording's first row, if the user gave a list
    sample_time: SampleTime | None = None
    times: Floats | None = None  # by sample, since the first, in the unit of the sample time
    groups: Ints | None = None  # in a table without lags, each sample's recording, if named
    has_clock: bool = False  # which says that the samples are in the order of time

    @property
    def notes(self) -> tuple[str, ...]:
        """What was found or passed over in reading, and which signals lack values."""
        is_missing = np.isnan(self.values if self.places is None else self.values[:, self.places])
        counts = zip(self.names, is_missing.sum(axis=1).tolist(), strict=True)
        lacking = ", ".join(f"{name!r} in {count:,}" for name, count in counts if count)
        missing = f"Values are missing: of {lacking} of the {is_missing.shape[1]:,} rows."
        return (*self.findings, missing) if lacking else self.findings

    @property
    def breaks(self) -> Flags:
        """Which samples stand for a gap in the clock, or for a border between recordings."""
        breaks = np.full(self.values.shape[1], self.places is not None)
        if self.places is not None:
            breaks[self.places[self.places < len(breaks)]] = False
        return breaks

    def with_time(self) -> Floats:
        """The values, and then the time as a last signal. Without a clock it counts the samples."""
        refuse_infinity(self.names, self.values)
        counted = np.where(self.breaks, np.nan, np.arange(self.values.shape[1]))
        return np.vstack([self.values, counted if self.times is None else self.times])

    def sample_weights(self, by_row: Any) -> Floats:
        """Move a weight for each of the user's rows to its sample. A break gets 0."""
        weights = np.zeros(self.values.shape[1])
        places = np.arange(len(weights)) if self.places is None else self.places
        weights[places] = as_weights(by_row, len(places))
        return weights

    def by_row(self, series: Floats) -> Floats | list[Floats]:
        """Put (samples,) or (outputs, samples) in the order and form of the user's outputs."""
        rows = series.T if self.places is None else series.T[self.places]
        return rows if self.starts is None else np.split(rows, self.starts[1:])

    def as_outputs(self, series: Floats) -> Any:
        """Apply `by_row` to (outputs, samples), of which a single output loses its axis."""
        return self.by_row(series[0] if len(series) == 1 else series)

    def label(self, sample: int) -> str:
        """How a message names a sample. A gap is named by the row beside it."""
        row = sample if self.places is None else int(abs(self.places - sample).argmin())
        if self.starts is None:
            return self.row_names[0].of(row)
        part = int(np.searchsorted(self.starts, row, "right")) - 1
        return f"{self.row_names[part].of(row - self.starts[part])} of recording {part + 1}"

    def start_of_last(self, rows: int) -> int:
        """The sample at which the latest `rows` rows begin."""
        places = np.arange(self.values.shape[1]) if self.places is None else np.unique(self.places)
        return int(places[max(len(places) - rows, 0)]) if rows else self.values.shape[1]

    def placed(self, placement: Placement, row_names: RowNames) -> Signals:
        """The signals with each row moved to its sample."""
        places, notes, sample_time, by_row = placement
        findings = (*self.findings, *notes)
        signals = self._replace(row_names=(row_names,), findings=findings, sample_time=sample_time)
        if by_row is not None:
            times = np.full(places.max() + 1, np.nan)
            times[places] = by_row
            signals = signals._replace(times=times)
        signals = signals._replace(has_clock=sample_time is not None)
        if np.array_equal(places, np.arange(len(places))):
            return signals
        values = np.full((len(self.values), places.max() + 1), np.nan)
        values[:, places] = self.values
        return signals._replace(values=values, places=places)


def is_several(y: Any) -> bool:
    """Whether `y` lists recordings. [[1.0], [2.0]] is one recording, as a column."""
    if not (isinstance(y, list | tuple) and len(y) and hasattr(y[0], "__len__")):
        return False
    return not isinstance(y[0], str) and np.size(y[0]) > 1


def as_signals(
    u: Any, y: Any, inputs: tuple[str, ...] | None = None, *, is_even: bool = True
) -> Signals:
    """Either may be None. `inputs` are the names by which to take a DataFrame's columns.

    Unless `is_even`, the steps of an index may have any length.
    """
    if not is_several(y):
        return _one_table(u, y, inputs, is_even)
    if u is not None and not (isinstance(u, list | tuple) and len(u) == len(y)):
        raise TermsiftError(f"y lists {len(y)} recordings. Give u as a list of {len(y)} too.")
    parts: list[Signals] = []
    for number, (part_u, part_y) in enumerate(zip(u or [None] * len(y), y, strict=True), 1):
        with located(f"Recording {number}"):
            first = parts[0] if parts else None
            if first and first.outputs > 1:
                part_y = _by_name(part_y, "y", _names(y[0]))[0]
            parts.append(_one_table(part_u, part_y, inputs or _names(u[0] if u else None), is_even))
            if first and (first.outputs, len(first.names)) != (
                parts[-1].outputs,
                len(parts[-1].names),
            ):
                raise TermsiftError(
                    f"Give it {len(first.names) - first.outputs} inputs and {first.outputs} "
                    "outputs, as the first has."
                )
            if is_even:
                check_same_rate(parts[-1].sample_time, _sample_time(parts), "an earlier recording")
    return _joined(parts)


def _sample_time(parts: Sequence[Signals]) -> SampleTime | None:
    return next((part.sample_time for part in parts if part.sample_time), None)


def _joined(parts: Sequence[Signals]) -> Signals:
    border = np.full((len(parts[0].names), 1), np.nan)
    lengths = [part.values.shape[1] for part in parts]
    places = [
        start + (np.arange(length) if part.places is None else part.places)
        for part, length, start in zip(
            parts, lengths, np.cumsum([0, *(n + 1 for n in lengths)]), strict=False
        )
    ]
    times = [part.times for part in parts if part.times is not None]
    has_times = len(times) == len(parts)
    return parts[0]._replace(
        values=np.hstack([piece for part in parts for piece in (part.values, border)][:-1]),
        findings=tuple(
            f"Recording {number}: {finding}"
            for number, part in enumerate(parts, 1)
            for finding in part.findings
        ),
        places=np.concatenate(places),
        row_names=tuple(part.row_names[0] for part in parts),
        starts=np.cumsum([0, *map(len, places[:-1])]),
        sample_time=_sample_time(parts),
        times=np.hstack([np.append(clock, np.nan) for clock in times])[:-1] if has_times else None,
    )


def _one_table(u: Any, y: Any, inputs: tuple[str, ...] | None, is_even: bool) -> Signals:
    u, names = _by_name(u, "u", inputs)
    given = [_columns(data, letter) for letter, data in (("y", y), ("u", u)) if data is not None]
    if not given:
        raise TermsiftError("u and y are both None. Give at least one.")
    if given[0].shape[1] != given[-1].shape[1]:
        raise TermsiftError(
            f"u has shape {np.shape(u)} and y has {len(y)} samples. "
            "Give u as (samples,) or (samples, inputs), as long as y."
        )
    check_aligned(u, y, "u")
    values, outputs = np.ascontiguousarray(np.concatenate(given)), 0 if y is None else len(given[0])
    output_names = _names(y) or _numbered("y", outputs)
    input_names = names or _numbered("u", len(values) - outputs)
    signals = Signals(output_names + input_names, values, outputs, bool(names))
    for data in (y, u):
        if hasattr(data, "iloc"):
            return _on_index(signals, data.index, is_even)
    return signals


def _on_index(signals: Signals, index: Any, is_even: bool) -> Signals:
    if type(index).__name__ == "RangeIndex" and index.step > 0 and index.name is None:
        return signals._replace(row_names=(RowNames(index),))
    from termsift.tables.stamps import place_by_index

    return signals.placed(place_by_index(index, signals.values, is_even), RowNames(stamps=index))


def _by_name(data: Any, letter: str, wanted: tuple[str, ...] | None) -> tuple[Any, tuple[str, ...]]:
    """The wanted columns in their order, if the data have names, and the names."""
    names = _names(data)
    if not (wanted and names) or names == wanted or len(names) == len(wanted) == 1:
        return data, names
    for name in (name for name in wanted if name not in names):
        raise TermsiftError(f"{letter} has no column {name!r}. Give it {', '.join(wanted)}.")
    return as_pandas(data)[list(wanted)], wanted


def _columns(data: Any, letter: str) -> Floats:
    table = as_floats(data, letter)
    if table.ndim not in (1, 2) or (letter == "y" and table.shape[1:] > (max(len(table), 10),)):
        raise TermsiftError(
            f"{letter} has shape {table.shape}. Give (samples,) or (samples, signals)."
        )
    return table[None] if table.ndim == 1 else table.T


def _names(data: Any) -> tuple[str, ...]:
    columns = column_names(data)
    names = (getattr(data, "name", None),) if columns is None else tuple(columns)
    return names if all(isinstance(name, str) and name for name in names) else ()


def _numbered(letter: str, count: int) -> tuple[str, ...]:
    return (letter,) if count == 1 else tuple(f"{letter}{j + 1}" for j in range(count))
