"""How soon searches reach the best known score."""

from typing import Self

import numpy as np

from termsift.analysis.intervals import proportion
from termsift.analysis.moments import Moments
from termsift.analysis.results import Block, Results, is_given
from termsift.analysis.scan import Frames, tidy
from termsift.analysis.scores import BestKnown, score_tolerance
from termsift_tasks.arrays import Ints

DECADE = (1, 1.25, 1.6, 2, 2.5, 3.2, 4, 5, 6.3, 8)
BUDGETS = np.unique(np.outer(10 ** np.arange(15), DECADE).round().astype(np.int64))


class Generations:
    def __init__(self, best: BestKnown, block: Block) -> None:
        scores = block["best_score"].swapaxes(1, 2)
        gaps = scores - best.of(block)[:, None]
        gaps[gaps <= score_tolerance(block)[:, None]] = 0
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

    def __init__(self, best: BestKnown, block: Block) -> None:
        to_model, in_all = block["evaluations"], block["total_evaluations"]
        given, self.rivals = is_given(to_model), best.rivals[block.runs]
        reached = given & (block["score"] <= best.of(block) + score_tolerance(block))
        self.hits, self.misses = Moments.of(to_model, reached), Moments.of(in_all, given & ~reached)
        self.longest = in_all.max(axis=1)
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
        times = {"count": n, "rivals": self.rivals, **proportion(hits.n, n)}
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
