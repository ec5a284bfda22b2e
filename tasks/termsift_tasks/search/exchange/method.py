"""The settings of the exchange search, and its run over a batch."""

from dataclasses import dataclass
from typing import Annotated, ClassVar

import numpy as np
from annotated_types import Ge, Gt, Le

from termsift_tasks.algebra.problems import Problems
from termsift_tasks.algebra.reduction import reduce_rows
from termsift_tasks.algebra.working_model import new_gram_rows, new_working_model
from termsift_tasks.arrays import Ints
from termsift_tasks.search.exchange.course import OVERSHOOT, Plan, new_course
from termsift_tasks.search.exchange.moves import new_moves
from termsift_tasks.search.exchange.walk import Walk, advance
from termsift_tasks.search.method import Method
from termsift_tasks.search.models import Found, fit_subsets
from termsift_tasks.search.records import best_sizes, lists_by_size, new_records, term_lists
from termsift_tasks.search.rules import Rules
from termsift_tasks.streams import Streams

BUDGET = 400  # steps, at an effort of 1
SMALL = 85  # with fewer candidates the optimum is within reach, and the budget grows to find it
PATIENCE = 15  # steps for each candidate
OVERTIME = 20  # steps for each runner-up
SURVEYED_FOR_PRESS = 8  # moves are ranked by their RSS, and PRESS may prefer another
SLICE_SECONDS = 0.02  # Python notices Ctrl-C only between two calls of a kernel


@dataclass(frozen=True, kw_only=True)
class Exchange(Method):
    """Walks by additions, removals and swaps, for a time in proportion to `effort`."""

    algorithm: ClassVar[str] = "exchange"

    criterion: str = "graded"
    effort: Annotated[float, Gt(0), Le(1e6)] = 1.0
    runners_up: Annotated[int, Ge(0), Le(1000)] = 5

    def search(self, problems: Problems, rules: Rules, streams: Streams) -> Found:
        plan = self._plan(rules)
        searched = reduce_rows(problems, rules.offered) if _reduces(plan, rules) else problems
        (count, rows), candidates = searched.targets.shape, len(rules.free)
        capacity = rules.max_size + OVERSHOOT
        walk = Walk(
            model=new_working_model(capacity, candidates, rows),
            best=new_working_model(capacity, candidates, rows),
            gram=new_gram_rows(rules.offered),
            by_size=new_records(count, rules.max_size + 1, candidates),
            leaders=new_records(count, self.runners_up + 1, candidates),
        )
        course = new_course(plan, rules, streams.states("search"))
        moves, steps = (
            new_moves(capacity, rules),
            1 + int(SLICE_SECONDS / _step_seconds(rows, rules)),
        )
        while not advance(walk, course, moves, searched, rules, steps):
            pass
        sizes = best_sizes(walk.by_size, rules)
        models = fit_subsets(problems, rules, term_lists(walk.by_size, sizes)[:, 0].copy())
        alternatives = {
            "runners_up": _runners_up(walk, sizes),
            "by_size": lists_by_size(walk.by_size, rules),
        }
        return Found(models, alternatives=alternatives)

    def seconds(self, rules: Rules) -> float:
        plan = self._plan(rules)
        return (20 + min(plan.budget, 2 * plan.patience)) * _step_seconds(rules.rows, rules)

    def _plan(self, rules: Rules) -> Plan:
        candidates = max(int(rules.free.sum()), 1)
        width = SURVEYED_FOR_PRESS if rules.leave_one_out else 1
        return Plan(
            patience=1 + int(self.effort * PATIENCE * candidates),
            budget=1 + int(self.effort * BUDGET * max(SMALL / max(candidates, 30), 1) ** 3),
            overtime=OVERTIME * self.runners_up,
            surveyed_additions=max(width, min(self.runners_up, 10)),
            surveyed_swaps=width,
        )


def _step_seconds(rows: int, rules: Rules) -> float:
    return 2e-6 + 5e-11 * rows * (len(rules.free) + 100)


def _reduces(plan: Plan, rules: Rules) -> bool:
    """Whether the steps will save more on a triangular problem than it takes to get one."""
    return not rules.leave_one_out and len(rules.free) ** 2 < 30 * plan.budget


def _runners_up(walk: Walk, sizes: Ints) -> Ints:
    leaders = walk.leaders
    is_chosen = leaders.keys == np.take_along_axis(walk.by_size.keys, sizes, axis=1)
    ranking = np.lexsort((leaders.orders, leaders.scores, is_chosen))
    return term_lists(leaders, ranking[:, :-1].copy())
