"""The exact search, which proves that no subset has a lower score."""

import functools
from dataclasses import dataclass
from typing import Annotated, ClassVar

import numpy as np
from annotated_types import Ge, Le

from termsift_tasks.algebra.least_squares import reduce_rows
from termsift_tasks.algebra.problems import Problems, one_problem
from termsift_tasks.catalogue import Catalogue
from termsift_tasks.errors import TermsiftError
from termsift_tasks.search import branch_and_bound
from termsift_tasks.search.archive import best_size, lists_by_size, term_lists
from termsift_tasks.search.branch_and_bound import Tree
from termsift_tasks.search.exchange import Exchange
from termsift_tasks.search.method import Method
from termsift_tasks.search.results import NO_TERM, SearchResult, fit_subsets
from termsift_tasks.search.rules import Rules
from termsift_tasks.streams import Streams

MOST_CANDIDATES = 500  # each level of the tree holds a triangle of their square
ENDLESS = 2**62
# All in the tree's own seconds, which follow from the sizes of its nodes.
SLICE_SECONDS = 0.02
FIRST_FORECAST_SECONDS = 0.5
HOPELESS_SECONDS = 300.0
MOST_PROBES = 200


class Proof:
    """The tree of one problem, explored in slices so that it can be interrupted or given up."""

    def __init__(self, problems: Problems, rules: Rules, streams: Streams, each_size: bool) -> None:
        self.problems, self.rules, self.streams = problems, rules, streams
        self.incumbents = branch_and_bound.new_incumbents(
            rules, problems.targets.shape[1], each_size
        )
        self.tree = self._new_root()
        self.is_complete = False

    @property
    def nodes(self) -> int:
        return int(self.tree.progress["nodes"][0])

    @property
    def seconds(self) -> float:
        return float(self.tree.progress["seconds"][0])

    def run(self, max_nodes: int | None) -> None:
        """Search to the end or the budget. Without one, refuse a search that would not end."""
        self._advance(max_nodes)
        if not self.is_complete:
            self._consult_exchange()
        forecast_at = FIRST_FORECAST_SECONDS
        while not self.is_complete and self.nodes != max_nodes:
            if max_nodes is None and self.seconds > forecast_at:
                self._refuse_if_hopeless()
                forecast_at *= 4
            self._advance(max_nodes)

    def _advance(self, max_nodes: int | None) -> None:
        limits = (max_nodes or ENDLESS, self.seconds + SLICE_SECONDS)
        self.is_complete = branch_and_bound.explore(
            self.tree, self.incumbents, self.problems, self.rules, *limits
        )

    def _new_root(self) -> Tree:
        tree = branch_and_bound.new_tree(self.rules)
        branch_and_bound.start_tree(tree, self.incumbents, self.problems, self.rules)
        return tree

    def _consult_exchange(self) -> None:
        """Good models prune more, and a search that is cut short is then no worse than exchange."""
        found = Exchange().search(self.problems, self.rules, self.streams)
        for terms in found.alternatives["by_size"][0]:
            branch_and_bound.nominate_alone(
                self.incumbents, self.problems, self.rules, terms[terms != NO_TERM]
            )

    def forecast(self) -> float:
        """The whole tree's seconds, from probes that take a fifth of the time spent so far."""
        state = self.streams.states(f"forecast:{self.nodes}")[0]
        task, enough = (self.incumbents, self.problems, self.rules), HOPELESS_SECONDS * MOST_PROBES
        total, spent, probes = 0.0, 0.0, 0
        while total < enough and probes < MOST_PROBES and spent < self.seconds / 5:
            tree = self._new_root()
            total += branch_and_bound.probe(tree, *task, state, enough)
            spent, probes = spent + tree.progress["seconds"][0], probes + 1
        return total / probes

    def _refuse_if_hopeless(self) -> None:
        if max(self.seconds, self.forecast()) > HOPELESS_SECONDS:
            goal = "the best model of each size" if self.incumbents.each_size else "the best model"
            raise TermsiftError(
                f"Proving {goal} among {self.rules.offered.sum()} candidates, with up to "
                f"{self.rules.max_size} terms, would take more than {HOPELESS_SECONDS / 60:.0f} "
                'minutes. Lower max_terms, use algorithm = "exchange", or set max_nodes to get '
                "the best model found within that budget."
            )


@dataclass(frozen=True, kw_only=True)
class Exact(Method):
    """Branch and bound: proves which model has the best score, among up to 500 candidates.

    Attributes:
        max_nodes: stop after this many nodes of the search tree, and return the best model so far.
            Without it, a proof that is forecast to take over five minutes is refused. Give it in a
            study where some replications may be hard, since a refusal stops the run.
    """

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

    def search(self, problems: Problems, rules: Rules, streams: Streams) -> SearchResult:
        searched = problems if rules.leave_one_out else reduce_rows(problems, rules.offered)
        if searched is problems:  # the caller's data may change before `by_size` is asked for
            searched = problems._replace(values=problems.values.copy())
        subsets = np.full((len(streams), max(rules.max_size, 1)), NO_TERM)
        proven, nodes = np.empty(len(streams), np.bool_), np.empty(len(streams), np.int64)
        for index in range(len(streams)):
            proof = self._prove(searched, rules, streams, index, each_size=False)
            archive = proof.incumbents.by_size
            best = term_lists(archive.members[0, best_size(archive, 0, rules)])
            subsets[index, : len(best)] = best
            proven[index], nodes[index] = proof.is_complete, proof.nodes
        return SearchResult(
            fit_subsets(problems, rules, subsets),
            reports={"proven": proven, "total_evaluations": nodes},
            on_request={"by_size": functools.partial(self._by_size, searched, rules, streams)},
        )

    def search_revision(self) -> int:
        return 2

    def seconds(self, rules: Rules) -> float:
        candidates = int(rules.free.sum())
        nodes = min(1.2 ** min(candidates, 80), self.max_nodes or ENDLESS)
        return 1e-4 + 1e-10 * rules.rows * candidates**2 + nodes * (1e-6 + 2e-9 * candidates**2)

    def _by_size(
        self, problems: Problems, rules: Rules, streams: Streams, index: int
    ) -> SearchResult:
        proof = self._prove(problems, rules, streams, index, each_size=True)
        lists = lists_by_size(proof.incumbents.by_size, rules)[0]
        models = fit_subsets(proof.problems, rules, lists[lists[:, 0] != NO_TERM])
        return SearchResult(
            models, reports={"proven": np.full(len(models.size), proof.is_complete)}
        )

    def _prove(
        self, problems: Problems, rules: Rules, streams: Streams, index: int, each_size: bool
    ) -> Proof:
        own_streams = streams.of(slice(index, index + 1))
        proof = Proof(one_problem(problems, index), rules, own_streams, each_size)
        proof.run(self.max_nodes)
        return proof
