"""The warnings that users' functions raised, counted by kind."""

import re
from typing import Self

import numpy as np
import pandas as pd

from termsift.analysis.results import ChunkData, Results
from termsift.analysis.scan import Frames
from termsift_tasks.arrays import Ints

MOST_KINDS = 1000  # for one chunk's runs
NUMBER = re.compile(r"-?\d[\d.]*(e[+-]?\d+)?")


class Warned:
    """Messages that differ only in their numbers are of one kind, for which the first stands."""

    def __init__(self, chunk: ChunkData) -> None:
        self.found: dict[tuple[int, str], tuple[str, int]] = {}
        texts = chunk["warning"]
        for run, row in np.argwhere(texts != "").tolist():
            kinds = {NUMBER.sub("0", line): line for line in texts[run, row].split("\n")[::-1]}
            for kind, line in kinds.items():
                self._count((run, kind), line, 1)

    def add(self, other: Self) -> None:
        for key, (line, count) in other.found.items():
            self._count(key, line, count)

    def tables(self, results: Results, runs: Ints) -> Frames:
        rows = [
            (runs[run], kind, *line_and_count) for (run, kind), line_and_count in self.found.items()
        ]
        table = pd.DataFrame(rows, columns=["run", "kind", "warning", "count"])
        return {"warnings": table.astype({"run": np.int64}).set_index("run")}

    def _count(self, key: tuple[int, str], line: str, count: int) -> None:
        if key not in self.found and len(self.found) >= MOST_KINDS:
            key, line = (key[0], ""), "other warnings"
        first, before = self.found.get(key, (line, 0))
        self.found[key] = first, before + count


def by_message(rows: pd.DataFrame) -> pd.DataFrame:
    """Return one row for each kind of warning, over all cells and methods, the commonest first."""
    kinds = rows.assign(methods=rows.index.get_level_values("method")).reset_index(drop=True)
    table = kinds.groupby("kind", sort=False).agg(
        warning=("warning", "first"),
        methods=("methods", lambda names: ", ".join(map(str, names.unique()))),
        count=("count", "sum"),
    )
    table = table.sort_values("count", ascending=False, kind="stable")
    return table.set_axis(pd.RangeIndex(1, len(table) + 1, name="rank"))
