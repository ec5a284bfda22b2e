"""A built-in search whose size is chosen by prediction, in place of its criterion."""

from functools import partial

import numpy as np

from termsift_tasks.algebra.problems import Problems
from termsift_tasks.rivals.rival import least_squares_models
from termsift_tasks.rivals.tuning import Case, Context, best_setting, cases, joined
from termsift_tasks.search.method import Method
from termsift_tasks.search.results import NO_TERM, Models, SearchResult
from termsift_tasks.search.rules import Rules
from termsift_tasks.streams import Streams


def search_by_size(
    method: Method, problems: Problems, rules: Rules, streams: Streams, context: Context
) -> SearchResult:
    """Return the method's model of the size that predicts best.

    Within a size, the lowest RSS wins.
    """
    models, reports = [], []
    sizes = range(max(rules.min_size, len(rules.forced)), rules.max_size + 1)
    for case in cases(problems, rules, streams, context):
        path = partial(_models_by_size, method, sizes)
        size = sizes[best_setting(method, case, path(case), path)]
        found = _search_at(method, case, size)
        models.append(least_squares_models(case, found.models.selected))
        reports.append(found.reports)
    gathered = {
        name: np.concatenate([report[name] for report in reports]) for name in method.reports
    }
    return SearchResult(joined(models), reports=gathered)


def _models_by_size(method: Method, sizes: range, case: Case) -> Models:
    if not method.adds_terms_in_order:
        return joined([_search_at(method, case, size).models for size in sizes])
    paths = _search_at(method, case, sizes[-1]).paths
    assert paths is not None
    entered = paths.terms[0] != NO_TERM
    size_at_entry = np.full(len(case.rules.free), sizes.stop)
    size_at_entry[paths.terms[0, entered]] = paths.sizes[0, entered]
    return least_squares_models(case, size_at_entry <= np.array(sizes)[:, None])


def _search_at(method: Method, case: Case, size: int) -> SearchResult:
    size = max(min(size, case.rules.rows), len(case.rules.forced))  # a fold has fewer rows
    rules = case.rules._replace(
        min_size=size,
        max_size=size,
        size_penalties=np.zeros_like(case.rules.size_penalties),
        term_penalties=np.zeros_like(case.rules.term_penalties),
        leave_one_out=False,
    )
    return method.search(case.problems, rules, case.streams)
