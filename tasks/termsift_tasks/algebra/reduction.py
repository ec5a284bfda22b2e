"""Shrink a tall problem to a triangular one in which every subset has the same RSS."""

import math

import numpy as np

from termsift_tasks.algebra.basis import accept_trial, new_basis, rss_floor, start_basis, try_column
from termsift_tasks.algebra.problems import Problems, pick, window_problems
from termsift_tasks.arrays import Flags, Floats
from termsift_tasks.jit import kernel


def reduce_rows(problems: Problems, allowed: Flags) -> Problems:
    """Problems with one row more than they have candidates, unless they have fewer already.

    Candidates that are not allowed become zero.
    """
    candidates, rows = len(problems.offsets), problems.targets.shape[1]
    if rows <= candidates + 1:
        return problems
    columns, targets = _coordinates(problems, allowed)
    offsets = np.arange(candidates).reshape(-1, 1) * (candidates + 1)
    return window_problems(columns, offsets, targets)


@kernel
def _coordinates(problems: Problems, allowed: Flags) -> tuple[Floats, Floats]:
    (count, rows), candidates = problems.targets.shape, len(allowed)
    columns = np.zeros((count, candidates, candidates + 1))
    targets = np.zeros((count, candidates + 1))
    basis = new_basis(candidates, rows)
    for index in range(count):
        problem = pick(problems, index)
        rank, rss = 0, start_basis(basis, problem.target)
        for j in range(candidates):
            if not allowed[j]:
                continue
            coordinates = basis.triangle[rank]
            if try_column(basis, rank, problem, j) > 0:
                rss = accept_trial(basis, rank)
                rank += 1
            for k in range(rank):
                columns[index, j, k] = coordinates[k]
        for k in range(rank):
            targets[index, k] = basis.coordinates[k]
        targets[index, rank] = 0.0 if rss <= rss_floor(basis) else math.sqrt(rss)
    return columns, targets
