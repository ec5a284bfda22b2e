"""The commonest structures, and the commonest orders in which their terms entered."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from termsift.analysis.intervals import proportion
from termsift.analysis.results import Block, Results, index_of, is_given
from termsift.analysis.scan import Frames
from termsift_tasks.arrays import Flags, Ints

COMMONEST = 5
MOST_BYTES = 16_000_000


class Patterns(ABC):
    """Counts the distinct rows of an array by term, in which a chosen term is above 0.

    Once `MOST_BYTES` of them are known, no new ones are taken in. Those known are still counted
    exactly, and a pattern that had not come up by then is a rare one.
    """

    table: ClassVar[str]
    separator: ClassVar[str]

    @abstractmethod
    def read(self, block: Block) -> tuple[NDArray[Any], Flags]:
        """The patterns, and which replications have one."""

    def __init__(self, block: Block) -> None:
        patterns, given = self.read(block)
        runs, replications, terms = patterns.shape
        weights = np.random.default_rng(0).integers(-(2**63), 2**63, terms + runs)
        hashes = np.einsum("rnt,t", patterns, weights[:terms]).T + weights[terms:, None]
        codes, keys = pd.factorize(hashes[given])
        examples = np.empty(len(keys), np.int64)
        examples[codes] = np.flatnonzero(given)
        self.keys, self.totals = pd.Index(keys), given.sum(axis=1)
        self.found = {
            "times": np.bincount(codes),
            "run": examples // replications,
            "pattern": patterns.reshape(-1, terms)[examples],
        }
        if "recovered" in block.results.variables:
            self.found["recovered"] = block["recovered"].ravel()[examples]

    def add(self, other: Self) -> None:
        self.totals += other.totals
        places = self.keys.get_indexer(other.keys)
        new = places < 0
        self.found["times"][places[~new]] += other.found["times"][~new]
        if new.any() and sum(values.nbytes for values in self.found.values()) < MOST_BYTES:
            self.keys = self.keys.append(other.keys[new])
            self.found = {
                k: np.concatenate([v, other.found[k][new]]) for k, v in self.found.items()
            }

    def tables(self, results: Results, runs: Ints) -> Frames:
        order = np.lexsort((-self.found["times"], self.found["run"]))
        owners = self.found["run"][order]
        ranks = 1 + np.arange(len(order)) - np.searchsorted(owners, owners)
        top = {name: values[order[ranks <= COMMONEST]] for name, values in self.found.items()}
        names, n = results.labels("term"), self.totals[top["run"]]
        columns: dict[str, Any] = {
            "terms": [self._written(pattern, names) for pattern in top["pattern"]]
        }
        if "recovered" in top:
            columns["recovered"] = top["recovered"] == 1
        columns |= {"count": n, "times": top["times"], **proportion(top["times"], n)}
        index = index_of({"run": runs[top["run"]], "rank": ranks[ranks <= COMMONEST]})
        return {self.table: pd.DataFrame(columns, index)}

    def _written(self, pattern: Ints, names: NDArray[Any]) -> str:
        chosen = np.flatnonzero(pattern > 0)
        ordered = chosen[np.argsort(pattern[chosen], kind="stable")]
        return self.separator.join(names[ordered]) or "no terms"


class Structures(Patterns):
    table, separator = "structures", " + "

    def read(self, block: Block) -> tuple[NDArray[Any], Flags]:
        return block["selected"], block.ok


class Orders(Patterns):
    """Of the chosen model's terms. The rest of a full path is mostly noise."""

    table, separator = "orders", ", "

    def read(self, block: Block) -> tuple[NDArray[Any], Flags]:
        return (block["entry_step"] + 1) * (block["selected"] == 1), is_given(block["tss"])
