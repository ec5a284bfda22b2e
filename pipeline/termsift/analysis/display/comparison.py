"""The comparison's sheets: one for each measure."""

from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING

import pandas as pd

from termsift.analysis.display.figures import estimate, interval, p_value, whole
from termsift.analysis.display.layout import Columns, Section, worded
from termsift.analysis.display.overview import POOLING
from termsift.analysis.measures import HIGHER_IS_BETTER, is_rate

if TYPE_CHECKING:
    from termsift.analysis.tables import Tables


def comparison_sheets(tables: "Tables") -> Iterator[Section]:
    for table in (name for name in ("differences", "pooled") if name in tables):
        for measure, rows in tables[table].groupby(level="measure", sort=False):
            rate, pooled = is_rate(measure), table == "pooled"
            title = f"{measure}: method minus against" + ", in percentage points" * rate
            test = "McNemar's exact test" if rate and not pooled else "a paired t test"
            side = "higher" if measure in HIGHER_IS_BETTER else "lower"
            first = POOLING if pooled else f"The {side} value wins."
            note = f"{first} p is from {test}, with Holm's correction over this table."
            if measure == "free_run_rmse":
                note += " A pair is left out if either free run diverged."
            columns = partial(_differences, 100 if rate else 1)
            title += ", over all cells" * pooled
            yield Section(table, title, rows.droplevel("measure"), columns, [note])


def _differences(scale: int, rows: pd.DataFrame) -> Columns:
    return {
        "pairs": worded(rows, whole, "count"),
        "difference": worded(scale * rows, estimate, "difference", "se"),
        "95% interval": worded(scale * rows, interval, "low", "high"),
        **{name: worded(rows, whole, name) for name in ("wins", "ties", "losses")},
        "p": worded(rows, p_value, "p_holm"),
    }
