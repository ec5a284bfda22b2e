"""Choose among a method's settings by how well their models predict rows that were not fitted."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from termsift_tasks.algebra import vectors
from termsift_tasks.algebra.problems import Problems, pick, take_rows, write_column
from termsift_tasks.arrays import Floats, Ints
from termsift_tasks.catalogue import Catalogue
from termsift_tasks.errors import TermsiftError
from termsift_tasks.jit import kernel
from termsift_tasks.search.method import Method
from termsift_tasks.search.results import Models
from termsift_tasks.search.rules import Rules
from termsift_tasks.streams import Streams, draw_without_replacement

USUAL_FOLDS = 10
EQUAL_ERRORS = 1e-24  # of the target's squares; between exact fits, the simplest wins


class Context(NamedTuple):
    """What is known of a batch beside its regressions."""

    names: Sequence[str] = ()  # of the candidates
    signals: Sequence[str] = ()
    recordings: Floats | None = None  # (problems, signals, samples)
    is_series: bool = False
    fresh: Problems | None = None  # the same candidates on other data
    catalogue: Catalogue | None = None


class Case(NamedTuple):
    """One problem of a batch."""

    problems: Problems  # a batch of one
    rules: Rules
    streams: Streams
    context: Context

    def on_rows(self, rows: Ints) -> Case:
        """Return a copy with only these rows to fit."""
        rules = self.rules._replace(rows=len(rows))
        return self._replace(problems=take_rows(self.problems, rows[None]), rules=rules)


def cases(problems: Problems, rules: Rules, streams: Streams, context: Context) -> Iterator[Case]:
    """Yield the problems of a batch, one by one."""
    for index in range(len(streams)):
        one = slice(index, index + 1)
        of_case = context._replace(
            recordings=None if context.recordings is None else context.recordings[one],
            fresh=context.fresh and _some(context.fresh, one),
        )
        yield Case(_some(problems, one), rules, streams.of(one), of_case)


def fold_count(method: Method, rows: int) -> int:
    """Return how many folds the method's tuning cuts the rows into: 0 if it uses none."""
    if method.tune != "cv":
        if method.folds:
            raise TermsiftError(f'folds = {method.folds} needs tune = "cv". Set it, or drop folds.')
        return 0
    if (method.folds or 2) > rows:
        raise TermsiftError(f"{rows} rows cannot be cut into {method.folds} folds. Use fewer.")
    return method.folds or min(USUAL_FOLDS, rows)


def best_setting(method: Method, case: Case, whole: Models, path: Callable[[Case], Models]) -> int:
    """Return the place of the best setting, and the first of equals.

    Args:
        whole: the model of each setting, on all the rows.
        path: gives those models for any rows.
    """
    if len(whole.size) == 1:
        return 0
    target, slack = case.problems.targets[0], 0.0
    if method.tune == "criterion":
        losses = whole.score
    else:
        losses = _prediction_errors(method, case, whole, path)
        slack = EQUAL_ERRORS * float((target**2).sum())
    is_allowed = whole.size <= case.rules.max_size
    is_allowed &= whole.size >= min(case.rules.min_size, int(whole.size[is_allowed].max(initial=0)))
    losses = np.where(is_allowed & ~np.isnan(losses), losses, np.inf)
    return int(np.argmax(losses <= losses.min() + slack))


def held_out_rows(case: Case, folds: int) -> list[Ints]:
    """Return the folds: stretches of a series, or else random rows, the same for every method."""
    rows = case.rules.rows
    if case.context.is_series:
        return np.array_split(np.arange(rows), folds)
    states = case.streams.unscoped().states("folds")
    shuffled = draw_without_replacement(states, rows, rows)[0]
    return [np.sort(some) for some in np.array_split(shuffled, folds)]


def _prediction_errors(
    method: Method, case: Case, whole: Models, path: Callable[[Case], Models]
) -> Floats:
    if method.tune == "fresh":
        if case.context.fresh is None:
            raise TermsiftError('tune = "fresh" needs a study of a simulated system. Use "cv".')
        return squared_errors(case.context.fresh, whole.coefficients)
    errors, rows = np.zeros(len(whole.size)), np.arange(case.rules.rows)
    for held_out in held_out_rows(case, fold_count(method, len(rows))):
        coefficients = path(case.on_rows(np.delete(rows, held_out))).coefficients
        errors += squared_errors(take_rows(case.problems, held_out[None]), coefficients)
    return errors


@kernel
def squared_errors(problems: Problems, coefficients: Floats) -> Floats:
    """Sum each model's squared errors on one problem. `coefficients` is (models, candidates)."""
    problem, models = pick(problems, 0), len(coefficients)
    residuals, column = np.empty((models, len(problem.target))), np.empty(len(problem.target))
    for model in range(models):
        vectors.copy(residuals[model], problem.target)
    for candidate in range(len(problem.offsets)):
        is_written = False
        for model in range(models):
            if coefficients[model, candidate] != 0:
                if not is_written:
                    write_column(problem, candidate, column)
                    is_written = True
                vectors.add_multiple(residuals[model], -coefficients[model, candidate], column)
    sums = np.empty(models)
    for model in range(models):
        sums[model] = vectors.dot(residuals[model], residuals[model])
    return sums


def joined(parts: Sequence[Models]) -> Models:
    """Join several batches of models into one."""
    return Models._make(map(np.concatenate, zip(*parts, strict=True)))


def _some(problems: Problems, some: slice) -> Problems:
    return problems._replace(values=problems.values[some], targets=problems.targets[some])
