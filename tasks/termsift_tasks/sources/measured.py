"""Measured data, of which each replication fits a subsample."""

import math
from dataclasses import dataclass

import numpy as np

from termsift_tasks.arrays import Floats, Ints, Words
from termsift_tasks.recording import Layout, whole_rows
from termsift_tasks.sources.source import Draw, Source
from termsift_tasks.streams import Streams, draw_without_replacement

USUAL_SUBSAMPLE = 0.63  # the share of distinct rows in a bootstrap sample, without its repeats


@dataclass(frozen=True, kw_only=True, eq=False)
class Measured(Source):
    signals: tuple[str, ...]
    values: Floats  # (signals, samples), with NaN where a value is missing
    outputs: int = 1
    subsample: float = USUAL_SUBSAMPLE

    def layout(self) -> Layout:
        return Layout.of(self.signals, self.values, self.outputs)

    def record(self, streams: Streams) -> Draw:
        return Draw(np.tile(self.values, (len(streams), 1, 1)), np.zeros(len(streams), bool))

    def has_gaps(self) -> bool:
        return bool(np.isnan(self.values).any())

    def row_count(self, samples: int, history: int) -> int:
        return round(self.subsample * len(whole_rows(self.values[:, :samples], history)))

    def fitted_rows(self, samples: int, history: int, streams: Streams) -> Ints | None:
        """Draw a subsample of the rows that have no gap, without replacement."""
        usable = whole_rows(self.values[:, :samples], history)
        kept = self.row_count(samples, history)
        if kept == samples - history:
            return None
        order = shuffled_rows(streams.states("subsample"), len(usable), is_series=history > 0)
        return usable[np.sort(order[:, :kept], axis=1)]


def shuffled_rows(states: Words, rows: int, is_series: bool) -> Ints:
    """Shuffle the rows for each replication. A series stays in blocks of √rows neighbours."""
    block = np.arange(rows) // (math.isqrt(rows) if is_series else 1)
    blocks = int(block[-1]) + 1
    turn = draw_without_replacement(states, blocks, blocks)[:, block]
    return np.argsort(turn, axis=1, kind="stable")
