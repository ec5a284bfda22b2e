"""`compare`: which method is better, on the same realizations."""

import itertools
from collections.abc import Sequence
from functools import partial
from typing import Self

import numpy as np
import pandas as pd

from termsift.analysis.inference import holm, paired_test, proportions_interval, t_interval, t_test
from termsift.analysis.measures import Counts, pool
from termsift.analysis.moments import Moments
from termsift.analysis.results import ChunkData, Results, ResultsLike, as_results, index_of
from termsift.analysis.scan import Frames, gather, tidy
from termsift.analysis.scores import (
    TIE,
    criteria_by_method,
    criterion_names,
    score_tolerance,
    unranked,
)
from termsift.analysis.tables import Tables
from termsift_tasks.arrays import Flags, Floats, Ints
from termsift_tasks.errors import TermsiftError, unknown

SCORES = ("score", "optimality_gap")


def compare(
    results: ResultsLike, measures: str | Sequence[str] | None = None, baseline: str | None = None
) -> Tables:
    """Paired differences, `method` minus `against`, in each cell.

    Args:
        results: a store's path, or a dataset of results or a selection of it.
        measures: what to compare. The default is the main ones, and `score` where the criteria
            are the same.
        baseline: compare each other method with this one. The default is every pair.

    Returns:
        The DataFrames `differences`, `pooled` (over cells, if there are several) and `counts`.

    Examples:
        >>> study = {"preset": "samad", "methods": {"fsp": {}, "exchange": {}}}
        >>> results = termsift.run(study, replications=20)
        >>> tables = termsift.compare(results, "recovered", baseline="fsp")
        >>> tables.differences[["wins", "ties", "losses"]].to_dict("records")
        [{'wins': 20, 'ties': 0, 'losses': 0}]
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
    keys = zip(rows.index, rows["against"], strict=True)
    rows = rows.loc[np.array([m not in SCORES or (a, b) not in unlike for (a, m), b in keys], bool)]
    tables = {"differences": _labelled(opened, _tested(opened, rows))}
    if opened.cells > 1 and (pooled := [name for name in names if opened.measures[name].pooled]):
        tables["pooled"] = _pooled(opened, pairs, pooled, rows)
    tables["counts"] = opened.labelled(frames["counts"])
    return Tables(tables, opened, notes)


class Differences:
    """Tallies the paired differences. `pairs` has the numbers of two methods in each row."""

    def __init__(self, pairs: Ints, measures: Sequence[str], chunk: ChunkData) -> None:
        self.pairs, self.measures = pairs, measures
        moments, signs = [], []
        for measure in measures:
            values, given = differences(pairs, chunk, measure)
            moments.append(Moments.of(values, given))
            above, below = sign_counts(values, given)
            higher_wins = chunk.results.measures[measure].better == "higher"
            signs.append((above, below) if higher_wins else (below, above))
        self.moments, self.signs = Moments.stack(moments), np.stack(signs, axis=-1)

    def add(self, other: Self) -> None:
        self.moments = self.moments.merged(other.moments)
        self.signs += other.signs

    def tables(self, results: Results, runs: Ints) -> Frames:
        moments, (wins, losses) = self.moments, self.signs
        first, second = (runs[side] for side in _sides(self.pairs, len(runs), results))
        columns = {"against": second[:, None], "count": moments.n, "difference": moments.mean}
        columns |= {"se": moments.se, "wins": wins, "ties": moments.n - wins - losses}
        axes = {"run": first, "measure": self.measures}
        return {"differences": tidy(axes, columns | {"losses": losses})}


def differences(pairs: Ints, chunk: ChunkData, measure: str) -> tuple[Floats, Flags]:
    """Return the differences as (cells x pairs, replications), and where both sides have one."""
    first, second = _sides(pairs, len(chunk.runs), chunk.results)
    return between(first, second, chunk, measure)


def between(first: Ints, second: Ints, chunk: ChunkData, measure: str) -> tuple[Floats, Flags]:
    """Return the differences between any of the chunk's runs, and where both sides have one."""
    values, given = chunk.measure(measure)
    difference = values[first].astype(float) - values[second]
    if values.dtype.kind == "f":
        tolerance = score_tolerance(chunk) if measure == "score" else TIE * abs(values)
        tolerance = np.minimum(tolerance[first], tolerance[second])
        difference[(abs(difference) <= tolerance) | (values[first] == values[second])] = 0
    return difference, given[first] & given[second]


