"""The tables of `summary`, `compare` and `convergence`, as people read them."""

import json
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from termsift.analysis.frames import Frames
from termsift.analysis.measures import QUANTILES
from termsift.presentation.numbers import estimate, interval, number, p_value, percent, whole
from termsift.presentation.overviews import (
    MOST_ROWS,
    PLUS_MINUS,
    POOLING,
    Columns,
    Section,
    cell_table,
    criteria_notes,
    overview,
    pooled_overview,
    share_intervals,
    worded,
)
from termsift.presentation.text_tables import WRITERS, spreadsheet_text
from termsift_tasks.errors import unknown

FORMATS = (*WRITERS, "csv", "json")
GROUPS = ("Selection", "Accuracy", "Fit", "Out of sample")  # of measures; any others follow
SPREAD = "Spread"
STABILITY = "Stability is the share of subsamples in which a term is chosen."
DRAWN = (
    "Where each replication draws its own truth, `if true` and `if false` are the frequencies "
    "among those in which the term is true, and is not."
)
ZEROS = "Given `offered`, a term that is not chosen counts as 0."
RUNNING_TIME = (
    "The best known score is the lowest that a search or its rivals found for the same problem. "
    "The expected running time is the evaluations spent for each search that reached it."
)
UNRIVALLED = (
    "A search without rivals is measured against its own result, and so always reaches it. An "
    "`exchange` or `exact` method with the same criterion and constant gives a sterner test."
)


def tables_text(tables: Frames, format: str, table: str | None) -> str:
    if format not in FORMATS:
        raise unknown("format", format, FORMATS)
    if table is not None and table not in tables:
        raise unknown("table", table, tables)
    if format == "csv":
        return _csv(_flattened(tables[table or next(iter(tables))]))
    if format == "json":
        rows = {name: _records(_flattened(tables[name])) for name in ([table] if table else tables)}
        document = {"study": tables.study, "notes": tables.notes, **rows}
        return json.dumps(document, ensure_ascii=False, allow_nan=False) + "\n"
    most_rows = MOST_ROWS if format in ("table", "html") and not table else None
    found = [s for s in sections(tables) if table in (None, s.table)]
    found = found or [Section("counts", "Replications", tables.counts, _counts)]
    first, *others = (section.text_table(most_rows) for section in found)
    notes = [" ".join([*tables.notes, PLUS_MINUS]), *first.notes]
    return "\n".join(map(WRITERS[format], [first._replace(notes=notes), *others]))


def sections(tables: Frames) -> list[Section]:
    layouts = {"measures": _summary, "differences": _comparison, "running_time": _convergence}
    return [section for section in layouts[next(iter(tables))](tables) if len(section.rows)]


def frequency_name(tables: Frames) -> str:
    return "stability" if tables.subsampled else "selection frequency"


def _summary(tables: Frames) -> Iterator[Section]:
    yield from _measure_sections(tables)
    if "failures" in tables:
        yield Section("failures", "Failures", tables["failures"], _failures, texts=1)
    if "warnings" in tables:
        notes = [
            f"{rank}: {text}" for rank, text in tables["warnings"]["warning"][:MOST_ROWS].items()
        ]
        yield Section("warnings", "Warnings", tables["warnings"], _warnings, notes, texts=1)
    if "terms" in tables:
        yield from _term_sections(tables)
    for name, title in (
        ("structures", "Commonest structures"),
        ("orders", "Commonest entry orders"),
    ):
        if name in tables:
            yield Section(name, title, tables[name], _patterns, texts=1)
    if "steps" in tables:
        yield Section("steps", "R² by step", tables["steps"], _steps)


def _measure_sections(tables: Frames) -> Iterator[Section]:
    measures, groups = tables.measures, {title: list[str]() for title in GROUPS}
    for name, record in tables.records.items():
        groups.setdefault(record.group, []).append(name)
    if "pooled" in tables and len(tables.methods) > 3:
        yield cell_table(tables)
    yield overview("Selection", tables, groups.pop("Selection"))
    if "pooled" in tables:
        yield pooled_overview(tables)
    for title, names in groups.items():
        has = measures[measures.index.isin(names, level="measure")].index.droplevel("measure")
        section = overview(title, tables, names)
        notes = [*section.notes, *(criteria_notes(tables) if "score" in names else ())]
        yield section._replace(rows=section.rows[section.rows.index.isin(has)], notes=notes)
    if "median" in measures:
        yield Section("measures", SPREAD, measures[measures["quantile_count"] > 1], _spread)


