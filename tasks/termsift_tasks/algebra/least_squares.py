"""Whole regressions by QR: the uncertainty of one, and a tall problem shrunk to a triangle."""

import math
from typing import NamedTuple

import numpy as np

from termsift_tasks.algebra import qr, vectors
from termsift_tasks.algebra.problems import (
    SMALLEST,
    Problems,
    check_values,
    column_problems,
    pick,
    window_problems,
    write_column,
)
from termsift_tasks.algebra.qr import Basis
from termsift_tasks.arrays import Flags, Floats
from termsift_tasks.jit import inner_kernel, kernel

SIMD_BLOCK = 32  # values that the widest loops take at a time
NOTHING_LEFT = SMALLEST**2 * qr.ROUNDING**3  # as a column's squared norm


class Regression(NamedTuple):
    """A column that depends on earlier ones has the coefficient 0 and no standard error."""

    coefficients: Floats
    covariance: Floats
    leverages: Floats  # by row


def least_squares(columns: Floats, target: Floats) -> Regression:
    """`columns` has shape (terms, rows)."""
    if not len(columns):
        return Regression(np.empty(0), np.empty((0, 0)), np.zeros(len(target)))
    problems = column_problems(columns[None], target[None])
    *_, basis, size, rss, coefficients = _triangulate(problems, np.arange(len(columns) + 1) > 0)
    variance = rss / (len(target) - size) if len(target) > size else np.nan
    covariance, fitted = np.full((len(columns),) * 2, np.nan), basis.terms[:size] - 1
    covariance[np.ix_(fitted, fitted)] = variance * inverse_gram(basis, slice(size))
    return Regression(coefficients[1:], covariance, (basis.vectors[:size] ** 2).sum(axis=0))


def inverse_gram(basis: Basis, terms: slice) -> Floats:
    """Return the covariance of a basis's last terms, if the errors' variance is 1."""
    inverse = inverse_triangle(basis, terms)
    return np.einsum("ki,kj->ij", inverse, inverse)


def inverse_triangle(basis: Basis, terms: slice) -> Floats:
    """Row k has the coefficients that combine these terms into the k-th of their basis vectors."""
    lengths = basis.lengths[terms]
    return np.linalg.inv(np.tril(basis.triangle[terms, terms]) / lengths[:, None]) / lengths


def inverse_factor(columns: Floats) -> Floats:
    """The lower triangle that makes these columns orthonormal. A dependent one gets zeros."""
    inverse = np.zeros((len(columns),) * 2)
    if len(columns):
        problems = column_problems(columns[None], np.zeros((1, columns.shape[1])))
        *_, basis, size, _, _ = _triangulate(problems, np.arange(len(columns) + 1) > 0)
        kept = basis.terms[:size] - 1
        inverse[np.ix_(kept, kept)] = np.tril(inverse_triangle(basis, slice(size)))
    return inverse


def reduce_rows(problems: Problems, allowed: Flags) -> Problems:
    """Problems with one row more than they have candidates, unless they have fewer already.

    Candidates that are not allowed become zero.
    """
    candidates, rows = len(problems.offsets), problems.targets.shape[1]
    if rows <= candidates + 1:
        return problems
    columns, targets, *_ = _triangulate(problems, allowed)
    offsets = np.arange(candidates).reshape(-1, 1) * (candidates + 1)
    return window_problems(columns, offsets, targets)


@kernel
def _triangulate(
    problems: Problems, allowed: Flags
) -> tuple[Floats, Floats, Basis, int, float, Floats]:
    """The coordinates of all columns and targets, and then the fit of the last problem."""
    (count, rows), candidates = problems.targets.shape, len(allowed)
    columns = np.zeros((count, candidates, candidates + 1))
    targets = np.zeros((count, candidates + 1))
    basis, rank, rss = qr.new_basis(candidates, rows), 0, 0.0
    for index in range(count):
        problem = pick(problems, index)
        rank, rss = 0, qr.start_basis(basis, problem.target)
        for j in range(candidates):
            if not allowed[j]:
                continue
            coordinates = basis.triangle[rank]
            if qr.try_column(basis, rank, problem, j) > 0:
                rss = qr.accept_trial(basis, rank)
                rank += 1
            for k in range(rank):
                columns[index, j, k] = coordinates[k]
        for k in range(rank):
            targets[index, k] = basis.coordinates[k]
        targets[index, rank] = 0.0 if rss <= qr.rss_floor(basis) else math.sqrt(rss)
    coefficients = np.zeros(candidates)
    qr.write_coefficients(basis, rank, coefficients)
    return columns, targets, basis, rank, rss, coefficients


