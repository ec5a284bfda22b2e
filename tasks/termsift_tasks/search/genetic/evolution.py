"""From one generation to the next.

A population is laid out as [elite, mutant, child, mutant, child, ...].
"""

from typing import NamedTuple

import numpy as np

from termsift_tasks.algebra import vectors
from termsift_tasks.algebra.problems import Problems, pick
from termsift_tasks.arrays import Floats, Ints, Words
from termsift_tasks.jit import inner_kernel, kernel
from termsift_tasks.search.genetic import chromosomes
from termsift_tasks.search.genetic.fitness import (
    decode,
    evaluate,
    new_fitness,
    new_memory,
    recall,
    remember,
    start_fitness,
)
from termsift_tasks.search.models import NO_TERM
from termsift_tasks.search.rules import Rules

TIE = 1e-9  # scores this close, for each row of the data, are equal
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


@kernel
def evolve(
    problems: Problems, rules: Rules, candidates: Ints, schedule: Schedule, states: Words
) -> Runs:
    """`candidates` names the term behind each gene."""
    (count, rows), genes = problems.targets.shape, len(candidates)
    fewest, most = rules.min_size - len(rules.forced), rules.max_size - len(rules.forced)
    words, tie = genes // chromosomes.WORD + 1, TIE * rules.rows
    fitness, memory = new_fitness(rules, candidates, rows), new_memory(words)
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
        start_fitness(fitness, problem, rules)
        vectors.fill(memory.scores, np.nan)
        _scatter(population, genes, state)
        generation = improved = 1
        while True:
            for member in range(0 if generation == 1 else 1, len(population)):
                chromosome = population[member]
                chromosomes.repair(chromosome, genes, fewest, most, state)
                scores[member] = recall(memory, chromosome)
                if np.isnan(scores[member]):
                    scores[member] = evaluate(fitness, problem, rules, chromosome)
                    remember(memory, chromosome, scores[member])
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
        for k in range(decode(fitness, rules, population[0])):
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
    chromosomes.copy(population[0], population[fittest])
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
        chromosomes.copy(winners[pair], population[winner])
    for pair in range(pairs):
        mate = winners[pair + 1 if pair + 1 < pairs else 0]
        chromosomes.mutate(population[2 * pair + 1], population[0], genes, state)
        chromosomes.cross(population[2 * pair + 2], winners[pair], mate, genes, state)


@inner_kernel
def _fitter(population: Words, scores: Floats, tie: float, holder: int, rival: int) -> int:
    if abs(scores[rival] - scores[holder]) > tie:
        return rival if scores[rival] < scores[holder] else holder
    return rival if chromosomes.is_simpler(population[rival], population[holder]) else holder


@inner_kernel
def _has_converged(population: Words) -> bool:
    for member in range(1, len(population)):
        if chromosomes.distance(population[member], population[0]) > CONVERGED_WITHIN:
            return False
    return True
