"""The exchange search: a tabu search over additions, removals and swaps."""

import sys
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Annotated, ClassVar, NamedTuple

import numpy as np
from annotated_types import Ge, Gt, Le

from termsift_tasks.algebra import working_model
from termsift_tasks.algebra.least_squares import reduce_rows
from termsift_tasks.algebra.problems import Problem, Problems, one_problem, pick, take_rows
from termsift_tasks.algebra.repeats import distinct_rows
from termsift_tasks.algebra.working_model import GramRows, WorkingModel
from termsift_tasks.arrays import Ints
from termsift_tasks.jit import inner_kernel, kernel
from termsift_tasks.search import archive
from termsift_tasks.search.archive import Archive
from termsift_tasks.search.criteria import size_penalties
from termsift_tasks.search.method import ChooseBy, Method, NoiseSetting
from termsift_tasks.search.neighbourhood import Moves, new_moves
from termsift_tasks.search.results import NO_TERM, SearchResult, fit_subsets
from termsift_tasks.search.rules import Rules, basis_score
from termsift_tasks.search.tabu import (
    FINISHED,
    OVERSHOOT,
    Limits,
    Tabu,
    has_stalled,
    is_over,
    new_tabu,
    next_first_term,
    next_move,
    next_neighbour,
    note_model,
    plan_perturbation,
)
from termsift_tasks.streams import Streams

BUDGET = 400  # steps, at an effort of 1
SMALL = 85  # with fewer candidates the optimum is within reach, and the budget grows to find it
PATIENCE = 15  # steps for each candidate
WIDE, BRIEF_PATIENCE = 250, 15  # candidates, and steps
QUICK_BUDGET, QUICK_PATIENCE, QUICK_RUNNERS_UP = 150, 30, 3  # steps, steps and models
CLEAR_SIGNS = 4
OVERTIME = 20  # steps for each runner-up
SURVEYED_FOR_PRESS = 8  # moves are ranked by their RSS, and PRESS may prefer another
LARGEST_GRADED_MODEL = 1000
SLICE_SECONDS = 0.02  # Python notices Ctrl-C only between two calls of a kernel


class Solutions(NamedTuple):
    model: WorkingModel
    best: WorkingModel
    gram: GramRows
    by_size: Archive
    elite: Archive
    sizes: Ints  # by problem: of the best model


