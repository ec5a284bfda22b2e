"""In each cell, the best method and those that a paired test cannot tell from it."""

from functools import partial
from typing import Self

import numpy as np

from termsift.analysis.comparison import between, sign_counts
from termsift.analysis.inference import holm, paired_test
from termsift.analysis.moments import Moments
from termsift.analysis.results import ChunkData, Results
from termsift.analysis.scan import Frames, gather, tidy
from termsift_tasks.arrays import Flags, Floats, Ints

LEVEL = 0.05


def leaders(results: Results, measure: str, figures: Floats, are_quantiles: bool) -> Flags:
    """Flag the runs that lead their cells.

    `figures` and the result follow `results.runs`. Holm's correction is over each cell's tests.
    """
    record, methods = results.measures[measure], len(results.methods)
    by_run = np.full(results.cells * methods, np.nan)
    by_run[results.runs] = figures
    by_run[oracles(results)] = np.nan
    signed = -by_run if record.better == "higher" else by_run
    losses = (signed if record.aim is None else abs(by_run - record.aim)).reshape(-1, methods)
    firsts = np.where(np.isnan(losses), np.inf, losses).argmin(axis=1)
    best = (firsts + methods * np.arange(results.cells)).repeat(methods)
    cuts = (by_run + by_run[best]) / 2 if are_quantiles else None
    tested = gather(results, [partial(_AgainstBest, measure, best, cuts)])["tests"]["p_value"]
    p_values = tested.reindex(range(len(best))).to_numpy(copy=True)
    p_values[best] = p_values[np.isnan(by_run)] = np.nan
    adjusted = np.concatenate([holm(of_cell) for of_cell in p_values.reshape(-1, methods)])
    return ((by_run == by_run[best]) | (adjusted >= LEVEL))[results.runs]


def oracles(results: Results) -> Flags:
    """Flag the runs of oracles, which are told the truth and so do not compete."""
    if "method_algorithm" not in results.dataset.variables:
        return np.zeros(results.cells * len(results.methods), bool)
    return results.by_run("method_algorithm") == "oracle"


class _AgainstBest:
    """If two quantiles are equal, both methods are as often below a value between the estimates."""

    def __init__(self, measure: str, best: Ints, cuts: Floats | None, chunk: ChunkData) -> None:
        runs = np.arange(len(chunk.runs))
        others = runs + best[chunk.runs] - chunk.runs
        differences, given = between(runs, others, chunk, measure)
        if cuts is not None:
            values, cut = chunk.measure(measure)[0], cuts[chunk.runs, None]
            crossed = (values > cut).astype(float) - (values[others] > cut)
            differences = np.where(differences == 0, 0, crossed)
        self.is_rate = cuts is not None or chunk.results.measures[measure].kind == "rate"
        self.moments = Moments.of(differences, given)
        self.signs = sign_counts(differences, given)

    def add(self, other: Self) -> None:
        self.moments = self.moments.merged(other.moments)
        self.signs += other.signs

    def tables(self, results: Results, runs: Ints) -> Frames:
        moments = self.moments
        p_values = paired_test(self.is_rate, moments.mean, moments.se, moments.n, *self.signs)
        return {"tests": tidy({"run": runs}, {"count": moments.n, "p_value": p_values})}
