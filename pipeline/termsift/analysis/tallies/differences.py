"""Differences between methods on the same realizations."""

from collections.abc import Sequence
from typing import Self

import numpy as np

from termsift.analysis.measures import HIGHER_IS_BETTER, read_measure
from termsift.analysis.moments import Moments
from termsift.analysis.results import Block, Results
from termsift.analysis.scan import Frames, tidy
from termsift.analysis.scores import TIE, score_tolerance
from termsift_tasks.arrays import Flags, Floats, Ints


class Differences:
    """`pairs` has the numbers of two methods in each row."""

    def __init__(self, pairs: Ints, measures: Sequence[str], block: Block) -> None:
        self.pairs, self.measures = pairs, measures
        moments, signs = [], []
        for measure in measures:
            values, given = differences(pairs, block, measure)
            moments.append(Moments.of(values, given))
            above, below = ((side & given).sum(axis=1) for side in (values > 0, values < 0))
            signs.append((above, below) if measure in HIGHER_IS_BETTER else (below, above))
        self.moments, self.signs = Moments.stack(moments), np.stack(signs, axis=-1)

    def add(self, other: Self) -> None:
        self.moments = self.moments.merged(other.moments)
        self.signs += other.signs

    def tables(self, results: Results, runs: Ints) -> Frames:
        moments, (wins, losses) = self.moments, self.signs
        first, second = (runs[side] for side in _sides(self.pairs, len(runs), results))
        columns = {"rival": second[:, None], "count": moments.n, "difference": moments.mean}
        columns |= {"se": moments.se, "wins": wins, "ties": moments.n - wins - losses}
        axes = {"run": first, "measure": self.measures}
        return {"differences": tidy(axes, columns | {"losses": losses})}


def differences(pairs: Ints, block: Block, measure: str) -> tuple[Floats, Flags]:
    """Shape (cells x pairs, replications), and where both methods have the measure."""
    values, given = read_measure(block, measure)
    first, second = _sides(pairs, len(block.runs), block.results)
    difference = values[first].astype(float) - values[second]
    if values.dtype.kind == "f":
        tolerance = score_tolerance(block) if measure == "score" else TIE * abs(values)
        tolerance = np.minimum(tolerance[first], tolerance[second])
        difference[(abs(difference) <= tolerance) | (values[first] == values[second])] = 0
    return difference, given[first] & given[second]


def _sides(pairs: Ints, runs: int, results: Results) -> Ints:
    """The places of the first and of the second methods among a block's runs."""
    starts = np.arange(0, runs, len(results.methods))
    return (starts[:, None, None] + pairs).reshape(-1, 2).T
