"""Quantiles of the measures. They need the values themselves, so only so many are kept."""

from collections.abc import Sequence
from typing import Self

import numpy as np

from termsift.analysis.intervals import NORMAL_QUANTILE
from termsift.analysis.results import Block, Results, is_given
from termsift.analysis.scan import Frames, tidy
from termsift_tasks.arrays import Floats, Ints

QUANTILES = {"q05": 0.05, "q25": 0.25, "median": 0.5, "q75": 0.75, "q95": 0.95}
MOST_VALUES = 1_000_000  # of one measure, over the runs that share a block
ALWAYS_KEPT = 10_000  # replications


class Quantiles:
    def __init__(self, measures: Sequence[str], block: Block) -> None:
        self.room = max(MOST_VALUES // len(block.runs), ALWAYS_KEPT)
        used = block.counted.any(axis=0)
        self.length = int(used.sum())
        self.parts = {m: [block[m] if used.all() else block[m][:, used]] for m in measures}

    def add(self, other: Self) -> None:
        if self.length < self.room:
            self.length += other.length
            for measure, parts in self.parts.items():
                parts += other.parts[measure]

    def tables(self, results: Results, runs: Ints) -> Frames:
        each = [_quantiles(np.hstack(parts)[:, : self.room]) for parts in self.parts.values()]
        columns = {name: np.stack([own[name] for own in each], axis=1) for name in each[0]}
        axes = {"run": runs, "measure": list(self.parts)}
        return {"quantiles": tidy(axes, columns, columns["quantile_count"] > 0)}


def _quantiles(values: Floats) -> dict[str, Floats | Ints]:
    """NumPy's interpolation. The standard error is from the order statistics on either side."""
    given = is_given(values)
    n = given.sum(axis=1)
    ordered = np.full((len(values), values.shape[1] + 1), np.nan)
    np.copyto(ordered[:, :-1], values, where=given)
    ordered.sort(axis=1)

    def at(share: Floats | float) -> Floats:
        place = np.clip(share, 0, 1) * np.maximum(n - 1, 0)
        below, above = (ordered[range(len(n)), f(place).astype(int)] for f in (np.floor, np.ceil))
        return np.where(above > below, below + (above - below) * (place % 1), below)

    columns: dict[str, Floats | Ints] = {"quantile_count": n}
    for name, share in QUANTILES.items():
        reach = NORMAL_QUANTILE * np.sqrt(share * (1 - share) / n)
        se = (at(share + reach) - at(share - reach)) / (2 * NORMAL_QUANTILE)
        columns |= {name: at(share), f"{name}_se": np.where(n > 1, se, np.nan)}
    return columns
