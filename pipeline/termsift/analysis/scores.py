"""Which scores can be ranked against each other, and the best that is known for each problem."""

import itertools
import json
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from termsift.analysis.results import ChunkData, Results
from termsift.analysis.scan import each_chunk
from termsift_tasks.arrays import Floats, Ints

TIE = 1e-8  # one model, fitted by two algorithms, differs by less than this share
BLIND_TO_CANDIDATES = ("mdl", "aic", "aicc", "press")  # the others penalize their number
ACRONYMS = {name.lower(): name for name in ("AIC", "AICc", "BIC", "EBIC", "MDL", "PRESS")}
LIMITS = ("criterion", "constant", "include", "exclude", "n_terms", "max_terms")
DRAWN_FAMILIES = ("rbf", None)  # a user's function has no name, and may draw too


class BestKnown(NamedTuple):
    """A problem is one replication's data and candidates, with a criterion and its limits."""

    scores: Floats  # (kinds of problem, replications)
    kinds: Ints  # by run
    other_searches: Ints  # by run: the other searches of each of its problems

    def of(self, chunk: ChunkData) -> Floats:
        return self.scores[self.kinds[chunk.runs], chunk.replications]


def criterion_names(results: Results) -> list[str]:
    """Name each run's criterion. Scores are on one scale only where the names are equal."""
    names = []
    for _, method in _run_settings(results):
        name, absent = method["criterion"], ["1"] * (method["constant"] == "absent")
        left_out = sorted({*absent, *method.get("exclude", ())})
        matters = left_out and name not in BLIND_TO_CANDIDATES
        limit = f" without the candidates {', '.join(left_out)}" if matters else ""
        names.append(ACRONYMS.get(name, name) + limit)
    return names


def criteria_by_method(results: Results) -> dict[str, str]:
    """Return each method's criterion, or those that it is swept over."""
    described = {"method_criterion", "method_constant"} <= set(results.dataset.variables)
    if not (described and results.has_settings):
        return {}
    names, count = criterion_names(results), len(results.methods)
    if len(set(names)) == 1:
        names = [name.split()[0] for name in names]
    criteria = (" or ".join(dict.fromkeys(names[first::count])) for first in range(count))
    return dict(zip(results.methods, criteria, strict=True))


def unranked(criteria: dict[str, str]) -> str:
    users: dict[str, list[str]] = {}
    for method, criterion in criteria.items():
        users.setdefault(criterion, []).append(method)
    listed = "; ".join(
        f"{criterion} for {', '.join(methods)}" for criterion, methods in users.items()
    )
    return f"Scores of different criteria cannot be ranked: {listed}."


def score_tolerance(chunk: ChunkData) -> Floats:
    """Return how far two scores may differ and still be a tie.

    Criteria are n ln(RSS) and more, so a share of the RSS is n times that. PRESS is a sum.
    """
    results = chunk.results
    logarithmic = results.by_run("method_criterion")[chunk.runs] != "press"
    rows = results.by_run("fitted_rows")[chunk.runs]
    return TIE * np.where(logarithmic[:, None], rows[:, None], abs(chunk["score"]))


def best_known(results: Results) -> BestKnown:
    """Return the lowest score that any method found, in any cell that poses the same problem."""
    settings = _run_settings(results)
    problems = [
        json.dumps([cell | {"methods": None}, [method.get(key) for key in LIMITS]])
        for cell, method in settings
    ]
    kinds = pd.factorize(np.array(problems, object))[0]
    scores = np.full((kinds.max() + 1, results.replications), np.nan)
    for runs, span, found in each_chunk(_scores, results.chunks()):
        for kind, of_run in zip(kinds[runs], found, strict=True):
            np.fmin(scores[kind, span], of_run, out=scores[kind, span])
    repeated = np.array([_is_always_the_same(cell) for cell, _ in settings])
    for kind in np.unique(kinds[repeated]):
        scores[kind] = np.fmin.reduce(scores[kind])
    searches = np.bincount(kinds)[kinds] * np.where(repeated, results.replications, 1)
    return BestKnown(scores, kinds, searches - 1)


def _scores(chunk: ChunkData) -> tuple[Ints, slice, Floats]:
    return chunk.runs, chunk.replications, chunk["score"]


def _run_settings(results: Results) -> list[tuple[dict[str, Any], dict[str, Any]]]:
    """Return each run's cell and method. A dataset's methods may have been renamed since."""
    runs = itertools.product(results.settings, results.methods)
    criteria, constants = map(results.by_run, ("method_criterion", "method_constant"))
    return [
        (cell, cell["methods"].get(name, {}) | {"criterion": criterion, "constant": constant})
        for (cell, name), criterion, constant in zip(runs, criteria, constants, strict=True)
    ]


def _is_always_the_same(cell: dict[str, Any]) -> bool:
    whole_data = cell.get("data", {}).get("subsample") == 1 and "system" not in cell
    return whole_data and cell["candidates"].get("family") not in DRAWN_FAMILIES
