"""What a search returns for a batch of problems."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from termsift_tasks.algebra.least_squares import reduce_rows
from termsift_tasks.algebra.problems import Problems, pick, stored_columns, window_problems
from termsift_tasks.algebra.qr import NO_TERM, Basis, factorize, new_basis, write_coefficients
from termsift_tasks.arrays import Flags, Floats, Ints
from termsift_tasks.jit import allocator, inner_kernel, kernel
from termsift_tasks.search.rules import Rules, basis_score

TALL = 50  # rows for each term, beyond which a triangle is worth its time for the space saved


class Models(NamedTuple):
    """One fitted model for each problem."""

    selected: Flags  # (problems, candidates)
    coefficients: Floats  # (problems, candidates)
    size: Ints
    rss: Floats
    score: Floats


class Paths(NamedTuple):
    """The steps of a stepwise search, each of shape (problems, steps + 1).

    Column 0 is the model before the first step, and has no term.
    """

    terms: Ints  # the term that the step added or removed; NO_TERM after the last step
    sizes: Ints
    rss: Floats
    score: Floats


@dataclass
class SearchResult:
    models: Models
    paths: Paths | None = None
    # Result variables by name, each with the problems along its first axis.
    reports: dict[str, NDArray[Any]] = field(default_factory=dict)
    # Other models worth showing, by kind: padded lists of terms, (problems, models, terms).
    alternatives: dict[str, Ints] = field(default_factory=dict)
    # Alternatives that take a search of their own: each gives them for the problem with an index.
    on_request: dict[str, Callable[[int], SearchResult]] = field(default_factory=dict)


def padded_lists(subsets: Sequence[Sequence[int]]) -> Ints:
    padded = np.full((len(subsets), max(1, *map(len, subsets))), NO_TERM)
    for row, terms in zip(padded, subsets, strict=True):
        row[: len(terms)] = terms
    return padded


@allocator
def new_models(count: int, candidates: int) -> Models:
    return Models(
        np.zeros((count, candidates), np.bool_),
        np.zeros((count, candidates)),
        np.zeros(count, np.int64),
        np.zeros(count),
        np.zeros(count),
    )


@allocator
def new_paths(count: int, steps: int) -> Paths:
    shape = (count, steps + 1)
    return Paths(
        np.full(shape, NO_TERM), np.full(shape, -1), np.full(shape, np.nan), np.full(shape, np.nan)
    )


@inner_kernel
def record_model(
    models: Models, index: int, basis: Basis, size: int, rss: float, score: float
) -> None:
    """Keep the first `size` terms of `basis` as the model for one problem."""
    for k in range(size):
        models.selected[index, basis.terms[k]] = True
    write_coefficients(basis, size, models.coefficients[index])
    models.size[index], models.rss[index], models.score[index] = size, rss, score


@inner_kernel
def record_step(
    paths: Paths, index: int, step: int, term: int, size: int, rss: float, score: float
) -> None:
    paths.terms[index, step], paths.sizes[index, step] = term, size
    paths.rss[index, step], paths.score[index, step] = rss, score


def fit_subsets(problems: Problems, rules: Rules, subsets: Ints) -> Models:
    """Fit one padded list of terms to each problem, or every list to a single problem.

    A term that depends on those before it in its list is left out.
    """
    models = new_models(len(subsets), len(problems.offsets))
    _fit_each(
        problems, rules, subsets, new_basis(subsets.shape[1], problems.targets.shape[1]), models
    )
    return models


@kernel
def _fit_each(
    problems: Problems, rules: Rules, subsets: Ints, basis: Basis, models: Models
) -> None:
    for index in range(len(subsets)):
        problem = pick(problems, min(index, len(problems.targets) - 1))
        size, rss = factorize(basis, problem, subsets[index])
        record_model(models, index, basis, size, rss, basis_score(rules, basis, size, rss))


def fit_alternatives(problems: Problems, rules: Rules, subsets: Ints) -> Models:
    """`fit_subsets` for many lists on a single problem. Lists that overlap read the rows once."""
    sizes, used = (subsets != NO_TERM).sum(axis=1), _used_terms([subsets])
    if not rules.leave_one_out and len(used) ** 2 < (sizes**2).sum():
        problems = _narrowed(problems, used, reduce=True)
    return fit_subsets(problems, rules, subsets)


def kept_for_fitting(problems: Problems, rules: Rules, subsets: Iterable[Ints]) -> Problems:
    """A small copy of a single problem, on which these lists can be fitted later."""
    used = _used_terms(subsets)
    return _narrowed(problems, used, not rules.leave_one_out and rules.rows > TALL * len(used))


def _used_terms(subsets: Iterable[Ints]) -> Ints:
    terms = np.concatenate([[0], *(lists.ravel() for lists in subsets)])
    return np.bincount(terms - NO_TERM)[1:].nonzero()[0]


def _narrowed(problems: Problems, used: Ints, reduce: bool) -> Problems:
    """Keep only some of the candidates, which keep their numbers."""
    narrow = problems._replace(offsets=problems.offsets[used])
    rows, offsets = problems.targets.shape[1], np.zeros((len(problems.offsets), 1), np.int64)
    if reduce and rows > len(used) + 1:
        narrow = reduce_rows(narrow, np.ones(len(used), np.bool_))
        offsets[used] = narrow.offsets
        return narrow._replace(offsets=offsets)
    offsets[used, 0] = rows * np.arange(len(used))
    return window_problems(stored_columns(problems, 0, used)[None], offsets, problems.targets)


def fit_statistics(rss: Floats, sizes: Ints, rows: int, tss: Floats | float) -> dict[str, Floats]:
    """R² is about the mean, so a model without a constant can have a negative one."""
    with np.errstate(divide="ignore", invalid="ignore"):
        unexplained = rss / np.where(tss, tss, np.nan)
        return {
            "rss": rss,
            "r2": 1 - unexplained,
            "adjusted_r2": 1 - unexplained * (rows - 1) / (rows - sizes),
            "rmse": np.sqrt(rss / (rows - sizes)),
        }


def step_statistics(rss: Floats, sizes: Ints, rows: int, tss: float) -> dict[str, Floats]:
    """Work them out from the RSS and the size before the first step and after each."""
    from scipy.special import fdtrc

    before, after = rss[:-1], rss[1:]
    freedom = rows - np.maximum(sizes[:-1], sizes[1:])
    partial_f = abs(before - after) / np.minimum(before, after) * freedom
    tests = {"partial_f": partial_f, "p_value": fdtrc(1, freedom, partial_f)}
    return fit_statistics(after, sizes[1:], rows, tss) | tests