def reduce_small(problems: Problems, allowed: Flags) -> Problems:
    """`reduce_rows` for problems that fit the cache. It leaves dependence for a search to find."""
    columns, targets = _modified_gram_schmidt(problems, allowed)
    offsets = np.arange(len(allowed)).reshape(-1, 1) * targets.shape[1]
    return window_problems(columns, offsets, targets)


@kernel
def _modified_gram_schmidt(problems: Problems, allowed: Flags) -> tuple[Floats, Floats]:
    """The triangle is as accurate as Householder's, with no second pass (Björck, 1967)."""
    (count, rows), last = problems.targets.shape, len(allowed)
    triangles, targets = np.zeros((count, last, last + 1)), np.zeros((count, last + 1))
    columns, triangle = _aligned_zeros(last + 3, rows), np.zeros((last + 3, last + 2))
    for index in range(count):
        problem = pick(problems, index)
        for j in range(last + 1):
            if j == last:
                vectors.copy(columns[j, :rows], problem.target)
            elif allowed[j]:
                write_column(problem, j, columns[j, :rows])
            check_values(columns[j], vectors.dot(columns[j], columns[j]))
        for k in range(0, last + 1, 2):
            _eliminate_pair(columns, k, last + 1, triangle)
        for j in range(last):
            vectors.copy(triangles[index, j, : j + 1], triangle[j])
        vectors.copy(targets[index], triangle[last])
    return triangles, targets


@inner_kernel
def _eliminate_pair(columns: Floats, k: int, count: int, triangle: Floats) -> None:
    """Two steps in one pass over the later columns. Two columns of zeros follow the `count`."""
    first, second = columns[k], columns[k + 1]
    squares, product = vectors.dot(first, first), vectors.dot(first, second)
    over_first = _inverse_length(squares)
    triangle[k, k], triangle[k + 1, k] = squares * over_first, product * over_first
    vectors.add_multiple(second, -triangle[k + 1, k] * over_first, first)
    overlap = over_second = 0.0
    for group in range(k + 1, count, 3):
        sums = vectors.six_dots(columns[k:], columns[group], columns[group + 1], columns[group + 2])
        for j in range(group, min(group + 3, count)):
            with_first, with_second = sums[j - group]
            if j == k + 1:
                over_second, overlap = _inverse_length(with_second), with_first * over_first
                triangle[j, j] = with_second * over_second
                continue
            # What rounding left of the first in the second is allowed for, as two passes would.
            triangle[j, k] = with_first * over_first
            triangle[j, k + 1] = (with_second - triangle[j, k] * overlap) * over_second
            of_first, of_second = triangle[j, k] * over_first, triangle[j, k + 1] * over_second
            vectors.add_two_multiples(columns[j], -of_first, first, -of_second, second)


@inner_kernel
def _inverse_length(squares: float) -> float:
    """Zero for a column of which nothing is left, so that its step changes nothing."""
    return 0.0 if squares < NOTHING_LEFT else 1 / math.sqrt(squares)


@kernel
def _aligned_zeros(count: int, length: int) -> Floats:
    """Rows that start on a cache line and are padded to whole SIMD blocks, for twice the speed."""
    padded = -(-length // SIMD_BLOCK) * SIMD_BLOCK
    space = np.zeros(count * padded + 8)
    first = -(np.int64(space.ctypes.data) // 8) % 8
    return space[first : first + count * padded].reshape(count, padded)
