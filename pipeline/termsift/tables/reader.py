"""Take outputs and their inputs from a table, and name whatever is left out."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from termsift.tables.arrays import check_unique
from termsift.tables.clock import Clock, Mends, place_rows
from termsift.tables.clock_columns import clocks_by_signal
from termsift.tables.columns import Column, Table, column_named, place_of
from termsift.tables.formats import is_in_memory, read_table
from termsift.tables.logs import Log, check_one_rate, is_intermittent, on_one_clock
from termsift.tables.messages import listed, option
from termsift.tables.numbers import decimal_mark, is_numeric, to_numbers
from termsift.tables.options import TableOptions
from termsift.tables.roles import VALUE_NAMES, Roles, check_is_no_tag, counts_rows
from termsift.tables.rows import Skipped, check_no_sum, sample_rows
from termsift.tables.signals import RowNames, Signals
from termsift.tables.stamps import is_time
from termsift_tasks.arrays import Ints
from termsift_tasks.errors import TermsiftError, located

MENDS = Mends(
    f"give {option('time', 'none')}",
    f"name the recordings' column with {option('recordings')}, or that of the tags with --tags",
    f"Give the step of an even grid with {option('resample', 'STEP')}",
)


def read_data(
    source: Any,
    outputs: str | Sequence[str],
    inputs: Sequence[str] | None,
    options: TableOptions,
    *,
    is_series: bool = True,
    is_even: bool = True,
) -> Signals:
    """From a file's path, a table of pandas, polars or Arrow, or a dict of columns.

    Args:
        inputs: None means every other column or tag of numbers. A name that is given keeps the
            caller's spelling, whatever its letter case in the file.
        is_series: the rows follow one another in time, so that their clock matters.
        is_even: otherwise the clock's steps may have any length.
    """
    outputs = [outputs] if isinstance(outputs, str) else outputs
    asked = [name.strip() for name in (*outputs, *(inputs or ()))]
    if options.header_row == 0 and not options.tags:
        asked = [f"c{name}" if name.isdigit() else name for name in asked]
    # Numbers so large that their differences overflow are refused when they are fitted.
    with located("The table" if is_in_memory(source) else str(source)), np.errstate(over="ignore"):
        names = [options.tags] if options.tags else asked
        table = read_table(source, names[0], options)
        if not options.tags:
            check_is_no_tag(names[0], table.columns)
        places = _places(names, [column.name for column in table.columns], "column")
        columns, skipped = sample_rows(table, places, inputs is None or bool(options.tags), options)
        for place, name in zip(places, names, strict=True):
            columns[place] = replace(columns[place], name=name)
            if not columns[place].is_known.any():
                raise TermsiftError(f"The column {name!r} has no values. Choose another.")
        roles = Roles(columns, [columns[j] for j in places], options, is_series)
        if not (is_even or roles.best or options.time):
            # Uneven times in any order show themselves only by their name.
            named = tuple(column.name for column in roles.free if is_time(column.name))[:1]
            roles = Roles(columns, roles.named, replace(options, time=named), is_series)
        reading = _Reading(table, roles, skipped, len(outputs), inputs is None, is_even)
        return reading.by_tag(asked) if options.tags else reading.by_column()


def _places(asked: list[str], names: list[str], kind: str) -> list[int]:
    places = [place_of(name, names, kind) for name in asked]
    if len(set(places)) < len(places):
        raise TermsiftError(f"A {kind} stands twice among {', '.join(asked)}. Name each once.")
    return places


class _Reading:
    """Turns a table's columns or tags into signals on one clock."""

    def __init__(
        self,
        table: Table,
        roles: Roles,
        skipped: Skipped,
        outputs: int,
        takes_all: bool,
        is_even: bool,
    ) -> None:
        self.mends = MENDS if is_even else MENDS._replace(resample=None)
        self.notes, self.separator, self.options = table.notes, table.separator, roles.options
        self.roles, self.skipped, self.outputs, self.takes_all = roles, skipped, outputs, takes_all
        self.decimal = self.options.decimal or table.decimal
        self.rows = roles.named[0].rows
        self.recordings = np.zeros(len(self.rows), np.int64)
        if roles.recordings:
            self.recordings = roles.recordings.codes()
        if roles.recordings and not self.options.recordings:
            self.notes.append(f"The column {roles.recordings.name!r} is taken as the recordings.")

    def by_column(self) -> Signals:
        roles, step = self.roles, self.options.step
        roles.check_is_wide(roles.named[0])
        chosen = [*roles.named, *(self._other_inputs() if self.takes_all else ())]
        names = tuple(column.name for column in chosen)
        check_unique(names)
        decimal = self.decimal or decimal_mark(chosen, self.separator)
        values = np.array([to_numbers(column, decimal, self.options) for column in chosen])
        check_no_sum(values[0], self.rows)
        signals = Signals(names, values, self.outputs, row_names=(RowNames(self.rows),))
        if not (roles.is_series or step):
            groups = self.recordings if roles.recordings else None
            has_clock = roles.follows_a_clock()
            return signals._replace(findings=tuple(self.notes), groups=groups, has_clock=has_clock)
        roles.check_no_blocks(chosen[self.outputs :])
        found = roles.best and clocks_by_signal(roles.likely, roles.best, chosen, roles.columns)
        count = Clock("count of the rows", pd.Index(self.rows), None)
        clocks = [source.clock for source in found] if found else [count] * len(chosen)
        if step:
            logs = zip(names, clocks, values, strict=True)
            whole = [Log(*log, self.recordings, self.rows) for log in logs]
            return self._from_logs([log.part(~np.isnan(log.values)) for log in whole])
        for name, other in zip(names, clocks, strict=True):
            if other is not clocks[0] and not other.stamps.equals(clocks[0].stamps):
                raise TermsiftError(
                    f"{names[0]!r} has the {clocks[0].name}, and {name!r} the {other.name}, which "
                    f"differs. Align them with {option('resample', 'STEP')}, or name one clock "
                    "for all with --time."
                )
        check_one_rate(names, values, self.outputs)
        clock, parts = found[0] if found else (None, None)
        breaks = len(self.rows) * np.searchsorted(self._breaks(clock), self.rows)
        row_names = RowNames(self.rows, parts and parts[-1].cells)
        return self._placed(signals, clock, self.recordings + breaks, row_names)

    def by_tag(self, asked: list[str]) -> Signals:
        roles, [tags] = self.roles, self.roles.named
        if not roles.best:
            raise TermsiftError(f"Tags need a clock. Name its column with {option('time')}.")
        readings, codes = self._tags_values(), tags.codes()
        firsts = np.unique(codes, return_index=True)[1]
        labels = tags.cells.cast("string").fill_null("").take(firsts).to_pylist()
        names = dict(zip(_places(asked, labels, "tag"), asked, strict=True))
        if self.takes_all:
            others = {j: readings.part(codes == j) for j in range(len(labels)) if j not in names}
            for j, column in others.items():
                if labels[j] and len(column.rows) > 1 and is_numeric(column):
                    names[j] = labels[j]
            if passed := [labels[j] for j in others if j not in names]:
                self.notes.append(f"Tags with one number or none are no inputs: {listed(passed)}.")
        is_good = np.ones(len(codes), bool)
        for column in (c for c in roles.free if c.words in ("quality", "status") and c.is_text):
            is_good &= ~column.matches("bad.*")
        is_used = np.isin(codes, list(names)) & is_good
        values, used = np.full(len(codes), np.nan), readings.part(is_used)
        decimal = self.decimal or decimal_mark([used], self.separator)
        values[is_used] = to_numbers(used, decimal, self.options)
        log = Log("", roles.best.clock, values, self.recordings, self.rows)
        return self._from_logs([log.part(codes == j)._replace(name=n) for j, n in names.items()])

    def _tags_values(self) -> Column:
        spare = [column for column in self.roles.free if not self.roles.of(column)]
        numeric = [c for c in spare if is_numeric(c) and not counts_rows(c, len(spare) == 1)]
        found = [column for column in numeric if column.words in VALUE_NAMES] or numeric
        if self.options.tag_values:
            found = [column_named(self.options.tag_values, self.roles.columns)]
        if len(found) != 1:
            raise TermsiftError(
                f"The tags' values may be in {listed([c.name for c in found]) or 'no column'}. "
                f"Name their column with {option('tag_values')}."
            )
        if passed := [column.name for column in spare if column is not found[0] and column.name]:
            self.notes.append(f"The values are in {found[0].name!r}, not in {listed(passed)}.")
        return found[0]

    def _from_logs(self, logs: list[Log]) -> Signals:
        names, step = tuple(log.name for log in logs), self.options.step
        table = on_one_clock(logs, self.outputs, step)
        values, stamps = np.ascontiguousarray(table.to_numpy().T), table.index.get_level_values(1)
        if step:
            self.notes.append(f"The signals were resampled to {len(table):,} rows, {step} apart.")
        elif self.roles.is_series:
            check_one_rate(names, values, self.outputs)
        row_names = RowNames(np.arange(len(table)) + 1, stamps)
        signals = Signals(names, values, self.outputs, row_names=(row_names,))
        recordings = table.index.get_level_values(0).to_numpy()
        if not self.roles.is_series:
            groups = recordings if self.roles.recordings else None
            return signals._replace(findings=tuple(self.notes), groups=groups, has_clock=True)
        return self._placed(signals, logs[0].clock._replace(stamps=stamps), recordings, row_names)

    def _placed(
        self, signals: Signals, clock: Clock | None, recordings: Ints, row_names: RowNames
    ) -> Signals:
        placement = place_rows(clock, recordings, signals.values, row_names.of, self.mends)
        return signals._replace(findings=tuple(self.notes)).placed(placement, row_names)

    def _breaks(self, clock: Clock | None) -> Ints:
        """The skipped rows that lags must not cross. Where there is a clock, it tells."""
        comments, blank_lines, empty_rows = self.skipped
        if self.options.empty_rows == "gap":
            return np.sort(np.concatenate(self.skipped))
        if clock:
            return comments[:0]
        if self.options.empty_rows is None:
            for row in empty_rows:
                raise TermsiftError(
                    f"Row {row} is empty, and may be a lost sample. Say whether to skip such rows "
                    f"or to keep lags from crossing them, with {option('empty_rows', 'skip|gap')}."
                )
            if len(blank_lines):
                self.notes.append(f"Lags cross the blank row {listed(blank_lines.tolist())}.")
        return comments

    def _other_inputs(self) -> Iterator[Column]:
        roles, has_output, passed = self.roles, self.roles.named[0].is_known, []
        for column in (column for column in roles.columns if column not in roles.named):
            count = int((column.is_known & has_output).sum())
            # Such a signal is resampled or refused, and never dropped.
            is_logged = self.options.resample or (
                roles.is_series and is_intermittent(column.is_known, has_output)
            )
            if reason := roles.of(column):
                pass
            elif not is_numeric(column):
                known = column.cells.drop_null()
                reason = f"text such as {str(known[0])!r:.30}" if known else "empty"
            elif counts_rows(column, len(roles.free) == 1 or 2 * count < int(has_output.sum())):
                reason = "a label of the rows"
            elif 2 * count < int(has_output.sum()) and not is_logged:
                reason = f"a value in only {count:,} rows"
            else:
                yield column
            if reason and (column.name or count):
                passed.append(f"{column.name or 'without a name'!r} ({reason})")
        if passed:
            self.notes.append(f"Columns that are not taken as inputs: {', '.join(passed)}.")
