"""What became of the replications, and the mean of each measure."""

from collections.abc import Sequence
from typing import Self

import numpy as np

from termsift.analysis.intervals import proportion
from termsift.analysis.measures import SHARED, is_rate, read_measure
from termsift.analysis.moments import Moments
from termsift.analysis.results import Block, Results
from termsift.analysis.scan import Frames, tidy
from termsift_tasks.arrays import Ints
from termsift_tasks.replication.variables import Status

SHOWN = (Status.OK, Status.DIVERGED, Status.FAILED, Status.PENDING, Status.NOT_NEEDED)


class Counts:
    def __init__(self, block: Block) -> None:
        self.counts = np.array([(block["status"] == s.value).sum(axis=1) for s in SHOWN])

    def add(self, other: Self) -> None:
        self.counts += other.counts

    def tables(self, results: Results, runs: Ints) -> Frames:
        columns = {s.name.lower(): count for s, count in zip(SHOWN, self.counts, strict=True)}
        return {"counts": tidy({"run": runs}, columns, np.array(True))}


class Means:
    def __init__(self, measures: Sequence[str], block: Block) -> None:
        self.measures = measures
        self.moments = Moments.stack([Moments.of(*read_measure(block, m)) for m in measures])

    def add(self, other: Self) -> None:
        self.moments = self.moments.merged(other.moments)

    def tables(self, results: Results, runs: Ints) -> Frames:
        """Only rates get their intervals here: Student's t takes an import that `run` avoids."""
        moments, rates = self.moments, np.array([is_rate(m) for m in self.measures])
        as_rate = proportion(np.rint(moments.centre * moments.n), moments.n)
        shared = np.array(self.measures) == SHARED
        moments = moments._replace(squares=np.where(shared, np.nan, moments.squares))
        columns = {
            "count": moments.n,
            "mean": np.where(rates, as_rate["share"], moments.mean),
            "se": np.where(rates, as_rate["se"], moments.se),
            "low": np.where(rates, as_rate["low"], np.nan),
            "high": np.where(rates, as_rate["high"], np.nan),
            "std": moments.std,
        }
        return {"measures": tidy({"run": runs, "measure": self.measures}, columns)}
