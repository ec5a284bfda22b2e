"""The blocked products, against NumPy's."""

import itertools

import numpy as np

from termsift_tasks.algebra import vectors


def test_a_table_of_products_of_any_shape():
    left, right = np.random.default_rng(0).normal(size=(2, 9, 21))
    for height, width in itertools.product(range(9), repeat=2):
        out = np.full((height, width), np.nan)
        vectors.dot_table(out, left, right)
        np.testing.assert_allclose(out, left[:height] @ right[:width].T, atol=1e-12)
