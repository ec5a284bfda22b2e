"""Least squares whose coefficients stay within limits, by the method of active sets.

It is a kernel because each step of the fitter needs it.
"""

import math

import numpy as np

from termsift_tasks.algebra import qr, vectors
from termsift_tasks.arrays import Floats
from termsift_tasks.jit import kernel

WORTH_RELEASING = 1e-11  # the cosine between the errors and a column that is held at a limit


@kernel
def solve_within_limits(columns: Floats, target: Floats, low: Floats, high: Floats) -> Floats:
    """`columns` has the shape (terms, rows). A coefficient at a limit is exactly that limit."""
    count, basis = len(columns), qr.new_basis(len(columns), len(target))
    solution, step, is_free = np.empty(count), np.empty(count), np.empty(count, np.bool_)
    for k in range(count):
        solution[k] = min(max(0.0, low[k]), high[k])
        is_free[k] = low[k] < solution[k] < high[k]
    for _ in range(10 * count + 1):  # rounding could make it go round for ever
        vectors.copy(basis.residual, target)
        vectors.add_rows(basis.residual, -1.0, solution, columns)
        length, size = math.sqrt(vectors.dot(basis.residual, basis.residual)), 0
        basis.target_length[0] = length
        for k in range(count):
            column, step[k] = basis.vectors[size], 0.0
            if is_free[k]:
                vectors.copy(column, columns[k])
                vectors.dot_rows(basis.triangle[size, :size], basis.vectors, column)
                if qr.orthogonalize_trial(basis, size, k, vectors.dot(column, column)) > 0:
                    qr.accept_trial(basis, size)
                    size += 1
        qr.write_coefficients(basis, size, step)
        share, blocked = 1.0, -1
        for k in range(count):
            room = (high[k] if step[k] > 0 else low[k]) - solution[k]
            if step[k] != 0 and room / step[k] < share:
                share, blocked = room / step[k], k
        for k in range(count):
            solution[k] = min(max(solution[k] + share * step[k], low[k]), high[k])
        if blocked >= 0:
            solution[blocked] = high[blocked] if step[blocked] > 0 else low[blocked]
            is_free[blocked] = False
            continue
        strongest, released = WORTH_RELEASING * length, -1
        for k in range(count):
            pull = vectors.dot(columns[k], basis.residual)
            if not is_free[k] and solution[k] != (high[k] if pull > 0 else low[k]):
                pull = abs(pull) / math.sqrt(vectors.dot(columns[k], columns[k]))
                if pull > strongest:
                    strongest, released = pull, k
        if released < 0:
            break
        is_free[released] = True
    return solution
