"""The settings of the exact search, and its run on each problem of a batch."""

import functools
from dataclasses import dataclass
from typing import Annotated, ClassVar

import numpy as np
from annotated_types import Ge, Le

from termsift_tasks.algebra.problems import Problems, window_problems
from termsift_tasks.algebra.reduction import reduce_rows
from termsift_tasks.catalogue import Catalogue
from termsift_tasks.errors import TermsiftError
from termsift_tasks.search.exact.proof import ENDLESS, Proof
from termsift_tasks.search.method import Method
from termsift_tasks.search.models import NO_TERM, Found, fit_subsets
from termsift_tasks.search.records import best_sizes, lists_by_size, term_lists
from termsift_tasks.search.rules import Rules
from termsift_tasks.streams import Streams

MOST_CANDIDATES = 500  # each level of the tree holds a triangle of their square


@dataclass(frozen=True, kw_only=True)
class Exact(Method):
    """Proves which model is best, or returns the best it has after `max_nodes`."""

    algorithm: ClassVar[str] = "exact"
    reports: ClassVar[tuple[str, ...]] = ("proven", "total_evaluations")

    criterion: str = "graded"
    max_nodes: Annotated[int, Ge(1), Le(ENDLESS)] | None = None

    def rules(self, catalogue: Catalogue) -> Rules:
        rules = super().rules(catalogue)
        if rules.free.sum() > MOST_CANDIDATES + 1:
            raise TermsiftError(
                f"There are {rules.free.sum():,} candidates, and exact takes {MOST_CANDIDATES} and "
                'the constant at most. Use algorithm = "exchange", or offer fewer.'
            )
        return rules

    def search(self, problems: Problems, rules: Rules, streams: Streams) -> Found:
        searched = problems if rules.leave_one_out else reduce_rows(problems, rules.offered)
        if searched is problems:  # the caller's data may change before `by_size` is asked for
            searched = problems._replace(values=problems.values.copy())
        subsets = np.full((len(streams), max(rules.max_size, 1)), NO_TERM)
        proven, nodes = np.empty(len(streams), np.bool_), np.empty(len(streams), np.int64)
        for index in range(len(streams)):
            proof = self._prove(searched, rules, streams, index, each_size=False)
            records = proof.incumbents.by_size
            best = term_lists(records, best_sizes(records, rules))[0, 0]
            subsets[index, : len(best)] = best
            proven[index], nodes[index] = proof.is_complete, proof.nodes
        return Found(
            fit_subsets(problems, rules, subsets),
            reports={"proven": proven, "total_evaluations": nodes},
            on_request={"by_size": functools.partial(self._by_size, searched, rules, streams)},
        )

    def seconds(self, rules: Rules) -> float:
        candidates = int(rules.free.sum())
        nodes = min(1.2 ** min(candidates, 80), self.max_nodes or ENDLESS)
        return 1e-4 + 1e-10 * rules.rows * candidates**2 + nodes * (1e-6 + 2e-9 * candidates**2)

    def _by_size(self, problems: Problems, rules: Rules, streams: Streams, index: int) -> Found:
        proof = self._prove(problems, rules, streams, index, each_size=True)
        lists = lists_by_size(proof.incumbents.by_size, rules)[0]
        models = fit_subsets(proof.problems, rules, lists[lists[:, 0] != NO_TERM])
        return Found(models, reports={"proven": np.full(len(models.size), proof.is_complete)})

    def _prove(
        self, problems: Problems, rules: Rules, streams: Streams, index: int, each_size: bool
    ) -> Proof:
        one = slice(index, index + 1)
        values, offsets, stride, targets = problems
        problem = window_problems(values[one], offsets, targets[one], stride)
        proof = Proof(problem, rules, streams.of(one), each_size)
        proof.run(self.max_nodes)
        return proof
