"""`convergence`: how soon the searches that count their evaluations find the best known model."""

from collections.abc import Callable
from functools import partial
from typing import Self

import numpy as np

from termsift.analysis.inference import proportion
from termsift.analysis.measures import Counts
from termsift.analysis.moments import Moments, is_given
from termsift.analysis.results import ChunkData, Results, ResultsLike, as_results
from termsift.analysis.scan import Frames, Tally, gather, tidy
from termsift.analysis.scores import BestKnown, best_known, score_tolerance
from termsift.analysis.tables import Tables
from termsift_tasks.arrays import Ints
from termsift_tasks.errors import TermsiftError

DECADE = (1, 1.25, 1.6, 2, 2.5, 3.2, 4, 5, 6.3, 8)
BUDGETS = np.unique(np.outer(10 ** np.arange(15), DECADE).round().astype(np.int64))


def convergence(results: ResultsLike) -> Tables:
    """How soon the searches of `ga` and `dma` reach the best known score.

    That is the lowest that any search in `results` found for the same problem.

    Args:
        results: a store's path, or a dataset of results or a selection of it.

    Returns:
        The DataFrames `running_time`, `success` (by evaluations), `generations` (for the GA) and
            `counts`, indexed by the swept values and the method.

    Examples:
        >>> methods = {"ga": {}, "exact": {"criterion": "mdl"}}
        >>> study = {"preset": "S1", "candidates": {"degree": 1}, "methods": methods}
        >>> tables = termsift.convergence(termsift.run(study, replications=20))
        >>> print(tables.running_time.loc["ga", "share"])
        1.0
    """
    opened = as_results(results)
    if not {"score", "evaluations", "total_evaluations"} <= set(opened.variables):
        raise TermsiftError(
            "No method here counts its evaluations. Convergence needs a `ga` or a `dma`."
        )
    best = best_known(opened)
    tallies: list[Callable[[ChunkData], Tally]] = [partial(Successes, best), Counts]
    if "best_score" in opened.variables:
        tallies.append(partial(Generations, best))
    tables = {name: opened.labelled(frame) for name, frame in gather(opened, tallies).items()}
    return Tables(tables, opened)


class Generations:
    """Tallies each generation's best score, and its gap to the best that is known."""

    def __init__(self, best: BestKnown, chunk: ChunkData) -> None:
        scores = chunk["best_score"].swapaxes(1, 2)
        gaps = scores - best.of(chunk)[:, None]
        gaps[gaps <= score_tolerance(chunk)[:, None]] = 0
        self.scores, self.gaps = (Moments.of(each, is_given(each)) for each in (scores, gaps))

    def add(self, other: Self) -> None:
        self.scores, self.gaps = self.scores.merged(other.scores), self.gaps.merged(other.gaps)

    def tables(self, results: Results, runs: Ints) -> Frames:
        columns = {"count": self.scores.n, "best_score": self.scores.mean, "se": self.scores.se}
        columns |= {"gap": self.gaps.mean, "gap_se": self.gaps.se}
        axes = {"run": runs, "generation": results.labels("generation")}
        return {"generations": tidy(axes, columns)}


class Successes:
    """A search that ends on the best known score reached it when it found its model."""

    def __init__(self, best: BestKnown, chunk: ChunkData) -> None:
        to_model, in_all = chunk["evaluations"], chunk["total_evaluations"]
        given, self.other_searches = is_given(to_model), best.other_searches[chunk.runs]
        reached = given & (chunk["score"] <= best.of(chunk) + score_tolerance(chunk))
        self.hits, self.misses = Moments.of(to_model, reached), Moments.of(in_all, given & ~reached)
        self.longest = np.where(given, in_all, 0).max(axis=1)
        bins = np.searchsorted(BUDGETS, to_model) + len(BUDGETS) * np.arange(len(given))[:, None]
        self.by_budget = np.bincount(bins[reached], None, len(given) * len(BUDGETS))

    def add(self, other: Self) -> None:
        self.hits, self.misses = self.hits.merged(other.hits), self.misses.merged(other.misses)
        self.longest = np.maximum(self.longest, other.longest)
        self.by_budget += other.by_budget

    def tables(self, results: Results, runs: Ints) -> Frames:
        hits, misses = self.hits, self.misses
        n = hits.n + misses.n
        # The expected running time is a ratio of two means, and its error the delta method's.
        ert = (hits.n * hits.centre + misses.n * misses.centre) / hits.n
        residuals = hits.squares + hits.n * (hits.centre - ert) ** 2
        residuals += misses.squares + misses.n * misses.centre**2
        times = {"count": n, "rivals": self.other_searches, **proportion(hits.n, n)}
        times |= {"ert": ert, "ert_se": np.sqrt(residuals * n / (n - 1)) / hits.n}
        so_far = self.by_budget.reshape(len(runs), -1).cumsum(axis=1)
        curves = {"count": n[:, None], **proportion(so_far, n[:, None])}
        spent = np.arange(len(BUDGETS)) <= np.searchsorted(BUDGETS, self.longest)[:, None]
        return {
            "running_time": tidy({"run": runs}, times),
            "success": tidy(
                {"run": runs, "evaluations": BUDGETS}, curves, spent & (n > 0)[:, None]
            ),
        }
