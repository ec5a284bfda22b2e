"""The simplex reproduction genetic algorithm of Grüter and Vesin.

A population is laid out as [elite, mutant, child, mutant, child, ...].
"""

from dataclasses import dataclass
from typing import Annotated, ClassVar, NamedTuple

import numpy as np
from annotated_types import Ge, Le

from termsift_tasks.algebra import vectors
from termsift_tasks.algebra.least_squares import reduce_rows
from termsift_tasks.algebra.problems import Problems, pick
from termsift_tasks.arrays import Floats, Ints, Words
from termsift_tasks.errors import TermsiftError
from termsift_tasks.jit import inner_kernel, kernel
from termsift_tasks.ranges import Count
from termsift_tasks.search import chromosomes
from termsift_tasks.search.archive import TIE
from termsift_tasks.search.method import EFFORT_REPORTS, Method
from termsift_tasks.search.results import NO_TERM, SearchResult, fit_subsets
from termsift_tasks.search.rules import Rules, reported_score
from termsift_tasks.streams import Streams

IDLE_GENERATIONS = 60
IDLE_MUTANTS_PER_GENE = 5  # a given gene then stays untried in under 1% of runs
TALL = 100  # with more rows than this for each candidate, reducing them first pays
CONVERGED_WITHIN = 2  # bits of the elite


class Schedule(NamedTuple):
    population: int
    idle_generations: int
    max_generations: int
    recorded_generations: int
    restarts: bool


class Runs(NamedTuple):
    """One run for each problem."""

    elites: Ints  # padded lists of terms
    last_improvement: Ints
    generations: Ints
    best_scores: Floats


@dataclass(frozen=True, kw_only=True)
class GA(Method):
    """The genetic algorithm of Grüter and Vesin: evolves a small population of models.

    Attributes:
        population: the number of models in a generation, which must be odd.
        idle_generations: stop after this many generations without a better model. The default is
            the paper's 60. For L > 256 candidates it rises to 10 L / (`population` - 1).
        restarts: draw all but the best model afresh whenever all are within two terms of it.
        max_generations: stop here in any case.
        recorded_generations: the length of the report `best_score`.
    """

    algorithm: ClassVar[str] = "ga"
    reports: ClassVar[tuple[str, ...]] = (*EFFORT_REPORTS, "best_score")

    criterion: str = "mdl"
    population: Annotated[int, Ge(3), Le(10_001)] = 9
    idle_generations: Count | None = None
    restarts: bool = False
    max_generations: Count = 1_000_000
    recorded_generations: Annotated[int, Ge(1), Le(100_000)] = 100

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.population % 2 == 0:
            raise TermsiftError(
                f"population = {self.population} is even, but it holds the elite and pairs of a "
                f"mutant and a child. Use {self.population + 1}."
            )

    def search(self, problems: Problems, rules: Rules, streams: Streams) -> SearchResult:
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
        return SearchResult(models, reports=dict(zip(self.reports, reports, strict=True)))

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


@kernel
def evolve(
    problems: Problems, rules: Rules, candidates: Ints, schedule: Schedule, states: Words
) -> Runs:
    """`candidates` names the term behind each gene."""
    (count, rows), genes = problems.targets.shape, len(candidates)
    fewest, most = rules.min_size - len(rules.forced), rules.max_size - len(rules.forced)
    words, tie = genes // chromosomes.WORD + 1, TIE * rules.rows
    fitness = chromosomes.new_fitness(rules, candidates, rows)
    memory = chromosomes.new_memory(words)
    population = np.zeros((schedule.population, words), np.uint64)
    winners = np.zeros((schedule.population // 2, words), np.uint64)
    scores = np.empty(schedule.population)
    runs = Runs(
        np.full((count, len(fitness.terms)), NO_TERM),
        np.empty(count, np.int64),
        np.empty(count, np.int64),
        np.empty((count, schedule.recorded_generations)),
    )
    for index in range(count):
        problem, state, record = pick(problems, index), states[index], runs.best_scores[index]
        chromosomes.start_fitness(fitness, problem, rules)
        vectors.fill(memory.scores, np.nan)
        _scatter(population, genes, state)
        generation = improved = 1
        while True:
            for member in range(0 if generation == 1 else 1, len(population)):
                chromosome = population[member]
                chromosomes.repair(chromosome, genes, fewest, most, state)
                scores[member] = chromosomes.recall(memory, chromosome)
                if np.isnan(scores[member]):
                    scores[member] = chromosomes.evaluate(fitness, problem, rules, chromosome)
                    chromosomes.remember(memory, chromosome, scores[member])
            if _crown_fittest(population, scores, tie):
                improved = generation
            # The record's last place follows a longer run to its end.
            record[min(generation, len(record)) - 1] = scores[0]
            if generation == min(improved + schedule.idle_generations, schedule.max_generations):
                break
            if schedule.restarts and _has_converged(population):
                _scatter(population[1:], genes, state)
            else:
                _breed(population, scores, tie, winners, genes, state)
            generation += 1
        vectors.fill(record[generation:], scores[0])
        for k in range(chromosomes.decode(fitness, rules, population[0])):
            runs.elites[index, k] = fitness.terms[k]
        runs.last_improvement[index], runs.generations[index] = improved, generation
    return runs


@inner_kernel
def _scatter(population: Words, genes: int, state: Words) -> None:
    for member in range(len(population)):
        chromosomes.randomize(population[member], genes, state)


@inner_kernel
def _crown_fittest(population: Words, scores: Floats, tie: float) -> bool:
    """Copy the fittest to the elite's place. False if the elite is still the fittest."""
    fittest = 0
    for member in range(1, len(population)):
        fittest = _fitter(population, scores, tie, fittest, member)
    vectors.copy(population[0], population[fittest])
    scores[0] = scores[fittest]
    return fittest != 0


@inner_kernel
def _breed(
    population: Words, scores: Floats, tie: float, winners: Words, genes: int, state: Words
) -> None:
    """Each mutant competes with the child beside it, and each winner is crossed with the next."""
    pairs = len(winners)
    for pair in range(pairs):
        winner = _fitter(population, scores, tie, 2 * pair + 1, 2 * pair + 2)
        vectors.copy(winners[pair], population[winner])
    for pair in range(pairs):
        mate = winners[pair + 1 if pair + 1 < pairs else 0]
        chromosomes.mutate(population[2 * pair + 1], population[0], genes, state)
        chromosomes.cross(population[2 * pair + 2], winners[pair], mate, genes, state)


@inner_kernel
def _fitter(population: Words, scores: Floats, tie: float, holder: int, challenger: int) -> int:
    if abs(scores[challenger] - scores[holder]) > tie:
        return challenger if scores[challenger] < scores[holder] else holder
    return (
        challenger if chromosomes.is_simpler(population[challenger], population[holder]) else holder
    )


@inner_kernel
def _has_converged(population: Words) -> bool:
    for member in range(1, len(population)):
        if chromosomes.distance(population[member], population[0]) > CONVERGED_WITHIN:
            return False
    return True
