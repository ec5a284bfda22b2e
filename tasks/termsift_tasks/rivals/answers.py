"""What a function or a fitted estimator may answer, and the model that each answer stands for."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from termsift_tasks.arrays import Flags, Floats, Ints
from termsift_tasks.rivals.forced import regress_out, table_of
from termsift_tasks.rivals.rival import calling_library, least_squares_models, models_with
from termsift_tasks.rivals.tuning import Case
from termsift_tasks.search.constraints import place_of
from termsift_tasks.search.results import Models
from termsift_tasks.terms import product_name

PROBES_AT_ONCE = 256
NO_EFFECT = 1e-13  # on a prediction, beside its size
LINEAR_WITHIN = 1e-5  # of the predictions' size, which allows for single precision


class LinearFit(NamedTuple):
    """An estimator's own model."""

    coefficients: Floats  # of the columns that it was given
    intercept: float


def read_estimator(estimator: Any, X: Floats) -> LinearFit | Flags | Ints:
    """Return a linear model's coefficients, or else the columns that an estimator keeps."""
    if hasattr(estimator, "classes_"):
        if hasattr(estimator, "get_support"):
            return estimator.get_support()
        raise TypeError(is_a_classifier(type(estimator).__name__))
    coefficients = getattr(estimator, "coef_", None)
    if coefficients is not None and np.size(coefficients) == X.shape[1]:
        intercept = getattr(estimator, "intercept_", None)
        fit = LinearFit(np.ravel(coefficients).astype(float), float(np.sum(intercept or 0)))
        # Some have a link function, or an intercept that is meant for centred columns.
        if not hasattr(estimator, "predict") or _predicts_as(estimator, fit, X):
            return fit
    if hasattr(estimator, "predict") and _predicts_as(estimator, fit := _probed(estimator, X), X):
        return fit
    if hasattr(estimator, "get_support"):
        return estimator.get_support()
    if hasattr(estimator, "support_") and np.asarray(estimator.support_).dtype == bool:
        return estimator.support_
    if hasattr(estimator, "steps") and hasattr(estimator.steps[-1][1], "get_support"):
        kept = estimator.get_feature_names_out([str(j) for j in range(X.shape[1])])
        return np.array(kept, np.int64)
    raise TypeError(
        f"{type(estimator).__name__} is neither a linear model nor a selector. Give it coef_ or "
        "get_support(), or wrap it in SelectFromModel"
    )


def is_a_classifier(name: str) -> str:
    return (
        f"{name} is a classifier, whose coefficients are not those of a regression. To compare the "
        "terms that it chooses, wrap it in SelectFromModel, or let a function return them"
    )


def _probed(estimator: Any, X: Floats) -> LinearFit:
    """Read a linear model from its predictions, which see through pipelines and searches."""
    steps, origin = abs(X).max(axis=0), float(np.sum(estimator.predict(np.zeros_like(X[:1]))))
    steps[steps == 0] = 1
    firsts = range(0, len(steps), PROBES_AT_ONCE)
    probes = (np.eye(min(PROBES_AT_ONCE, len(steps) - j), len(steps), j) * steps for j in firsts)
    effects = np.concatenate([np.ravel(estimator.predict(probe)) for probe in probes]) - origin
    size = abs(origin) + abs(effects).sum()
    return LinearFit(np.where(abs(effects) > NO_EFFECT * size, effects / steps, 0), origin)


def _predicts_as(estimator: Any, fit: LinearFit, X: Floats) -> bool:
    predicted = np.ravel(estimator.predict(X))
    misfit = abs(predicted - X @ fit.coefficients - fit.intercept).max()
    size = abs(fit.intercept) + abs(X).max(axis=0) @ abs(fit.coefficients)
    return bool(misfit <= LINEAR_WITHIN * np.ptp(predicted) + 100 * NO_EFFECT * size)


def model_of(answer: Any, case: Case) -> Models:
    """Turn a function's answer into a model.

    Chosen terms are fitted by least squares, and coefficients stand as they are.
    """
    free, given = np.flatnonzero(case.rules.free), np.zeros(len(case.rules.free))
    if isinstance(answer, LinearFit):
        given[free] = answer.coefficients
        if answer.intercept and not case.rules.offered[0]:
            raise ValueError(
                'the estimator fitted an intercept, but the constant is "absent". Turn its '
                'intercept off, or set constant = "forced"'
            )
        given[0] += answer.intercept
        return _with_forced(case, given, known=[0] if case.rules.forced.tolist() == [0] else [])
    if hasattr(answer, "keys"):
        by_name: Mapping[str, float] = dict(answer)
        places = _places(list(by_name), case)
        np.add.at(given, places, [float(np.asarray(c).item()) for c in by_name.values()])
        return _with_forced(case, given, known=places)
    is_listed = isinstance(answer, np.ndarray | Sequence) or not hasattr(answer, "__iter__")
    values = np.asarray(answer if is_listed else list(answer))
    if values.dtype.kind == "f" and values.shape in ((len(free),), (len(free), 1), (1, len(free))):
        given[free] = values.ravel()
        return _with_forced(case, given, known=[])
    given[_chosen(values, free, case, answer)] = 1
    return least_squares_models(case, given[None] != 0)


def _chosen(values: Any, free: Ints, case: Case, answer: Any) -> Ints | list[int]:
    if values.shape == free.shape and values.dtype.kind == "b":
        return free[values]
    if values.ndim == 1 and all(isinstance(value, str) for value in values):
        return _places(values.tolist(), case)
    are_numbers = values.ndim == 1 and values.dtype.kind in "iu"
    # Repeats are refused, since a mask of 0s and 1s would otherwise pass for columns 0 and 1.
    if are_numbers and len(set(values.tolist()) & set(range(len(free)))) == len(values):
        return free[values]
    raise ValueError(
        f"the function returned {answer!r:.80}. Return {len(free)} booleans, or distinct column "
        f"numbers from 0 to {len(free) - 1}, or terms' names, or {len(free)} coefficients as "
        "floats, or a dict of coefficients by name"
    )


def _places(terms: list[str], case: Case) -> list[int]:
    """Find terms among the candidates by name.

    Factors may come in any order, and a power may be written out.
    """
    names, places = tuple(case.context.names), []
    for term in map(str, terms):
        tidied = product_name(sorted(term.replace(" ", "").split("*")))
        places.append(place_of(term if term in names else tidied, names))
        if not case.rules.offered[places[-1]]:
            raise ValueError(f"the function chose {term!r}, which is excluded")
    return places


def _with_forced(case: Case, coefficients: Floats, known: list[int]) -> Models:
    """Forced terms whose coefficients are not `known` are fitted to what the others leave."""
    if not np.isfinite(coefficients).all():
        raise ValueError("a coefficient is NaN or infinite")
    unknown = np.setdiff1d(case.rules.forced, known).astype(np.int64)
    if len(unknown):
        coefficients[unknown] = 0
        used = np.flatnonzero(coefficients)
        with calling_library():
            left = case.problems.targets[0] - table_of(case, used) @ coefficients[used]
            coefficients[unknown] = regress_out(table_of(case, unknown), left[:, None])[0][:, 0]
    return models_with(case, coefficients[None])
