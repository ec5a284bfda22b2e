"""A study's [data] table."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from annotated_types import MinLen

from termsift.modelling.repeats import counted_once
from termsift.settings import build
from termsift.study.document import Table
from termsift.study.resimulated import Resimulated, ResimulatedOde
from termsift.tables.options import TableOptions
from termsift.tables.signals import Signals
from termsift_studies import bundled_data
from termsift_tasks.arrays import Floats
from termsift_tasks.errors import TermsiftError, unknown
from termsift_tasks.ranges import Count, Share
from termsift_tasks.sources.measured import USUAL_SUBSAMPLE, Measured


@dataclass(frozen=True, kw_only=True)
class DataTable(TableOptions):
    """Measured data, of which each replication fits a subsample.

    Attributes:
        file: a path, relative to the study file. From Python it may be a table of pandas, polars
            or Arrow, or a dict of columns.
        dataset: in place of `file`, one that is bundled: `"hald_cement"` or `"sunspots_yearly"`.
        output: the name of the column to explain, or a list of several.
        inputs: the names of the columns to explain it with, which may be none. The default is every
            other column of numbers.
        rows: `[first, last]` among the table's rows of data, counted from 1 in its own order. The
            default is all.
        subsample: the share of the rows that each replication fits. 1 fits them all.
    """

    file: Any = None
    dataset: str | None = None
    output: str | Annotated[tuple[str, ...], MinLen(1)]
    inputs: tuple[str, ...] | None = None
    rows: tuple[Count, Count] | None = None
    subsample: Share = USUAL_SUBSAMPLE


class DataReader:
    """Reads each file once, however many cells use it."""

    def __init__(self, folder: Path, stored: dict[str, Floats] | None = None) -> None:
        self.folder, self.stored = folder, stored or {}
        self._read: dict[str, Signals] = {}
        self.notes: list[str] = []

    def measured(self, table: Table, is_series: bool) -> Measured:
        if table.get("values") in self.stored:
            stored: Table = table | {"signals": tuple(table["signals"])}
            stored["values"] = self.stored[table["values"]]
            if "model" in table:
                stored["model"] = model = json.loads(table["model"])
                return (ResimulatedOde if "order" in model else Resimulated)(**stored)
            return Measured(**stored)
        data = build(DataTable, table)
        key = json.dumps([{**table, "rows": None, "subsample": None}, is_series], default=id)
        if key not in self._read:
            self._read[key] = self._signals(data, is_series)
            self.notes += [note for note in self._read[key].notes if note not in self.notes]
        signals = self._read[key]
        if not is_series and len(signals.names) == 1:
            raise TermsiftError(" ".join([*signals.notes, "No column is an input. Name inputs."]))
        values = signals.values if data.rows is None else _stretch(signals, *data.rows)
        return Measured(
            signals=signals.names, values=values, outputs=signals.outputs, subsample=data.subsample
        )

    def _signals(self, data: DataTable, is_series: bool) -> Signals:
        from termsift.tables.formats import is_in_memory
        from termsift.tables.reader import read_data

        if (data.file is None) == (data.dataset is None):
            raise TermsiftError("Give either file, or the name of a bundled dataset.")
        if data.dataset and data.dataset not in bundled_data():
            raise unknown("dataset", data.dataset, bundled_data())
        source = bundled_data()[data.dataset] if data.dataset else data.file
        if not is_in_memory(source):
            source = self.folder / Path(str(source)).expanduser()
        signals = read_data(source, data.output, data.inputs, data, is_series=is_series)
        return counted_once(signals, is_series)


def digest(values: Floats) -> str:
    """Return the name under which a store keeps these data."""
    return hashlib.sha256(values.tobytes()).hexdigest()[:16]


def _stretch(signals: Signals, first: int, last: int) -> Floats:
    """Return the samples of some rows, which are counted in the table's own order."""
    places = np.arange(signals.values.shape[1]) if signals.places is None else signals.places
    if not first < last <= len(places):
        raise TermsiftError(
            f"rows = [{first}, {last}] is not a stretch of the {len(places)} rows. "
            "Give the first and the last, counted from 1."
        )
    kept = places[first - 1 : last]
    values = np.full((len(signals.names), np.ptp(kept) + 1), np.nan)
    values[:, kept - kept.min()] = signals.values[:, kept]
    return values
