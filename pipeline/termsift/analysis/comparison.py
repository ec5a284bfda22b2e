"""`compare`: which method is better, on the same realizations."""

import itertools
from collections.abc import Sequence
from functools import partial

import numpy as np
import pandas as pd

from termsift.analysis.display.comparison import comparison_sheets
from termsift.analysis.intervals import t_interval
from termsift.analysis.measures import SHARED, is_rate, measures_of
from termsift.analysis.pooling import POOLED, pool
from termsift.analysis.results import Results, Source, as_results, index_of
from termsift.analysis.scan import gather, tidy
from termsift.analysis.scores import criteria_by_method, criterion_names, unranked
from termsift.analysis.significance import holm, proportions_interval, sign_test, t_test
from termsift.analysis.tables import Tables
from termsift.analysis.tallies.differences import Differences, differences
from termsift.analysis.tallies.means import Counts
from termsift_tasks.arrays import Ints
from termsift_tasks.errors import TermsiftError, unknown

SCORES = ("score", "optimality_gap")
ON_REQUEST = (
    *("reached_cap", "reached_truth", "steps_to_truth", "proven", "optimality_gap"),
    *("iterations", "total_iterations", "total_evaluations"),
)


def compare(
    results: Source, measures: str | Sequence[str] | None = None, baseline: str | None = None
) -> Tables:
    """Paired differences, `method` minus `against`, in each cell.

    Args:
        results: a store's path, or a dataset of results or a selection of it.
        measures: what to compare. The default is the main ones, and `score` where the criteria
            are the same.
        baseline: compare each other method with this one. The default is every pair.

    Returns:
        The DataFrames `differences`, `pooled` (over cells, if there are several) and `counts`.
    """
    opened = as_results(results)
    pairs, names = _pairs(opened.methods, baseline), _measures(opened, measures)
    unlike = _unlike_criteria(opened, pairs) if set(SCORES) & set(names) else set()
    notes = [unranked(criteria_by_method(opened))] if unlike else []
    if unlike and measures:
        raise TermsiftError(
            f"{notes[0]} Compare another measure, or only methods with the same criterion."
        )
    frames = gather(opened, [partial(Differences, pairs, names), Counts])
    rows = frames["differences"]
    keys = zip(rows.index, rows["rival"], strict=True)
    rows = rows.loc[np.array([m not in SCORES or (a, b) not in unlike for (a, m), b in keys], bool)]
    tables = {"differences": _labelled(opened, _tested(rows))}
    if opened.cells > 1 and (pooled := [name for name in names if name in POOLED]):
        tables["pooled"] = _pooled(opened, pairs, pooled, rows)
    tables["counts"] = opened.labelled(frames["counts"])
    return Tables(tables, opened, comparison_sheets, notes)


def _pairs(methods: list[str], baseline: str | None) -> Ints:
    if len(methods) < 2:
        raise TermsiftError(f"There is one method, {methods[0]!r}, and a comparison needs two.")
    if baseline is None:
        return np.array(list(itertools.combinations(range(len(methods)), 2)))
    if baseline not in methods:
        raise unknown("method", baseline, methods)
    base = methods.index(baseline)
    return np.array([(other, base) for other in range(len(methods)) if other != base])


def _measures(results: Results, asked: str | Sequence[str] | None) -> list[str]:
    given = [name for name in measures_of(results) if name != SHARED]
    if not asked:
        return [name for name in given if name not in ON_REQUEST] or given
    names = list(dict.fromkeys([asked] if isinstance(asked, str) else asked))
    for name in names:
        if name not in given:
            raise unknown("measure", name, given)
    return names


def _unlike_criteria(results: Results, pairs: Ints) -> set[tuple[int, int]]:
    """The pairs of runs whose scores are on different scales."""
    criteria = criterion_names(results)
    starts = range(0, len(criteria), len(results.methods))
    runs = ((start + a, start + b) for start in starts for a, b in pairs.tolist())
    return {(a, b) for a, b in runs if criteria[a] != criteria[b]}


def _tested(rows: pd.DataFrame) -> pd.DataFrame:
    names = ("difference", "se", "count", "wins", "losses")
    mean, se, n, wins, losses = (rows[name].to_numpy() for name in names)
    rates = np.array([is_rate(name) for name in rows.index.get_level_values("measure")], bool)
    ends = t_interval(mean, se, n)
    for end, values in proportions_interval(mean[rates], (wins + losses)[rates], n[rates]).items():
        ends[end][rates] = values
    p_values = np.where(rates | (se == 0), sign_test(wins, losses), t_test(mean, se, n))
    return _corrected(rows.assign(**ends, p_value=p_values))


def _corrected(rows: pd.DataFrame) -> pd.DataFrame:
    """A family is all the tests of one measure."""
    return rows.assign(p_holm=rows["p_value"].groupby(level="measure").transform(holm))


def _labelled(results: Results, rows: pd.DataFrame) -> pd.DataFrame:
    levels = results.run_labels(rows.index.get_level_values("run").to_numpy())
    levels["against"] = results.run_labels(rows["rival"].to_numpy())["method"]
    levels["measure"] = rows.index.get_level_values("measure")
    return rows.drop(columns="rival").set_axis(index_of(levels))


def _pooled(results: Results, pairs: Ints, names: list[str], rows: pd.DataFrame) -> pd.DataFrame:
    starts = np.arange(results.cells) * len(results.methods)
    wanted = [(at + a, m, at + b) for at in starts for a, b in pairs for m in names]
    table = rows.set_index("rival", append=True).reindex(wanted).fillna({"count": 0})
    shape = (results.cells, len(pairs), len(names))
    counts, means = (table[name].to_numpy().reshape(shape) for name in ("count", "difference"))
    columns = pool(results, lambda b: [differences(pairs, b, n) for n in names], counts, means)
    pooled = tidy({"pair": range(len(pairs)), "measure": names}, columns)
    estimates = [pooled[name].to_numpy() for name in ("mean", "se", "count")]
    pooled = _corrected(pooled.assign(**t_interval(*estimates), p_value=t_test(*estimates)))
    first, second = np.array(results.methods, object)[pairs[pooled.index.get_level_values(0)].T]
    levels = {"method": first, "against": second, "measure": pooled.index.get_level_values(1)}
    return pooled.rename(columns={"mean": "difference"}).set_axis(index_of(levels))
