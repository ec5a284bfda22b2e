"""Chromosomes, with one bit for each gene packed into words, and the operators on them."""

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from termsift_tasks.arrays import Ints, Words
from termsift_tasks.jit import inner_kernel
from termsift_tasks.streams import next_below, next_uniform

WORD = 64
ONE = np.uint64(1)
LONG = 256  # genes. The paper's settings were made for far fewer, and fail beyond


@inner_kernel
def randomize(chromosome: Words, genes: int, state: Words) -> None:
    """Fair coins, but a long chromosome starts with no more terms than one of `LONG` genes."""
    chance = 0.5 * min(1.0, LONG / max(genes, 1))
    clear(chromosome)
    for gene in range(genes):
        if next_uniform(state) < chance:
            flip(chromosome, gene)


@inner_kernel
def mutate(mutant: Words, parent: Words, genes: int, state: Words) -> None:
    copy(mutant, parent)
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
def clear(chromosome: Words) -> None:
    for word in range(len(chromosome)):
        chromosome[word] = 0


@inner_kernel
def copy(out: Words, source: Words) -> None:
    for word in range(len(out)):
        out[word] = source[word]


@inner_kernel
def _lowest_bit(bits: np.uint64) -> int:
    return int(np.int64(trailing_zeros(bits)))  # type: ignore[call-arg]


@inner_kernel
def _count_bits(bits: np.uint64) -> int:
    count = 0
    while bits:  # compiles to one instruction
        bits &= bits - ONE
        count += 1
    return count