@dataclass(frozen=True, kw_only=True)
class Exchange(Method):
    """The default search: improves a model by adding, removing and swapping terms.

    Attributes:
        effort: scales the length of the search. Raise it if two seeds give different scores.
        runners_up: how many of the next best models to keep.
    """

    algorithm: ClassVar[str] = "exchange"

    criterion: str = "graded"
    noise: NoiseSetting = "auto"
    choose_by: ChooseBy = "simulation"
    effort: Annotated[float, Gt(0), Le(1e6)] = 1.0
    runners_up: Annotated[int, Ge(0), Le(1000)] = 5

    def search(
        self, problems: Problems, rules: Rules, streams: Streams, starts: Ints | None = None
    ) -> SearchResult:
        """`starts` has a padded list of terms for each problem, from which to set out."""
        first_terms = _first_terms(rules, len(streams), starts)
        is_reduced = problems.targets.shape[1] != rules.rows
        distinct = {} if is_reduced else distinct_rows(problems, rules.offered)
        if distinct:
            singly = [
                self._search_rows(problems, rules, streams, first_terms, index, distinct.get(index))
                for index in range(len(streams))
            ]
            chosen, runners_up, by_size = map(_joined, zip(*singly, strict=True))
        else:
            chosen, runners_up, by_size = self._search(problems, rules, streams, first_terms)
        alternatives = {"runners_up": runners_up, "by_size": by_size}
        return SearchResult(fit_subsets(problems, rules, chosen), alternatives=alternatives)

    @cached_property
    def quick(self) -> Method:
        settings = {field.name: getattr(self, field.name) for field in fields(self)}
        settings["runners_up"] = QUICK_RUNNERS_UP
        return _QuickExchange(**settings)

    def search_revision(self) -> int:
        return 2

    def seconds(self, rules: Rules) -> float:
        limits = self._limits(rules)
        return (20 + min(limits.budget, 2 * limits.patience)) * _step_seconds(rules.rows, rules)

    def default_max_size(self, offered: int, rows: int) -> int:
        if self.criterion == "graded":  # its own penalty keeps it from interpolating
            return LARGEST_GRADED_MODEL
        return super().default_max_size(offered, rows)

    def _search(
        self, problems: Problems, rules: Rules, streams: Streams, first_terms: Ints
    ) -> tuple[Ints, Ints, Ints]:
        """Padded lists of terms: the chosen models, the runners-up and the best of each size."""
        limits = self._limits(rules)
        searched = reduce_rows(problems, rules.offered) if _reduces(limits, rules) else problems
        (count, rows), candidates = searched.targets.shape, len(rules.free)
        capacity = rules.max_size + OVERSHOOT
        solutions = Solutions(
            model=working_model.new_working_model(capacity, candidates, rows),
            best=working_model.new_working_model(capacity, candidates, rows),
            gram=working_model.new_gram_rows(searched, rules.offered),
            by_size=archive.new_archive(count, rules.max_size + 1, candidates),
            elite=archive.new_archive(count, self.runners_up + 1, candidates),
            sizes=np.empty(count, np.int64),
        )
        tabu = new_tabu(limits, rules, streams.states("search"), first_terms)
        moves = new_moves(capacity, rules)
        steps = 1 + int(SLICE_SECONDS / _step_seconds(rows, rules))
        while not advance(solutions, tabu, moves, searched, rules, steps):
            pass
        return *_ranked(solutions), archive.lists_by_size(solutions.by_size, rules)

    def _search_rows(
        self,
        problems: Problems,
        rules: Rules,
        streams: Streams,
        first_terms: Ints,
        index: int,
        rows: Ints | None,
    ) -> tuple[Ints, Ints, Ints]:
        """One problem, as if it had only these rows."""
        problem, one = one_problem(problems, index), slice(index, index + 1)
        if rows is not None:
            offered = len(rules.size_penalties) - 1
            largest = self.default_max_size(offered, len(rows)) if rules.capped else rules.max_size
            largest = min(largest, rules.max_size, max(len(rows) - 1, 1))
            problem = take_rows(problem, rows[None])
            rules = rules._replace(
                rows=len(rows),
                max_size=max(largest, rules.min_size, len(rules.forced)),
                size_penalties=size_penalties(self.criterion, len(rows), offered),
            )
        return self._search(problem, rules, streams.of(one), first_terms[one])

    def _limits(self, rules: Rules) -> Limits:
        candidates = max(int(rules.free.sum()), 1)
        width = SURVEYED_FOR_PRESS if rules.leave_one_out else 1
        budget, patience = self._budget_and_patience(candidates)
        brief = min(BRIEF_PATIENCE, patience) if candidates > WIDE else patience
        budget = 1 + int(self.effort * budget)
        return Limits(
            patience=1 + int(self.effort * patience),
            brief_patience=1 + int(self.effort * brief),
            budget=budget,
            first_excursion=3 * (rules.max_size + OVERSHOOT),
            signs_for_all=_signs_for_all(rules, budget),
            overtime=OVERTIME * self.runners_up,
            surveyed_additions=max(width, min(self.runners_up, 10)),
            surveyed_swaps=width,
        )

    def _budget_and_patience(self, candidates: int) -> tuple[float, float]:
        """The steps that `Limits` allows at an effort of 1."""
        return BUDGET * max(SMALL / max(candidates, 30), 1) ** 3, PATIENCE * candidates


class _QuickExchange(Exchange):
    """It stops soon after it has ceased to meet new models that come near its best."""

    def _budget_and_patience(self, candidates: int) -> tuple[float, float]:
        return QUICK_BUDGET, QUICK_PATIENCE


def _signs_for_all(rules: Rules, budget: int) -> int:
    """On few spare rows, greedy additions use up the signs of signal before they find its source.

    The full model then shows it, if there are rows enough to fit one.
    """
    offered = len(rules.size_penalties) - 1
    if not rules.rows / 2 < offered <= rules.max_size:
        return sys.maxsize
    return 0 if 4 * offered <= budget else CLEAR_SIGNS


def _first_terms(rules: Rules, count: int, starts: Ints | None) -> Ints:
    """The forced terms, a step that adds none and so scores them alone, and then the start."""
    forced = len(rules.forced)
    terms = np.full((count, forced + 1), NO_TERM)
    terms[:, :forced] = rules.forced
    if starts is None:
        return terms
    return np.hstack([terms, np.where(rules.free[starts], starts, NO_TERM)])


