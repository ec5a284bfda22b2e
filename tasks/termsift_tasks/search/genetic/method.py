"""The GA's settings, and what it reports."""

from dataclasses import dataclass
from typing import Annotated, ClassVar

import numpy as np
from annotated_types import Ge, Le

from termsift_tasks.algebra.problems import Problems
from termsift_tasks.algebra.reduction import reduce_rows
from termsift_tasks.errors import TermsiftError
from termsift_tasks.ranges import Count
from termsift_tasks.search.genetic import chromosomes
from termsift_tasks.search.genetic.evolution import Schedule, evolve
from termsift_tasks.search.method import EFFORT_REPORTS, Method
from termsift_tasks.search.models import Found, fit_subsets
from termsift_tasks.search.rules import Rules, reported_score
from termsift_tasks.streams import Streams

IDLE_GENERATIONS = 60
IDLE_MUTANTS_PER_GENE = 5  # a given gene then stays untried in under 1% of runs
TALL = 100  # with more rows than this for each candidate, reducing them first pays


@dataclass(frozen=True, kw_only=True)
class GA(Method):
    """Evolves a small population until its best model has stood for `idle_generations`."""

    algorithm: ClassVar[str] = "ga"
    reports: ClassVar[tuple[str, ...]] = (*EFFORT_REPORTS, "best_score")

    criterion: str = "mdl"
    population: Annotated[int, Ge(3), Le(10_001)] = 9
    idle_generations: Count | None = None  # the paper's 60, and more for long chromosomes
    restarts: bool = False  # draw all but the elite afresh whenever the population has converged
    max_generations: Count = 1_000_000
    recorded_generations: Annotated[int, Ge(1), Le(100_000)] = 100

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.population % 2 == 0:
            raise TermsiftError(
                f"population = {self.population} is even, but it holds the elite and pairs of a "
                f"mutant and a child. Use {self.population + 1}."
            )

    def search(self, problems: Problems, rules: Rules, streams: Streams) -> Found:
        tall = rules.rows > TALL * len(rules.free) and not rules.leave_one_out
        runs = evolve(
            reduce_rows(problems, rules.offered) if tall else problems,
            rules,
            np.flatnonzero(rules.free),
            self._schedule(rules),
            streams.states("search"),
        )
        # As in the paper's Table 2, the elite is counted once and every other chromosome always.
        bred = self.population - 1
        reports = (
            runs.last_improvement,
            1 + bred * runs.last_improvement,
            runs.generations,
            1 + bred * runs.generations,
            reported_score(rules, runs.best_scores),
        )
        models = fit_subsets(problems, rules, runs.elites)
        return Found(models, reports=dict(zip(self.reports, reports, strict=True)))

    def seconds(self, rules: Rules) -> float:
        candidates = len(rules.free)
        size = min(candidates / 4, rules.max_size, 40)
        idle = self._schedule(rules).idle_generations
        generations = min(idle + candidates, self.max_generations)
        fit = 5e-8 + 1e-10 * size**2 * (rules.rows if rules.leave_one_out else size)
        return 5e-11 * rules.rows * candidates**2 + generations * self.population * fit

    def generations(self) -> int:
        return self.recorded_generations

    def _schedule(self, rules: Rules) -> Schedule:
        genes, idle = int(rules.free.sum()), IDLE_GENERATIONS
        if genes > chromosomes.LONG:
            idle = max(idle, IDLE_MUTANTS_PER_GENE * genes // (self.population // 2))
        return Schedule(
            self.population,
            self.idle_generations or idle,
            self.max_generations,
            self.recorded_generations,
            self.restarts,
        )
