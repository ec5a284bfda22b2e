"""The nodes of the search tree: some terms are in, some are out, and the rest are undecided.

A node holds the triangular factor of its undecided terms, with those that are in projected out.
They fill the rows and columns from `first` on, and the target is the last column. The columns and
the target start at unit length. Only rotations touch the factor, so bounds keep their precision.
"""

import math
from typing import NamedTuple

import numpy as np

from termsift_tasks.algebra import vectors
from termsift_tasks.algebra.problems import Problem, write_column
from termsift_tasks.algebra.qr import SMALLEST_RSS, rotate
from termsift_tasks.arrays import Floats, Ints
from termsift_tasks.jit import inner_kernel, kernel

RIDGE = 1e-15  # keeps the factor invertible, and is below its rounding error
WORN = 1e-4  # a variance that has fallen this far is computed afresh
TRUSTED_VARIANCE = 1e12  # above this, removal costs are too rough to prune by


class Node(NamedTuple):
    """Each array is by column. Coefficients and variances are in the model with every term."""

    factor: Floats
    terms: Ints
    coefficients: Floats
    variances: Floats  # the diagonal of the inverse Gram matrix
    computed: Floats  # `variances` when they last came from the factor


def new_stack(depth: int, columns: int) -> Node:
    """Nodes along one more axis."""
    factors = np.empty((depth, columns + 1, columns + 1))
    return Node(factors, np.empty((depth, columns), np.int64), *np.empty((3, depth, columns)))


@kernel
def node_at(stack: Node, depth: int) -> Node:
    factors, terms, coefficients, variances, computed = stack
    return Node(
        factors[depth], terms[depth], coefficients[depth], variances[depth], computed[depth]
    )


@inner_kernel
def copy_node(out: Node, source: Node, first: int) -> None:
    for i in range(first, len(source.terms)):
        vectors.copy(out.factor[i, i:], source.factor[i, i:])
        out.terms[i], out.coefficients[i] = source.terms[i], source.coefficients[i]
        out.variances[i], out.computed[i] = source.variances[i], source.computed[i]


@inner_kernel
def write_root(node: Node, problem: Problem, columns: Floats, scratch: Floats) -> float:
    """Factor `node.terms`, and return the RSS with all of them. `columns` is space for them."""
    factor, target = node.factor, len(node.terms)
    for j in range(target + 1):
        vectors.fill(factor[j], 0.0)
        factor[j, j] = RIDGE
        if j < target:
            write_column(problem, node.terms[j], columns[j])
        else:
            vectors.copy(columns[j], problem.target)
        vectors.scale(
            columns[j], 1 / math.sqrt(max(vectors.dot(columns[j], columns[j]), SMALLEST_RSS))
        )
    row, rss = factor[target], 0.0
    for i in range(columns.shape[1]):
        for j in range(target + 1):
            row[j] = columns[j, i]
        rss += absorb_row(factor, 0, row, 0.0, scratch)
    compute_variances(node, 0, scratch)
    return rss


@inner_kernel
def absorb_row(factor: Floats, first: int, row: Floats, passenger: float, out: Floats) -> float:
    """Rotate a row into the factor, and return how far that raises the RSS.

    `passenger` is the row's entry in one more column, zero until now, which goes to `out`.
    """
    for i in range(first, len(row) - 1):
        length = math.sqrt(factor[i, i] ** 2 + row[i] ** 2)
        cosine, sine = factor[i, i] / length, row[i] / length
        factor[i, i], out[i], passenger = length, sine * passenger, -cosine * passenger
        rotate(factor[i, i + 1 :], row[i + 1 :], cosine, sine)
    return row[-1] ** 2


@inner_kernel
def exclude_first(node: Node, first: int, scratch: Floats) -> float:
    """Take the first undecided term out, and return how far that raises the RSS."""
    factor, columns = node.factor, len(node.terms)
    rise = absorb_row(factor, first + 1, factor[first], factor[first, first], scratch)
    coefficient, variance, worn = node.coefficients[first], node.variances[first], False
    for i in range(columns - 1, first, -1):  # regress the lost term on the others
        known = vectors.dot(factor[i, i + 1 : columns], scratch[i + 1 :])
        scratch[i] = share = (scratch[i] - known) * (1 / factor[i, i])
        node.coefficients[i] += share * coefficient
        node.variances[i] -= share * share * variance
        worn |= node.variances[i] < WORN * node.computed[i]
    if worn:
        compute_variances(node, first + 1, scratch)
    return rise


@inner_kernel
def compute_variances(node: Node, first: int, scratch: Floats) -> None:
    """Work out the variances and the coefficients, row by row of the inverse factor."""
    factor, columns = node.factor, len(node.terms)
    for j in range(first, columns):
        vectors.fill(scratch[j:], 0.0)
        scratch[j], variance, coefficient = 1.0, 0.0, 0.0
        for i in range(j, columns):
            entry = scratch[i] / factor[i, i]
            vectors.add_multiple(scratch[i + 1 : columns], -entry, factor[i, i + 1 :])
            variance += entry * entry
            coefficient += entry * factor[i, columns]
        node.coefficients[j], node.variances[j], node.computed[j] = coefficient, variance, variance


@inner_kernel
def move_to_front(node: Node, first: int, column: int) -> None:
    factor = node.factor
    for i in range(first, column + 1):
        row = factor[i]
        moved = row[column]
        for j in range(column, i, -1):
            row[j] = row[j - 1]
        row[i] = 0.0
        row[first] = moved
    for i in range(column, first, -1):
        above, below = factor[i - 1, first], factor[i, first]
        length = math.sqrt(above * above + below * below)
        factor[i - 1, first] = length
        rotate(factor[i - 1, i:], factor[i, i:], above / length, below / length)
        node.terms[i - 1], node.terms[i] = node.terms[i], node.terms[i - 1]
        for values in (node.coefficients, node.variances, node.computed):
            values[i - 1], values[i] = values[i], values[i - 1]


@inner_kernel
def write_gains(node: Node, first: int, norms: Floats, out: Floats) -> float:
    """How far each undecided term would lower the RSS of those that are in. Returns it for all."""
    factor, columns, together = node.factor, len(node.terms), 0.0
    for j in range(first, columns):
        norms[j] = out[j] = 0.0
    for i in range(first, columns):
        row, target = factor[i, i:columns], factor[i, columns]
        squares, products = norms[i:], out[i:]
        together += target * target
        for j in range(len(row)):
            squares[j] += row[j] * row[j]
            products[j] += row[j] * target
    for j in range(first, columns):
        out[j] *= out[j] / norms[j]
    return together


@inner_kernel
def removal_cost(node: Node, column: int) -> float:
    return node.coefficients[column] ** 2 / node.variances[column]


@inner_kernel
def is_trusted(node: Node, first: int) -> bool:
    largest = 0.0
    for variance in node.computed[first:]:
        largest = max(largest, variance)
    return largest <= TRUSTED_VARIANCE
