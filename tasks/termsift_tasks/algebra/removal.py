"""Take a term out of a `Basis` by Givens rotations, and tell what each removal would cost.

`duals` is the inverse of `basis.triangle`, and has its shape. Its column i holds the coordinates
of the direction that only term i supplies. Call `append_dual` for each term that enters.
"""

import math
from typing import Any

from numpy.typing import NDArray

from termsift_tasks.algebra import vectors
from termsift_tasks.algebra.basis import Basis, current_rss
from termsift_tasks.arrays import Floats
from termsift_tasks.jit import inner_kernel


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
    """Its own inverse, and keeps the diagonal of the triangle positive."""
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
