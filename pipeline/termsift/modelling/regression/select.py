"""`select`: choose among the columns of a table."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from termsift.modelling.batch_of_one import identify_one, streams_of
from termsift.modelling.frozen_settings import frozen, thawed
from termsift.modelling.regression.selection import Selection
from termsift.modelling.repeats import merged_rows
from termsift.settings import build_method
from termsift.tables.arrays import (
    as_floats,
    as_weights,
    check_aligned,
    check_unique,
    column_names,
    is_dated,
)
from termsift_tasks.algebra.problems import table_problem
from termsift_tasks.arrays import Floats
from termsift_tasks.candidates.automatic import POLYNOMIAL_KEYS
from termsift_tasks.candidates.family import Batch
from termsift_tasks.catalogue import plain_catalogue
from termsift_tasks.errors import TermsiftError
from termsift_tasks.identification.procedure import Procedure
from termsift_tasks.search.algorithms import DEFAULT_ALGORITHM
from termsift_tasks.terms import CONSTANT

UNSWITCHED = "unswitched_terms"  # in a DataFrame's attrs; `graded` charges more for the others


def select(
    X: Any,
    y: Any,
    algorithm: str = DEFAULT_ALGORITHM,
    criterion: str | None = None,
    constant: str | None = None,
    n_terms: int | None = None,
    max_terms: int | None = None,
    names: Sequence[str] | None = None,
    seed: int = 0,
    *,
    noise: str | None = None,
    bounds: Mapping[str, Any] | None = None,
    sample_weight: Any = None,
    **options: Any,
) -> Selection:
    """Choose the columns of `X` that belong in a linear model of `y`.

    NaN, infinity, text, mismatched shapes, and a column whose norm is neither zero nor between
    1e-100 and 1e100 raise a `TermsiftError` that says where the fault is. A row that
    was evidently given twice is one row of twice the weight, so that copies prove no terms.

    Args:
        X: (rows, columns), an array or a DataFrame. Give no column of ones: termsift adds the
            constant, as the term `1`.
        y: (rows,).
        algorithm: `"exchange"`, `"exact"`, `"ols"`, `"fsp"`, `"dma"`, `"backward"`, `"ga"`,
            `"lasso"`, `"relaxed_lasso"` or `"stlsq"`.
        criterion, constant, n_terms, max_terms, noise, bounds: the settings that every method has,
            which the reference lists under "Settings". None leaves the algorithm's default. A
            table's noise is `"white"`, or `"coloured"` if it is correlated along the rows.
        names: of the columns. The default is a DataFrame's own, or `x0`, `x1` and so on.
        seed: for the algorithms that draw random numbers.
        sample_weight: (rows,), in proportion to the inverse of each row's noise variance.
        options: any other settings of the method, such as `include`, `tune` or `effort`.

    Returns:
        A `Selection`.

    Examples:
        >>> rng = np.random.default_rng(0)
        >>> X = rng.normal(size=(200, 10))
        >>> y = 5 + X[:, 1] - 2 * X[:, 4] + rng.normal(0, 0.1, 200)
        >>> termsift.select(X, y).terms
        ['1', 'x1', 'x4']
        >>> termsift.select(X, y, "backward", n_terms=4, include=["x0"]).terms
        ['1', 'x0', 'x1', 'x4']
    """
    table, target = _table_and_target(X, y)
    names = column_names(X) if names is None else names
    labels = None if names is None else tuple(map(str, names))
    unswitched = tuple(getattr(X, "attrs", {}).get(UNSWITCHED) or ())
    options.update(criterion=criterion, constant=constant, n_terms=n_terms, max_terms=max_terms)
    options.update(algorithm=algorithm, noise=noise, bounds=bounds)
    settings = {key: frozen(value) for key, value in options.items()}
    weights = None if sample_weight is None else as_weights(sample_weight, len(target))
    if weights is not None and not weights.all():
        table, target, weights = (values[weights > 0] for values in (table, target, weights))
    table, target, weights = merged_rows(table, target, weights)
    procedure = _procedure(labels, unswitched, table.shape, **settings)
    problems = table_problem(table, target)
    batch = Batch(problems, streams_of(frozen(seed))[1], problems.targets[None], weights=weights)
    if is_dated(X) or is_dated(y):
        batch = batch._replace(has_clock=True)
    return Selection(identify_one(procedure, batch))


def _table_and_target(X: Any, y: Any) -> tuple[Floats, Floats]:
    table, target = as_floats(X, "X"), as_floats(y, "y")
    if table.ndim == 1:
        table = table[:, None]
    if target.ndim == 2 and target.shape[1] == 1:
        target = target[:, 0]
    if table.ndim != 2 or target.ndim != 1 or len(table) != len(target):
        raise TermsiftError(
            f"X has shape {table.shape} and y has shape {target.shape}. "
            "Give X as (rows, columns) and y as (rows,), with the same rows."
        )
    if len(table) < 2 or not table.shape[1]:
        raise TermsiftError(f"X has shape {table.shape}. Give at least two rows and one column.")
    check_aligned(X, y, "X")
    return table, target


@functools.lru_cache(maxsize=32, typed=True)
def _procedure(
    names: tuple[str, ...] | None,
    unswitched: tuple[str, ...],
    shape: tuple[int, int],
    /,
    **frozen_settings: Any,
) -> Procedure:
    """Check the columns' names and the settings, and build the procedure."""
    (rows, columns), options = shape, thawed(frozen_settings)
    algorithm = options.pop("algorithm")
    is_bare = names == tuple(map(str, range(columns)))  # a DataFrame of a bare array
    labels = [f"x{j}" for j in range(columns)] if names is None or is_bare else list(names)
    if len(labels) != columns:
        raise TermsiftError(f"There are {len(labels)} names for {columns} columns. Give one each.")
    if CONSTANT in labels:
        raise TermsiftError(
            f"A column is named {CONSTANT!r}, which is the constant's name. Rename or drop it."
        )
    check_unique(labels)
    catalogue = plain_catalogue(labels, rows)
    if unswitched:
        catalogue = replace(catalogue, degrees=(0, *(1 if n in unswitched else 2 for n in labels)))
    for key in options.keys() & POLYNOMIAL_KEYS:
        raise TermsiftError(f"{key} is not a setting of select, which takes X as it is. Use NARX.")
    return Procedure(catalogue, build_method(algorithm, options))