def sign_counts(differences: Floats, given: Flags) -> Ints:
    """Count each row's differences above 0, and those below, for a sign test."""
    return np.array([(side & given).sum(axis=1) for side in (differences > 0, differences < 0)])


def _sides(pairs: Ints, runs: int, results: Results) -> Ints:
    """Return the places of the first and of the second methods among a chunk's runs."""
    starts = np.arange(0, runs, len(results.methods))
    return (starts[:, None, None] + pairs).reshape(-1, 2).T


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
    given = [name for name, record in results.measures.items() if record.kind != "time"]
    if not asked:
        return [name for name in given if "comparison" in results.measures[name].shown] or given
    names = list(dict.fromkeys([asked] if isinstance(asked, str) else asked))
    for name in names:
        if name not in given:
            raise unknown("measure", name, given)
    return names


def _unlike_criteria(results: Results, pairs: Ints) -> set[tuple[int, int]]:
    """Return the pairs of runs whose scores are on different scales."""
    criteria = criterion_names(results)
    starts = range(0, len(criteria), len(results.methods))
    runs = ((start + a, start + b) for start in starts for a, b in pairs.tolist())
    return {(a, b) for a, b in runs if criteria[a] != criteria[b]}


def _tested(results: Results, rows: pd.DataFrame) -> pd.DataFrame:
    names = ("difference", "se", "count", "wins", "losses")
    mean, se, n, wins, losses = (rows[name].to_numpy() for name in names)
    rate_names = [name for name, record in results.measures.items() if record.kind == "rate"]
    rates = rows.index.isin(rate_names, level="measure")
    ends = t_interval(mean, se, n)
    for end, values in proportions_interval(mean[rates], (wins + losses)[rates], n[rates]).items():
        ends[end][rates] = values
    p_values = paired_test(rates, mean, se, n, wins, losses)
    return _corrected(rows.assign(**ends, p_value=p_values))


def _corrected(rows: pd.DataFrame) -> pd.DataFrame:
    """Add Holm's p-values. All the tests of one measure are one family."""
    return rows.assign(p_holm=rows["p_value"].groupby(level="measure").transform(holm))


def _labelled(results: Results, rows: pd.DataFrame) -> pd.DataFrame:
    levels = results.run_labels(rows.index.get_level_values("run").to_numpy())
    levels["against"] = results.run_labels(rows["against"].to_numpy())["method"]
    levels["measure"] = rows.index.get_level_values("measure")
    return rows.drop(columns="against").set_axis(index_of(levels))


def _pooled(results: Results, pairs: Ints, names: list[str], rows: pd.DataFrame) -> pd.DataFrame:
    starts = np.arange(results.cells) * len(results.methods)
    wanted = [(at + a, m, at + b) for at in starts for a, b in pairs for m in names]
    table = rows.set_index("against", append=True).reindex(wanted).fillna({"count": 0})
    shape = (results.cells, len(pairs), len(names))
    counts, means = (table[name].to_numpy().reshape(shape) for name in ("count", "difference"))
    columns = pool(results, lambda b: [differences(pairs, b, n) for n in names], counts, means)
    pooled = tidy({"pair": range(len(pairs)), "measure": names}, columns)
    estimates = [pooled[name].to_numpy() for name in ("mean", "se", "count")]
    pooled = _corrected(pooled.assign(**t_interval(*estimates), p_value=t_test(*estimates)))
    first, second = np.array(results.methods, object)[pairs[pooled.index.get_level_values(0)].T]
    levels = {"method": first, "against": second, "measure": pooled.index.get_level_values(1)}
    return pooled.rename(columns={"mean": "difference"}).set_axis(index_of(levels))
