"""The summary's sheets."""

from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING

import pandas as pd

from termsift.analysis.display.figures import estimate, interval, number, percent, whole
from termsift.analysis.display.layout import Columns, Section, worded
from termsift.analysis.display.overview import grid_overview, overview, pooled_overview
from termsift.analysis.measures import FIRST, OUT_OF_SAMPLE
from termsift.analysis.scores import unranked
from termsift.analysis.tallies.quantiles import QUANTILES

if TYPE_CHECKING:
    from termsift.analysis.tables import Tables

# A measure that is in none of these groups is shown with the fit.
GROUPS = {
    "Selection": FIRST[:-1],
    "Out of sample": OUT_OF_SAMPLE,
    "Paths": ("reached_truth", "steps_to_truth"),
    "Effort": ("iterations", "evaluations", "total_iterations", "total_evaluations"),
}
SPREAD = "Spread"
PATHS = "steps_to_truth is the mean over the paths that reached the truth."
STABILITY = "Stability is the share of subsamples in which a term is chosen."
ZEROS = "Given `offered`, a term that is not chosen counts as 0."


def summary_sheets(tables: "Tables") -> Iterator[Section]:
    yield from _measure_sections(tables)
    if "failures" in tables:
        yield Section("failures", "Failures", tables["failures"], _failures, texts=1)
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


def frequency_name(tables: "Tables") -> str:
    return "stability" if tables.subsampled else "selection frequency"


def _measure_sections(tables: "Tables") -> Iterator[Section]:
    counts, measures = tables["counts"], tables["measures"]
    given = measures.index.unique("measure").tolist()
    grouped = {name for names in GROUPS.values() for name in names}
    rest = [name for name in given if name not in grouped]
    if "pooled" in tables and len(tables.methods) > 3:
        yield grid_overview(counts, measures)
    yield overview("Selection", counts, measures, GROUPS["Selection"])
    if "pooled" in tables:
        yield pooled_overview(counts, tables["pooled"], measures)
    for title, names in {"Fit": rest, **GROUPS}.items():
        has = measures[measures.index.isin(names, level="measure")].index.droplevel("measure")
        if title != "Selection":
            section = overview(title, counts[counts.index.isin(has)], measures, names)
            notes = {"Fit": _criteria(tables), "Paths": [PATHS]}.get(title, section.notes)
            yield section._replace(notes=notes)
    if "median" in measures:
        yield Section("measures", SPREAD, measures[measures["quantile_count"] > 1], _spread)


def _criteria(tables: "Tables") -> list[str]:
    used = set(tables.criteria.values())
    return [unranked(tables.criteria)] if len(used) > 1 else [f"The score is {c}." for c in used]


def _term_sections(tables: "Tables") -> Iterator[Section]:
    terms, coefficients, name = tables["terms"], tables["coefficients"], frequency_name(tables)
    notable = (terms["frequency"] > 0) | (terms["true"].fillna(0) != 0)
    notes = [STABILITY] if tables.subsampled else []
    notes += [] if notable.all() else ["Terms that are neither true nor ever chosen are left out."]
    yield Section("terms", f"Terms: {name}", terms[notable], partial(_terms, name), notes)
    frequency = terms["frequency"].where(notable).reindex(coefficients.index.droplevel("given"))
    overall = coefficients.index.get_level_values("given") == "offered"
    shown = (frequency < 1).to_numpy() | (frequency.notna().to_numpy() & overall)
    yield Section("coefficients", "Coefficients", coefficients[shown], _coefficients, [ZEROS])


def _spread(rows: pd.DataFrame) -> Columns:
    names = ("mean", "std", *QUANTILES)
    columns = {name: worded(rows, number, name) for name in names}
    if (rows["quantile_count"] < rows["count"]).any():
        columns["quantiles from"] = worded(rows, whole, "quantile_count")
    return columns


def _failures(rows: pd.DataFrame) -> Columns:
    return {"first error": rows["first_error"].tolist(), "failed": worded(rows, whole, "count")}


def _terms(name: str, rows: pd.DataFrame) -> Columns:
    return {
        "true": worded(rows, number, "true"),
        "offered": worded(rows, whole, "count"),
        name: worded(rows, percent, "frequency", "se"),
        "95% interval": worded(rows, partial(interval, scale=100), "low", "high"),
    }


def _coefficients(rows: pd.DataFrame) -> Columns:
    known = rows["true"].notna().all()
    return {
        "bias" if known else "mean": worded(rows, estimate, "bias" if known else "mean", "se"),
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
