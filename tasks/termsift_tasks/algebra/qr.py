"""A QR factorization that grows by Gram-Schmidt, and shrinks by Givens rotations.

Every reported coefficient and RSS comes from here. The caller keeps count of the `size`.

A removal needs `duals`, the inverse of `basis.triangle`. Its column i holds the coordinates of the
direction that only term i supplies. Call `append_dual` for each term that enters.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from termsift_tasks.algebra import vectors
from termsift_tasks.algebra.problems import Problem, check_values, write_column
from termsift_tasks.arrays import Floats, Ints
from termsift_tasks.jit import allocator, inner_kernel

NO_TERM = -1  # pads a list of terms
ROUNDING = 1e-14  # a remainder this small, beside what was subtracted to get it, is nothing
SMALLEST_RSS = 1e-300  # keeps the logarithm finite for a target of zeros
REORTHOGONALIZE_BELOW = 0.25  # of the squared norm before the projection


class Basis(NamedTuple):
    terms: Ints  # the candidate behind each vector
    vectors: Floats  # orthonormal, by row; row `size` holds a column on trial
    triangle: Floats  # row k: the coordinates of term k, so this is R transposed
    lengths: Floats  # the norm of each term's own column
    coordinates: Floats  # of the target
    residual: Floats
    target_length: Floats  # one element
    scratch: Floats


@allocator
def new_basis(capacity: int, rows: int) -> Basis:
    room = capacity + 1
    return Basis(
        np.empty(room, np.int64),
        np.empty((room, rows)),
        np.empty((room, room)),
        np.empty(room),
        np.empty(room),
        np.empty(rows),
        np.empty(1),
        np.empty(room),
    )


@inner_kernel
def start_basis(basis: Basis, target: Floats) -> float:
    """Empty the basis, and return the RSS of the empty model."""
    vectors.copy(basis.residual, target)
    rss = vectors.dot(basis.residual, basis.residual)
    check_values(basis.residual, rss)
    basis.target_length[0] = math.sqrt(rss)
    return max(rss, SMALLEST_RSS)


@inner_kernel
def rss_floor(basis: Basis) -> float:
    """The RSS reported for every exact fit, so that no criterion tells them apart."""
    return max((ROUNDING * basis.target_length[0]) ** 2, SMALLEST_RSS)


@inner_kernel
def try_column(basis: Basis, size: int, problem: Problem, candidate: int) -> float:
    """Put a candidate on trial. Returns the squared norm that it adds: 0 if it is dependent."""
    column = basis.vectors[size]
    write_column(problem, candidate, column)
    vectors.dot_rows(basis.triangle[size, :size], basis.vectors, column)
    squared_norm = vectors.dot(column, column)
    check_values(column, squared_norm)
    return orthogonalize_trial(basis, size, candidate, squared_norm)


@inner_kernel
def orthogonalize_trial(basis: Basis, size: int, candidate: int, squared_norm: float) -> float:
    """`try_column` for a caller that has written the column and its coordinates itself."""
    column, coordinates = basis.vectors[size], basis.triangle[size, :size]
    vectors.add_rows(column, -1.0, coordinates, basis.vectors)
    remaining = vectors.dot(column, column)
    if remaining < REORTHOGONALIZE_BELOW * squared_norm:
        remaining = reorthogonalize(basis, column, coordinates)
    length = math.sqrt(squared_norm)
    if _is_rounding_error(basis, coordinates, length, remaining):
        return 0.0
    basis.terms[size], basis.lengths[size] = candidate, length
    basis.triangle[size, size] = math.sqrt(remaining)
    vectors.scale(column, 1 / basis.triangle[size, size])
    return remaining


@inner_kernel
def accept_trial(basis: Basis, size: int) -> float:
    """Make the column on trial term number `size`, and return the new RSS."""
    basis.coordinates[size] = vectors.dot(basis.vectors[size], basis.residual)
    vectors.add_multiple(basis.residual, -basis.coordinates[size], basis.vectors[size])
    return current_rss(basis, size + 1)


@inner_kernel
def current_rss(basis: Basis, size: int) -> float:
    coordinates, length = basis.coordinates[:size], basis.target_length[0]
    rss = vectors.dot(basis.residual, basis.residual)
    if rss < 1e-6 * length**2:
        rss = reorthogonalize(basis, basis.residual, coordinates)
    return rss_floor(basis) if _is_rounding_error(basis, coordinates, length, rss) else rss


@inner_kernel
def factorize(basis: Basis, problem: Problem, terms: Ints) -> tuple[int, float]:
    """Fit `terms`, skipping padding and any that depend on those before. Returns size and RSS."""
    size, rss = 0, start_basis(basis, problem.target)
    for candidate in terms:
        if candidate != NO_TERM and try_column(basis, size, problem, candidate) > 0:
            rss = accept_trial(basis, size)
            size += 1
    return size, rss


@inner_kernel
def reorthogonalize(basis: Basis, vector: Floats, coordinates: Floats) -> float:
    """Remove what rounding left of the basis in `vector`, and return its squared norm."""
    correction = basis.scratch[: len(coordinates)]
    vectors.dot_rows(correction, basis.vectors, vector)
    vectors.add_rows(vector, -1.0, correction, basis.vectors)
    vectors.add_multiple(coordinates, 1.0, correction)
    return vectors.dot(vector, vector)


@inner_kernel
def back_substitute(triangle: Floats, values: Floats) -> None:
    """Turn coordinates in the basis into coefficients of its terms, in place."""
    for k in range(len(values) - 1, -1, -1):
        values[k] /= triangle[k, k]
        for i in range(k):
            values[i] -= values[k] * triangle[k, i]


@inner_kernel
def write_coefficients(basis: Basis, size: int, out: Floats) -> None:
    """The least-squares coefficients of the first `size` terms, by candidate."""
    solution = basis.scratch[:size]
    vectors.copy(solution, basis.coordinates)
    back_substitute(basis.triangle, solution)
    for k in range(size):
        out[basis.terms[k]] = solution[k]


@inner_kernel
def _is_rounding_error(basis: Basis, coordinates: Floats, length: float, remaining: float) -> bool:
    """Large terms that cancel leave more rounding error than the vector's own length suggests."""
    if remaining > 1e-6 * length**2:
        return False
    coefficients = basis.scratch[: len(coordinates)]
    vectors.copy(coefficients, coordinates)
    back_substitute(basis.triangle, coefficients)
    subtracted = length
    for k in range(len(coefficients)):
        subtracted += abs(coefficients[k]) * basis.lengths[k]
    return remaining <= (ROUNDING * subtracted) ** 2


