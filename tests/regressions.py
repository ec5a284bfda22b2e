"""Regression problems for tests, ordinary and awkward."""

import numpy as np
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st

QUIRKS = ("duplicate", "sum", "constant", "zero", "noise-free", "scaled", "offset", "correlated")
LAYOUTS = {
    "C": np.ascontiguousarray,
    "Fortran": np.asfortranarray,
    "strided": lambda values: np.repeat(values, 2, axis=-1)[..., ::2],
}


def quickly(examples):
    return settings(
        max_examples=examples,
        derandomize=True,
        database=None,
        deadline=None,
        suppress_health_check=list(HealthCheck),
    )


def regression(seed, rows=40, columns=8, quirks=()):
    """X and y, where y is made of up to three columns of X."""
    generator = np.random.default_rng(seed)
    X = generator.normal(size=(rows, columns))
    a, b, c, d = np.resize(generator.permutation(columns), 4)
    if "correlated" in quirks:
        X += 30 * generator.normal(size=(rows, 1))
    if "offset" in quirks:
        X += 1e6
    if "sum" in quirks:
        X[:, c] = X[:, a] + X[:, d]
    if "duplicate" in quirks:
        X[:, b] = X[:, a]
    if "constant" in quirks:
        X[:, d] = 3.0
    if "zero" in quirks:
        X[:, generator.integers(columns)] = 0.0
    y = X[:, [a, b, c]] @ generator.uniform(0.5, 2, 3) + generator.choice([0, 2])
    if "noise-free" not in quirks:
        y += 0.5 * generator.normal(size=rows)
    if "scaled" in quirks:
        X *= 10.0 ** generator.choice([-8, 0, 8], columns)
    return X, y


@st.composite
def cases(draw, criteria=("mdl", "ebic", "aic", "aicc")):
    """X, y and the settings that every algorithm shares."""
    rows, columns = draw(st.sampled_from([(30, 6), (14, 9), (9, 14), (25, 2), (700, 5)]))
    criterion = draw(st.sampled_from(criteria))
    rows = min(rows, 20) if criterion == "press" else rows
    quirks = draw(st.sets(st.sampled_from(QUIRKS), max_size=2))
    if "offset" in quirks:  # what these would leave is too near rounding error to compare digits
        quirks -= {"noise-free", "sum"}
    X, y = regression(draw(st.integers(0, 10**6)), rows, columns, quirks)
    layout = LAYOUTS[draw(st.sampled_from(list(LAYOUTS)))]
    options = {
        "criterion": criterion,
        "constant": draw(st.sampled_from(["candidate", "forced", "absent"])),
    }
    if columns > 2:
        options |= draw(st.sampled_from([{}, {}, {"n_terms": 3}, {"max_terms": 3}]))
        options |= draw(st.sampled_from([{}, {"include": ("x0", "x3")}, {"exclude": ("x1",)}]))
    return layout(X), layout(y), options
