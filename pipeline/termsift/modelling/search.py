"""Run one search on one problem, with the user's settings."""

import functools
from typing import Any, NoReturn

import numpy as np

from termsift.modelling.numbers import refuse_values
from termsift.modelling.result import Selection
from termsift.settings import build_method, check
from termsift_tasks.algebra.magnitudes import is_ordinary
from termsift_tasks.algebra.problems import Problems, stored_columns
from termsift_tasks.catalogue import Catalogue
from termsift_tasks.errors import TermsiftError
from termsift_tasks.ranges import Seed
from termsift_tasks.search.method import Method
from termsift_tasks.search.rules import Rules
from termsift_tasks.streams import Streams


def run_search(
    problems: Problems, catalogue: Catalogue, algorithm: str, options: dict[str, Any], seed: int
) -> Selection:
    """`problems` is a batch of one."""
    try:
        method, rules, streams = _prepare_again(catalogue, algorithm, seed, **options)
    except TypeError:  # a list among the options cannot be a key of the cache
        method, rules, streams = _prepare(catalogue, algorithm, seed, **options)
    try:
        found = method.search(problems, rules, streams)
    except FloatingPointError:
        _refuse_unusable(problems, catalogue)
    if method.n_terms and found.models.size[0] < method.n_terms:
        raise TermsiftError(
            f"n_terms = {method.n_terms}, but only {found.models.size[0]} candidates are "
            "independent of one another. Ask for fewer terms."
        )
    return Selection(found, problems, catalogue, method, rules)


def _prepare(
    catalogue: Catalogue, algorithm: str, seed: int, /, **options: Any
) -> tuple[Method, Rules, Streams]:
    method = build_method(algorithm, options)
    return method, method.rules(catalogue), Streams(check("seed", seed, Seed), np.arange(1))


# Checking the settings takes longer than a small search.
_prepare_again = functools.lru_cache(maxsize=32, typed=True)(_prepare)


def _refuse_unusable(problems: Problems, catalogue: Catalogue) -> NoReturn:
    with np.errstate(all="ignore"):
        for j, name in enumerate(catalogue.names):
            column = stored_columns(problems, 0, np.array([j]))[0]
            if column.any() and not is_ordinary(column @ column):
                refuse_values(column, f"The candidate {name!r}")
    refuse_values(problems.targets[0], "y")