@inner_kernel
def append_dual(basis: Basis, duals: Floats, position: int) -> None:
    """Extend `duals`, which covers the terms before `position`, by that term."""
    row, inverse = duals[position, :position], 1 / basis.triangle[position, position]
    for k in range(position):
        row[k] = duals[k, position] = 0.0
    vectors.add_rows(row, -inverse, basis.triangle[position, :position], duals)
    duals[position, position] = inverse


@inner_kernel
def write_removal_costs(basis: Basis, duals: Floats, size: int, out: Floats) -> None:
    """out[i] = how far the RSS would rise without the term at position i."""
    coefficients, squared_norms = out[:size], basis.scratch[:size]
    for i in range(size):
        coefficients[i] = squared_norms[i] = 0.0
    for k in range(size):
        row, coordinate = duals[k], basis.coordinates[k]
        for i in range(k + 1):
            coefficients[i] += coordinate * row[i]
            squared_norms[i] += row[i] * row[i]
    for i in range(size):
        out[i] = coefficients[i] * (coefficients[i] / squared_norms[i])


@inner_kernel
def remove_term(basis: Basis, duals: Floats, size: int, position: int) -> float:
    """Remove one of `size` terms, keeping the order of the others. Returns the new RSS."""
    for k in range(position, size - 1):
        swap_with_next(basis, duals, size, k)
    return remove_last(basis, size)


@inner_kernel
def remove_last(basis: Basis, size: int) -> float:
    """Returns the new RSS. The lost vector and its coordinate stay where they were."""
    vectors.add_multiple(basis.residual, basis.coordinates[size - 1], basis.vectors[size - 1])
    return current_rss(basis, size - 1)


@inner_kernel
def swap_with_next(basis: Basis, duals: Floats, size: int, k: int) -> tuple[float, float]:
    """Exchange terms k and k + 1. Returns the cosine and sine by which their vectors turned."""
    triangle, following = basis.triangle, k + 1
    along, across = triangle[following, k], triangle[following, following]
    length = math.sqrt(along * along + across * across)
    cosine, sine = along / length, across / length

    _swap(basis.terms, k)
    _swap(basis.lengths, k)
    for i in range(k):
        triangle[k, i], triangle[following, i] = triangle[following, i], triangle[k, i]
    triangle[following, k], triangle[following, following] = triangle[k, k], 0.0
    triangle[k, k] = length
    for i in range(following, size):
        _rotate_pair(triangle[i], k, cosine, sine)
    _rotate_pair(basis.coordinates, k, cosine, sine)
    rotate(basis.vectors[k], basis.vectors[following], cosine, sine)

    for i in range(k, size):
        _swap(duals[i], k)
    rotate(duals[k, : k + 2], duals[following], cosine, sine)
    duals[k, following] = 0.0
    return cosine, sine


@inner_kernel
def rotate(first: Floats, second: Floats, cosine: float, sine: float) -> None:
    """This rotation is its own inverse, and keeps the diagonal of the triangle positive."""
    for i in range(len(first)):
        first[i], second[i] = (
            cosine * first[i] + sine * second[i],
            sine * first[i] - cosine * second[i],
        )


@inner_kernel
def _rotate_pair(values: Floats, k: int, cosine: float, sine: float) -> None:
    first, second = values[k], values[k + 1]
    values[k], values[k + 1] = cosine * first + sine * second, sine * first - cosine * second


@inner_kernel
def _swap(values: NDArray[Any], k: int) -> None:
    values[k], values[k + 1] = values[k + 1], values[k]
