"""Why a user's function failed."""

from typing import Self

import numpy as np

from termsift.analysis.results import Block, Results
from termsift.analysis.scan import Frames, tidy
from termsift_tasks.arrays import Ints
from termsift_tasks.replication.variables import Status


class Failures:
    def __init__(self, block: Block) -> None:
        failed = block["status"] == Status.FAILED.value
        self.count, self.first = failed.sum(axis=1), np.full(len(failed), "", object)
        if failed.any():
            self.first[:] = block["error"][range(len(failed)), failed.argmax(axis=1)]

    def add(self, other: Self) -> None:
        self.first = np.where(self.count > 0, self.first, other.first)
        self.count += other.count

    def tables(self, results: Results, runs: Ints) -> Frames:
        return {"failures": tidy({"run": runs}, {"count": self.count, "first_error": self.first})}
