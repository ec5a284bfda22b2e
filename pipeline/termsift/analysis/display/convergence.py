"""The sheets of the convergence statistics."""

from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING

import pandas as pd

from termsift.analysis.display.figures import estimate, interval, percent, whole
from termsift.analysis.display.layout import Columns, Section, worded

if TYPE_CHECKING:
    from termsift.analysis.tables import Tables

RUNNING_TIME = (
    "The best known score is the lowest that a search or its rivals found for the same problem. "
    "The expected running time is the evaluations spent for each search that reached it."
)
UNRIVALLED = (
    "A search without rivals is measured against its own result, and so always reaches it. An "
    "`exchange` or `exact` method with the same criterion and constant gives a sterner test."
)


def convergence_sheets(tables: "Tables") -> Iterator[Section]:
    times, success = tables["running_time"], tables["success"]
    notes = [RUNNING_TIME, *([] if times["rivals"].all() else [UNRIVALLED])]
    yield Section("running_time", "Reaching the best known score", times, _times, notes)
    rising = success[_changes(success["share"]) & (success["share"] > 0)]
    yield Section("success", "Share that has reached it, by evaluations", rising, _shares)
    if "generations" in tables:
        falling = tables["generations"][_changes(tables["generations"]["best_score"])]
        yield Section("generations", "Mean best score by generation", falling, _generations)


def _changes(curves: pd.Series) -> pd.Series:
    return curves.groupby(level=curves.index.names[:-1]).diff() != 0


def _shares(rows: pd.DataFrame) -> Columns:
    return {
        "runs": worded(rows, whole, "count"),
        "reached": worded(rows, percent, "share", "se"),
        "95% interval": worded(rows, partial(interval, scale=100), "low", "high"),
    }


def _times(rows: pd.DataFrame) -> Columns:
    time = worded(rows, estimate, "ert", "ert_se")
    return {"rivals": worded(rows, whole, "rivals"), **_shares(rows), "expected running time": time}


def _generations(rows: pd.DataFrame) -> Columns:
    return {
        "best score": worded(rows, estimate, "best_score", "se"),
        "above the best known": worded(rows, estimate, "gap", "gap_se"),
    }
