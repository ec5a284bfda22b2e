"""The RSS of many subsets from the products of their columns, wherever that is accurate.

A Gram matrix squares the condition number, so each answer is checked, and withheld if in doubt.
"""

import math
from typing import NamedTuple

import numpy as np

from termsift_tasks.algebra import vectors
from termsift_tasks.algebra.problems import Problem, check_values, write_column
from termsift_tasks.algebra.qr import back_substitute
from termsift_tasks.arrays import Flags, Floats, Ints
from termsift_tasks.jit import inner_kernel, kernel

IN_DOUBT = -1.0
SPARE_SLOTS = 256
NOT_STORED = -1
SMALLEST_PIVOT = 1e-9  # as a share of the column's squared norm

# Shares of the squared size of what cancels in the residual. An RSS above the first has ten digits
# as it stands, and one above the second has them when it is taken from the residual itself.
TRUSTED_RSS, REFINABLE_RSS = 1e-5, 1e-12
LARGEST_CORRECTION = 1e-9  # as a share of the RSS


class Gram(NamedTuple):
    """Columns in use and their products. Slot 0 holds the target."""

    columns: Floats  # by slot
    products: Floats  # (slots, slots)
    slots: Ints  # by candidate
    used: Ints  # one element: the slots taken
    subset: Ints  # the slots of the subset in hand, then the target's
    triangle: Floats  # its Cholesky factor, laid out as in `Basis`
    scratch: Floats
    residual: Floats


@kernel
def new_gram(capacity: int, candidates: int, rows: int) -> Gram:
    """Make room for subsets of up to `capacity` terms."""
    slots = 1 + min(candidates, 2 * capacity + SPARE_SLOTS)
    return Gram(
        np.empty((slots, rows)),
        np.empty((slots, slots)),
        np.empty(candidates, np.int64),
        np.empty(1, np.int64),
        np.empty(capacity + 1, np.int64),
        np.empty((capacity + 1, capacity + 1)),
        np.empty(capacity + 1),
        np.empty(rows),
    )


@inner_kernel
def start_gram(gram: Gram, problem: Problem, allowed: Flags) -> None:
    """Take up a problem, and check all its values, since a search may never meet some."""
    _forget_columns(gram)
    vectors.copy(gram.columns[0], problem.target)
    for candidate in range(len(allowed)):
        if not allowed[candidate]:
            continue
        if len(allowed) < len(gram.columns):
            _store(gram, problem, candidate)
        else:
            write_column(problem, candidate, gram.residual)
            check_values(gram.residual, vectors.dot(gram.residual, gram.residual))
    _multiply_out(gram, 0)


@inner_kernel
def subset_rss(gram: Gram, problem: Problem, terms: Ints) -> float:
    """The RSS to about ten digits. IN_DOUBT if the terms are nearly dependent or fit exactly."""
    size = len(terms)
    _find_slots(gram, problem, terms)
    rss = _factorize(gram.products, gram.subset[: size + 1], gram.triangle, gram.scratch)
    if rss <= 0:
        return IN_DOUBT
    coefficients = gram.triangle[size, :size]
    back_substitute(gram.triangle, coefficients)
    cancelled = gram.products[0, 0]
    for k in range(size):
        slot = gram.subset[k]
        cancelled += coefficients[k] * (coefficients[k] * gram.products[slot, slot])
    if rss > TRUSTED_RSS * cancelled:
        return rss
    return _refined_rss(gram, coefficients) if rss > REFINABLE_RSS * cancelled else IN_DOUBT


@inner_kernel
def _factorize(products: Floats, subset: Ints, triangle: Floats, known: Floats) -> float:
    """Cholesky, a column at a time. Returns the last pivot, which is the target's."""
    count = len(subset)
    for k in range(count):
        with_term = products[subset[k]]
        vectors.dot_rows(known[: count - k], triangle[k:], triangle[k, :k])
        pivot = with_term[subset[k]] - known[0]
        if k == count - 1:
            return pivot
        if pivot <= SMALLEST_PIVOT * with_term[subset[k]]:
            break
        inverse = 1 / math.sqrt(pivot)
        for i in range(k, count):
            triangle[i, k] = (with_term[subset[i]] - known[i - k]) * inverse
    return IN_DOUBT


@inner_kernel
def _refined_rss(gram: Gram, coefficients: Floats) -> float:
    """An error in the coefficients reaches the residual's norm only squared, and is measurable."""
    vectors.copy(gram.residual, gram.columns[0])
    for k in range(len(coefficients)):
        vectors.add_multiple(gram.residual, -coefficients[k], gram.columns[gram.subset[k]])
    missed = gram.scratch[: len(coefficients)]
    for k in range(len(missed)):
        product = vectors.dot(gram.columns[gram.subset[k]], gram.residual)
        missed[k] = (product - vectors.dot(missed[:k], gram.triangle[k])) / gram.triangle[k, k]
    rss, correction = vectors.dot(gram.residual, gram.residual), vectors.dot(missed, missed)
    return rss - correction if correction < LARGEST_CORRECTION * rss else IN_DOUBT


@inner_kernel
def _find_slots(gram: Gram, problem: Problem, terms: Ints) -> None:
    k, multiplied = 0, gram.used[0]
    while k < len(terms):
        if gram.slots[terms[k]] != NOT_STORED:
            gram.subset[k] = gram.slots[terms[k]]
            k += 1
        elif gram.used[0] < len(gram.columns):
            _store(gram, problem, terms[k])
        else:
            _forget_columns(gram)
            k, multiplied = 0, gram.used[0]
    gram.subset[len(terms)] = 0
    if multiplied < gram.used[0]:
        _multiply_out(gram, multiplied)


@inner_kernel
def _forget_columns(gram: Gram) -> None:
    vectors.fill(gram.slots, NOT_STORED)
    gram.used[0] = 1


@inner_kernel
def _store(gram: Gram, problem: Problem, candidate: int) -> None:
    slot = gram.slots[candidate] = gram.used[0]
    gram.used[0] += 1
    write_column(problem, candidate, gram.columns[slot])


@inner_kernel
def _multiply_out(gram: Gram, first: int) -> None:
    """The products of the slots from `first` on, with each other and with those before."""
    columns, products, used = gram.columns, gram.products, gram.used[0]
    singles_end = first + (used - first) % 3
    for slot in range(first, singles_end):
        vectors.dot_rows(products[slot, : slot + 1], columns, columns[slot])
    for slot in range(singles_end, used, 3):
        for next_other in range(0, slot + 3, 3):
            other = min(next_other, slot)
            block = vectors.nine_dots(columns[slot:], columns[other:])
            for i in range(3):
                for j in range(3):
                    products[slot + i, other + j] = block[i][j]
    for slot in range(first, used):
        check_values(columns[slot], products[slot, slot])
        for other in range(slot):
            products[other, slot] = products[slot, other]
