"""The settings of the exchange search, and its run over a batch."""

from dataclasses import dataclass
from typing import Annotated, ClassVar

import numpy as np
from annotated_types import Ge, Le

from termsift_tasks.algebra.problems import Problems
from termsift_tasks.algebra.reduction import reduce_rows
from termsift_tasks.algebra.working_model import new_gram_rows, new_working_model
from termsift_tasks.arrays import Ints
from termsift_tasks.ranges import CountOrZero
from termsift_tasks.search.exchange.descent import Walk
from termsift_tasks.search.exchange.moves import new_moves
from termsift_tasks.search.exchange.rounds import OVERSHOOT, Rounds, run_rounds
from termsift_tasks.search.method import Method
from termsift_tasks.search.models import Found, fit_subsets
from termsift_tasks.search.records import best_sizes, lists_by_size, new_records, term_lists
from termsift_tasks.search.rules import Rules
from termsift_tasks.streams import Streams

REMEMBERED_MODELS = 4096
SLICE_SECONDS = 0.02  # Python notices Ctrl-C only between two calls of a kernel
TUNE = np.array([1.0, 3, 0.5, 3, 3, 1, 0, 0, 0, 0])


@dataclass(frozen=True, kw_only=True)
class Exchange(Method):
    """Descends by additions, removals and swaps, then `effort` times from a perturbed model."""

    algorithm: ClassVar[str] = "exchange"

    effort: CountOrZero = 40
    runners_up: Annotated[int, Ge(0), Le(1000)] = 5

    def search(self, problems: Problems, rules: Rules, streams: Streams) -> Found:
        searched = reduce_rows(problems, rules.offered) if self._reduces(rules) else problems
        walk, rounds = self._prepare(searched, rules, streams)
        limit = 1 + int(SLICE_SECONDS * (self.effort + 1) / self.seconds(rules))
        while not run_rounds(walk, rounds, searched, rules, limit):
            pass
        sizes = best_sizes(walk.by_size, rules)
        models = fit_subsets(problems, rules, term_lists(walk.by_size, sizes)[:, 0].copy())
        alternatives = {
            "runners_up": self._runners_up(walk, sizes),
            "by_size": lists_by_size(walk.by_size, rules),
        }
        return Found(models, alternatives=alternatives)

    def seconds(self, rules: Rules) -> float:
        return (self.effort + 5) * (1e-5 + 2e-10 * rules.rows * (len(rules.free) + 100))

    def _reduces(self, rules: Rules) -> bool:
        """Whether the moves will save more on a triangular problem than it takes to get one."""
        return not rules.leave_one_out and len(rules.free) ** 2 < 400 * self.effort

    def _prepare(self, problems: Problems, rules: Rules, streams: Streams) -> tuple[Walk, Rounds]:
        (count, rows), candidates = problems.targets.shape, len(rules.free)
        capacity = rules.max_size + OVERSHOOT
        walk = Walk(
            index=np.zeros(1, np.int64),
            score=np.empty(1),
            model=new_working_model(capacity, candidates, rows),
            gram=new_gram_rows(rules.offered),
            moves=new_moves(capacity, rules),
            visited=np.empty(REMEMBERED_MODELS, np.uint64),
            by_size=new_records(count, rules.max_size + 1, candidates),
            leaders=new_records(count, self.runners_up + 1, candidates),
        )
        rounds = Rounds(
            wanted=self.effort,
            done=np.zeros(count, np.int64),
            states=streams.states("search"),
            home=new_working_model(capacity, candidates, rows),
            home_score=np.empty(1),
            barred=np.empty(capacity, np.int64),
            odds=np.cumsum(rules.offered * np.exp(-rules.term_charges / 2)),
            tune=TUNE,
        )
        return walk, rounds

    def _runners_up(self, walk: Walk, sizes: Ints) -> Ints:
        leaders = walk.leaders
        is_chosen = leaders.keys == np.take_along_axis(walk.by_size.keys, sizes, axis=1)
        ranking = np.lexsort((leaders.orders, leaders.scores, is_chosen))
        return term_lists(leaders, ranking[:, :-1].copy())
