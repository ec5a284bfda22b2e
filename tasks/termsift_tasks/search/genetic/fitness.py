"""A chromosome's score: remembered, or from a Gram matrix, or failing that from a QR basis."""

from typing import NamedTuple

import numpy as np

from termsift_tasks.algebra.basis import Basis, accept_trial, factorize, new_basis, try_column
from termsift_tasks.algebra.gram import IN_DOUBT, Gram, new_gram, start_gram, subset_rss
from termsift_tasks.algebra.problems import Problem
from termsift_tasks.arrays import Floats, Ints, Words
from termsift_tasks.jit import inner_kernel, kernel
from termsift_tasks.search.genetic import chromosomes
from termsift_tasks.search.rules import Rules, basis_score, criterion_value

MEMORY_BITS = 10
SCRAMBLE = np.uint64(0x9E3779B97F4A7C15)  # 2^64 over the golden ratio


class Memory(NamedTuple):
    """Recent scores by hash. Most of a settled population has been seen before."""

    chromosomes: Words
    scores: Floats  # NaN in an empty place


class Fitness(NamedTuple):
    candidates: Ints  # by gene
    terms: Ints  # of the model in hand, the forced ones first
    gram: Gram
    basis: Basis


@kernel
def new_memory(words: int) -> Memory:
    return Memory(np.zeros((2**MEMORY_BITS, words), np.uint64), np.empty(2**MEMORY_BITS))


@inner_kernel
def recall(memory: Memory, chromosome: Words) -> float:
    """NaN for a chromosome that is not remembered."""
    place = _place(chromosome)
    same = chromosomes.distance(memory.chromosomes[place], chromosome) == 0
    return memory.scores[place] if same else np.nan


@inner_kernel
def remember(memory: Memory, chromosome: Words, score: float) -> None:
    place = _place(chromosome)
    chromosomes.copy(memory.chromosomes[place], chromosome)
    memory.scores[place] = score


@kernel
def new_fitness(rules: Rules, candidates: Ints, rows: int) -> Fitness:
    return Fitness(
        candidates,
        np.empty(len(rules.forced) + rules.max_size, np.int64),
        new_gram(rules.max_size, len(rules.free), rows),
        new_basis(rules.max_size, rows),
    )


@inner_kernel
def start_fitness(fitness: Fitness, problem: Problem, rules: Rules) -> None:
    start_gram(fitness.gram, problem, rules.offered)
    for k in range(len(rules.forced)):
        fitness.terms[k] = rules.forced[k]


@inner_kernel
def decode(fitness: Fitness, rules: Rules, chromosome: Words) -> int:
    """Put the chromosome's model in `fitness.terms`, and return its size."""
    forced = len(rules.forced)
    return forced + chromosomes.write_terms(chromosome, fitness.candidates, fitness.terms[forced:])


@inner_kernel
def evaluate(fitness: Fitness, problem: Problem, rules: Rules, chromosome: Words) -> float:
    """The score. Genes whose terms depend on earlier ones are switched off."""
    terms = fitness.terms[: decode(fitness, rules, chromosome)]
    rss = IN_DOUBT if rules.leave_one_out else subset_rss(fitness.gram, problem, terms)
    if rss == IN_DOUBT:
        return _evaluate_by_basis(fitness, problem, rules, chromosome, terms)
    term_charge = 0.0
    for term in terms:
        term_charge += rules.term_charges[term]
    return criterion_value(rules, rss, len(terms), term_charge)


@inner_kernel
def _evaluate_by_basis(
    fitness: Fitness, problem: Problem, rules: Rules, chromosome: Words, terms: Ints
) -> float:
    """If dependence leaves too few terms, the earliest independent ones make up the number."""
    basis, candidates = fitness.basis, fitness.candidates
    size, rss = factorize(basis, problem, terms)
    if size < len(terms):
        for candidate in candidates:
            if size < rules.min_size and try_column(basis, size, problem, candidate) > 0:
                rss = accept_trial(basis, size)
                size += 1
        chromosomes.clear(chromosome)
        for gene in range(len(candidates)):
            for term in basis.terms[:size]:
                if term == candidates[gene]:
                    chromosomes.flip(chromosome, gene)
    return basis_score(rules, basis, size, rss)


@inner_kernel
def _place(chromosome: Words) -> np.uint64:
    mixed = np.uint64(0)
    for word in range(len(chromosome)):
        mixed = (mixed ^ chromosome[word]) * SCRAMBLE
        mixed ^= mixed >> np.uint64(32)
    return mixed >> np.uint64(64 - MEMORY_BITS)
