"""Chromosomes, with one bit for each gene packed into words: their operators and their fitness.

A score is remembered, or comes from a Gram matrix, or failing that from a QR basis.
"""

from typing import NamedTuple

import numpy as np

from termsift_tasks.algebra import vectors
from termsift_tasks.algebra.gram import IN_DOUBT, Gram, new_gram, start_gram, subset_rss
from termsift_tasks.algebra.problems import Problem
from termsift_tasks.algebra.qr import Basis, accept_trial, factorize, new_basis, try_column
from termsift_tasks.arrays import Floats, Ints, Words
from termsift_tasks.jit import inner_kernel, kernel
from termsift_tasks.search.rules import Rules, basis_score, criterion_value
from termsift_tasks.streams import next_below, next_uniform

WORD = 64
ONE = np.uint64(1)
LONG = 256  # genes. The paper's settings were made for far fewer, and fail beyond
MEMORY_BITS = 10
SCRAMBLE = np.uint64(0x9E3779B97F4A7C15)  # 2^64 over the golden ratio


@inner_kernel
def randomize(chromosome: Words, genes: int, state: Words) -> None:
    """Fair coins, but a long chromosome starts with no more terms than one of `LONG` genes."""
    chance = 0.5 * min(1.0, LONG / max(genes, 1))
    vectors.fill(chromosome, 0)
    for gene in range(genes):
        if next_uniform(state) < chance:
            flip(chromosome, gene)


@inner_kernel
def mutate(mutant: Words, parent: Words, genes: int, state: Words) -> None:
    vectors.copy(mutant, parent)
    if genes:
        flip(mutant, next_below(state, genes))


@inner_kernel
def cross(child: Words, head: Words, tail: Words, genes: int, state: Words) -> None:
    """One-point crossover, in which each parent gives at least one gene."""
    cut = 1 + next_below(state, genes - 1)
    for word in range(len(child)):
        child[word] = head[word] if word < cut // WORD else tail[word]
    before_cut = (ONE << np.uint64(cut % WORD)) - ONE
    child[cut // WORD] ^= (head[cut // WORD] ^ tail[cut // WORD]) & before_cut


@inner_kernel
def repair(chromosome: Words, genes: int, fewest: int, most: int, state: Words) -> None:
    """Switch random genes off or on until their number is allowed."""
    count = count_genes(chromosome)
    while not fewest <= count <= most:
        gene = next_below(state, genes)
        if has_gene(chromosome, gene) == (count > most):
            flip(chromosome, gene)
            count += -1 if count > most else 1


@inner_kernel
def is_simpler(one: Words, other: Words) -> bool:
    """Fewer genes, or as many and earlier ones."""
    for word in range(len(one)):
        if one[word] != other[word]:
            surplus = count_genes(one) - count_genes(other)
            first = word * WORD + _lowest_bit(one[word] ^ other[word])
            return surplus < 0 if surplus else has_gene(one, first)
    return False


@inner_kernel
def distance(one: Words, other: Words) -> int:
    differing = 0
    for word in range(len(one)):
        differing += _count_bits(one[word] ^ other[word])
    return differing


@inner_kernel
def count_genes(chromosome: Words) -> int:
    count = 0
    for word in range(len(chromosome)):
        count += _count_bits(chromosome[word])
    return count


@inner_kernel
def write_terms(chromosome: Words, candidates: Ints, out: Ints) -> int:
    """List the candidates whose genes are on, and return their number."""
    count = 0
    for word in range(len(chromosome)):
        bits = chromosome[word]
        while bits:
            out[count] = candidates[word * WORD + _lowest_bit(bits)]
            count += 1
            bits &= bits - ONE
    return count


@inner_kernel
def has_gene(chromosome: Words, gene: int) -> bool:
    return bool(chromosome[gene // WORD] >> np.uint64(gene % WORD) & ONE)


@inner_kernel
def flip(chromosome: Words, gene: int) -> None:
    chromosome[gene // WORD] ^= ONE << np.uint64(gene % WORD)


@inner_kernel
def _lowest_bit(bits: np.uint64) -> int:
    return _count_bits(~bits & (bits - ONE))


@inner_kernel
def _count_bits(bits: np.uint64) -> int:
    count = 0
    while bits:  # compiles to one instruction
        bits &= bits - ONE
        count += 1
    return count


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
    same = distance(memory.chromosomes[place], chromosome) == 0
    return memory.scores[place] if same else np.nan


@inner_kernel
def remember(memory: Memory, chromosome: Words, score: float) -> None:
    place = _place(chromosome)
    vectors.copy(memory.chromosomes[place], chromosome)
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
    vectors.copy(fitness.terms[: len(rules.forced)], rules.forced)


@inner_kernel
def decode(fitness: Fitness, rules: Rules, chromosome: Words) -> int:
    """Put the chromosome's model in `fitness.terms`, and return its size."""
    forced = len(rules.forced)
    return forced + write_terms(chromosome, fitness.candidates, fitness.terms[forced:])


@inner_kernel
def evaluate(fitness: Fitness, problem: Problem, rules: Rules, chromosome: Words) -> float:
    """Return the score. Genes whose terms depend on earlier ones are switched off."""
    terms = fitness.terms[: decode(fitness, rules, chromosome)]
    rss = IN_DOUBT if rules.leave_one_out else subset_rss(fitness.gram, problem, terms)
    if rss == IN_DOUBT:
        return _evaluate_by_basis(fitness, problem, rules, chromosome, terms)
    term_penalty = 0.0
    for term in terms:
        term_penalty += rules.term_penalties[term]
    return criterion_value(rules, rss, len(terms), term_penalty)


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
        vectors.fill(chromosome, 0)
        for gene in range(len(candidates)):
            for term in basis.terms[:size]:
                if term == candidates[gene]:
                    flip(chromosome, gene)
    return basis_score(rules, basis, size, rss)


@inner_kernel
def _place(chromosome: Words) -> np.uint64:
    mixed = np.uint64(0)
    for word in range(len(chromosome)):
        mixed = (mixed ^ chromosome[word]) * SCRAMBLE
        mixed ^= mixed >> np.uint64(32)
    return mixed >> np.uint64(64 - MEMORY_BITS)
