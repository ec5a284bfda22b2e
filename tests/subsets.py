"""Brute force, and problems that are hard for subset searches."""

from itertools import combinations

import numpy as np


def all_models(regression):
    """Every model of independent terms up to the largest size, smaller and earlier ones first."""
    forced = regression.independent(regression.forced)
    return [
        model
        for size in range(regression.max_size - len(forced) + 1)
        for free in combinations(regression.free, size)
        if len(model := regression.independent([*forced, *free])) == len(forced) + size
    ]


def radial_basis(seed, centres, rows=200, width=1.0):
    """Overlapping Gaussians of two variables, which are close to dependent."""
    generator = np.random.default_rng(seed)
    points = generator.uniform(-1, 1, (rows, 2))
    distances = np.linalg.norm(points[:, None] - points[:centres], axis=2)
    y = np.sin(3 * points[:, 0]) * np.cos(2 * points[:, 1]) + 0.05 * generator.normal(size=rows)
    return np.exp(-((distances / width) ** 2)), y


def lowest_rss(X, y, size):
    """By Householder QR of every subset of that size."""
    subsets = np.array(list(combinations(range(X.shape[1]), size)))
    reduced = np.linalg.qr(np.column_stack([X, y]), mode="r")
    with_target = np.column_stack([subsets, np.full(len(subsets), -1)])
    return (np.linalg.qr(reduced.T[with_target].mT, mode="r")[:, -1, -1] ** 2).min()