def _step_seconds(rows: int, rules: Rules) -> float:
    return 2e-6 + 5e-11 * rows * (len(rules.free) + 100)


def _reduces(limits: Limits, rules: Rules) -> bool:
    """Whether the steps will save more on a triangular problem than it takes to get one."""
    return not rules.leave_one_out and len(rules.free) ** 2 < 30 * limits.budget


def _ranked(solutions: Solutions) -> tuple[Ints, Ints]:
    """The chosen models, and the runners-up with the best first."""
    by_size, elite, problems = solutions.by_size, solutions.elite, np.arange(len(solutions.sizes))
    is_chosen = elite.keys == by_size.keys[problems, solutions.sizes, None]
    ranking = np.lexsort((elite.orders, elite.scores, is_chosen))
    chosen = archive.term_lists(by_size.members[problems, solutions.sizes])
    return chosen, archive.term_lists(elite.members[problems[:, None], ranking[:, :-1]])


def _joined(batches: tuple[Ints, ...]) -> Ints:
    """Batches of one as a single batch, padded to the same shape."""
    joined = np.full((len(batches), *np.max([b.shape[1:] for b in batches], axis=0)), NO_TERM)
    for out, (lists,) in zip(joined, batches, strict=True):
        out[tuple(map(slice, lists.shape))] = lists
    return joined


@kernel
def advance(
    solutions: Solutions, tabu: Tabu, moves: Moves, problems: Problems, rules: Rules, steps: int
) -> bool:
    """Go on with a batch for at most so many steps. Returns whether it is finished."""
    now = tabu.progress[0]
    while steps and now["index"] < len(problems.targets):
        steps = _take_steps(solutions, tabu, moves, pick(problems, now["index"]), rules, steps)
    return now["index"] == len(problems.targets)


@inner_kernel
def _take_steps(
    solutions: Solutions, tabu: Tabu, moves: Moves, problem: Problem, rules: Rules, steps: int
) -> int:
    """Returns how many are left, if the problem is finished."""
    model, now = solutions.model, tabu.progress[0]
    if now["started"] == 0:
        working_model.start_working_model(model, solutions.gram, problem)
    for step in range(steps):
        leaving, entering = _choose_move(solutions, tabu, moves, rules)
        if leaving == FINISHED:
            now["index"], now["started"] = now["index"] + 1, 0
            return steps - step
        if leaving != NO_TERM:
            working_model.drop_term(model, leaving)
        if entering != NO_TERM and model.size[0] < rules.max_size + OVERSHOOT:
            working_model.add_term(model, solutions.gram, problem, entering)
        if now["started"] > len(rules.forced):
            size, rss = model.size[0], model.rss[0]
            score = basis_score(rules, model.basis, size, rss)
            note_model(now, rules, size, rss, score, _record(solutions, now["index"], rules, score))
    return 0


@inner_kernel
def _choose_move(solutions: Solutions, tabu: Tabu, moves: Moves, rules: Rules) -> tuple[int, int]:
    """The terms that leave and enter. It may first go back to the best model."""
    model, best, now = solutions.model, solutions.best, tabu.progress[0]
    if now["started"] < tabu.first_terms.shape[1]:
        return NO_TERM, next_first_term(tabu, moves, model, rules)
    if is_over(now, tabu.limits, archive.is_full(solutions.elite, now["index"])):
        working_model.copy_model(model, best)
        margin = archive.spread(solutions.elite, now["index"])
        return next_neighbour(tabu, moves, model, rules, margin)
    if has_stalled(now, best.size[0]):
        working_model.copy_model(model, best)
        plan_perturbation(tabu, moves, model)
    return next_move(tabu, moves, model, rules)


@inner_kernel
def _record(solutions: Solutions, index: int, rules: Rules, score: float) -> bool:
    """Offer the model to the archives. Returns whether it is the best so far."""
    model, by_size, size = solutions.model, solutions.by_size, solutions.model.size[0]
    if size > rules.max_size:
        return False
    terms = model.basis.terms[:size]
    if size >= max(rules.min_size, 1):
        archive.offer_anywhere(solutions.elite, index, rules.rows, terms, score)
    is_best_of_size = archive.offer(by_size, index, size, rules.rows, terms, score)
    if not is_best_of_size or archive.best_size(by_size, index, rules) != size:
        return False
    working_model.copy_model(solutions.best, model)
    solutions.sizes[index] = size
    return True
