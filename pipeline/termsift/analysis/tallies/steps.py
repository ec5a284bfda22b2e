"""R² after each step of a forward search. Step 0 is the model of the forced terms."""

from typing import Self

import numpy as np

from termsift.analysis.moments import Moments
from termsift.analysis.results import Block, Results
from termsift.analysis.scan import Frames, tidy
from termsift_tasks.arrays import Ints


class Steps:
    def __init__(self, block: Block) -> None:
        steps, tss = block["entry_step"], block["tss"]
        if (constant_output := tss == 0).any():
            steps = np.where(constant_output[..., None], -1, steps)
        runs, width = len(steps), max(int(steps.max()), 0) + 2
        bins = steps + (1 + width * np.arange(runs))[:, None, None]  # the first is for no entry
        unexplained = block["entry_rss"] / tss[..., None]
        moments = Moments.in_bins(unexplained.ravel(), bins.ravel(), (runs, width), higher=False)
        self.unexplained = moments.changed(lambda field: field[:, 1:])
        self.forced = (steps[range(runs), (tss > 0).argmax(axis=1)] == 0).sum(axis=1)
        # Step 0 was counted once for each forced term.
        self.unexplained.n[:, 0] //= np.maximum(self.forced, 1)
        self.unexplained.squares[:, 0] /= np.maximum(self.forced, 1)

    def add(self, other: Self) -> None:
        self.unexplained = self.unexplained.merged(other.unexplained)
        self.forced = np.maximum(self.forced, other.forced)

    def tables(self, results: Results, runs: Ints) -> Frames:
        steps = np.arange(self.unexplained.n.shape[1])
        columns = {
            "model_size": self.forced[:, None] + steps,
            "count": self.unexplained.n,
            "r2": 1 - self.unexplained.mean,
            "se": self.unexplained.se,
        }
        return {"steps": tidy({"run": runs, "step": steps}, columns)}
