"""Drive one tree from Python, in slices, so that it can be interrupted, limited or given up."""

from termsift_tasks.algebra.problems import Problems
from termsift_tasks.errors import TermsiftError
from termsift_tasks.search.exact.incumbents import new_incumbents, nominate_all
from termsift_tasks.search.exact.tree import Tree, explore, new_tree, plant, probe
from termsift_tasks.search.rules import Rules
from termsift_tasks.streams import Streams

ENDLESS = 2**62
# All in the tree's own seconds, which follow from the sizes of its nodes.
SLICE_SECONDS = 0.02
FIRST_FORECAST_SECONDS = 0.5
HOPELESS_SECONDS = 300.0
MOST_PROBES = 200


class Proof:
    """The search of one problem, which `problems` holds alone."""

    def __init__(self, problems: Problems, rules: Rules, streams: Streams, each_size: bool) -> None:
        self.problems, self.rules, self.streams = problems, rules, streams
        self.incumbents = new_incumbents(rules, problems.targets.shape[1], each_size)
        self.tree = self._planted()
        self.is_complete = False

    @property
    def nodes(self) -> int:
        return int(self.tree.progress["nodes"][0])

    @property
    def seconds(self) -> float:
        return float(self.tree.progress["seconds"][0])

    def run(self, max_nodes: int | None) -> None:
        """To the end, or to the budget. Without a budget, refuses a search that would not end."""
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
        self.is_complete = explore(self.tree, self.incumbents, self.problems, self.rules, *limits)

    def _planted(self) -> Tree:
        tree = new_tree(self.rules)
        plant(tree, self.incumbents, self.problems, self.rules)
        return tree

    def _consult_exchange(self) -> None:
        """Good models prune more, and a search that is cut short is then no worse than exchange."""
        from termsift_tasks.search.exchange.method import Exchange

        found = Exchange().search(self.problems, self.rules, self.streams)
        nominate_all(self.incumbents, self.problems, self.rules, found.alternatives["by_size"][0])

    def forecast(self) -> float:
        """The whole tree's seconds, from probes that take a fifth of the time spent so far."""
        state = self.streams.states(f"forecast:{self.nodes}")[0]
        task, enough = (self.incumbents, self.problems, self.rules), HOPELESS_SECONDS * MOST_PROBES
        total, spent, probes = 0.0, 0.0, 0
        while total < enough and probes < MOST_PROBES and spent < self.seconds / 5:
            tree = self._planted()
            total += probe(tree, *task, state, enough)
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