def _term_sections(tables: Frames) -> Iterator[Section]:
    terms, coefficients, name = tables["terms"], tables["coefficients"], frequency_name(tables)
    notable = (terms["frequency"] > 0) | (terms["true"].fillna(0) != 0)
    notes = [STABILITY] if tables.subsampled else []
    if "if_true" in terms:
        notable |= terms["if_true"].notna()
        notes.append(DRAWN)
    notes += [] if notable.all() else ["Terms that are neither true nor ever chosen are left out."]
    yield Section("terms", f"Terms: {name}", terms[notable], partial(_terms, name), notes)
    frequency = terms["frequency"].where(notable).reindex(coefficients.index.droplevel("given"))
    overall = coefficients.index.get_level_values("given") == "offered"
    shown = (frequency < 1).to_numpy() | (frequency.notna().to_numpy() & overall)
    yield Section("coefficients", "Coefficients", coefficients[shown], _coefficients, [ZEROS])


def _spread(rows: pd.DataFrame) -> Columns:
    columns = {name: worded(rows, number, name) for name in ("mean", "std")}
    columns |= {name: worded(rows, estimate, name, f"{name}_se") for name in QUANTILES}
    if (rows["quantile_count"] < rows["count"]).any():
        columns["quantiles from"] = worded(rows, whole, "quantile_count")
    return columns


def _failures(rows: pd.DataFrame) -> Columns:
    counted = {"failed": "count", "a measure failed": "unmeasured"}
    shown = {
        title: worded(rows, whole, name) for title, name in counted.items() if rows[name].any()
    }
    return {"first error": rows["first_error"].tolist(), **shown}


def _warnings(rows: pd.DataFrame) -> Columns:
    return {"methods": rows["methods"].tolist(), "runs": worded(rows, whole, "count")}


def _terms(name: str, rows: pd.DataFrame) -> Columns:
    return {
        "true": worded(rows, number, "true"),
        "offered": worded(rows, whole, "count"),
        name: worded(rows, percent, "frequency", "se"),
        **share_intervals(rows),
        "if true": worded(rows, percent, "if_true", "if_true_se"),
        "if false": worded(rows, percent, "if_false", "if_false_se"),
    }


def _coefficients(rows: pd.DataFrame) -> Columns:
    unknown = rows.assign(mean=rows["mean"].where(rows["bias"].isna()))
    return {
        "mean": worded(unknown, estimate, "mean", "se"),
        "bias": worded(rows, estimate, "bias", "se"),
        "empirical SE": worded(rows, estimate, "empirical_se", "empirical_se_robust_se"),
        "RMSE": worded(rows, estimate, "rmse", "rmse_se"),
    }


def _patterns(rows: pd.DataFrame) -> Columns:
    return {
        "terms": rows["terms"].tolist(),
        "share": worded(rows, percent, "share", "se"),
        "truth": worded(rows, lambda recovered: "yes" if recovered is True else "", "recovered"),
    }


def _steps(rows: pd.DataFrame) -> Columns:
    return {
        "terms": worded(rows, whole, "model_size"),
        "paths": worded(rows, whole, "count"),
        "mean R²": worded(rows, estimate, "r2", "se"),
    }


def _counts(rows: pd.DataFrame) -> Columns:
    return {str(name): worded(rows, whole, str(name)) for name in rows}


def _comparison(tables: Frames) -> Iterator[Section]:
    for table in (name for name in ("differences", "pooled") if name in tables):
        for measure, rows in tables[table].groupby(level="measure", sort=False):
            record = tables.records[measure]
            rate, pooled = record.kind == "rate", table == "pooled"
            title = f"{measure}: method minus against" + ", in percentage points" * rate
            test = "McNemar's exact test" if rate and not pooled else "a paired t test"
            first = POOLING if pooled else f"The {record.better} value wins."
            note = f"{first} p is from {test}, with Holm's correction over this table."
            note += f" {record.note} A pair needs both values." * bool(record.note)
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


def _convergence(tables: Frames) -> Iterator[Section]:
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
        **share_intervals(rows),
    }


def _times(rows: pd.DataFrame) -> Columns:
    time = worded(rows, estimate, "ert", "ert_se")
    return {"rivals": worded(rows, whole, "rivals"), **_shares(rows), "expected running time": time}


def _generations(rows: pd.DataFrame) -> Columns:
    return {
        "best score": worded(rows, estimate, "best_score", "se"),
        "above the best known": worded(rows, estimate, "gap", "gap_se"),
    }


def _flattened(frame: pd.DataFrame) -> pd.DataFrame:
    """The labels become columns. A swept key that is named like a column becomes `sweep.KEY`."""
    names = [f"sweep.{name}" if name in frame else name for name in frame.index.names]
    return frame.reset_index(names=names)


def _csv(rows: pd.DataFrame) -> str:
    texts = rows.select_dtypes(exclude=["number", "bool"]).map(spreadsheet_text)
    return rows.assign(**texts).to_csv(index=False, lineterminator="\n")


def _records(rows: pd.DataFrame) -> list[dict[str, Any]]:
    """JSON has neither NaN nor infinity, so both are null."""
    known = rows.notna() & ~rows.isin([np.inf, -np.inf])
    return rows.astype(object).where(known, None).to_dict("records")
