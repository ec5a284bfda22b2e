"""A user's function, or any estimator in scikit-learn's style, as a method.

`function` is the pipeline's stand-in for the user's code. It knows the names of that code's
`parameters`, and passes each call to the method's `caller`, perhaps in another process.
"""

import copy
import itertools
from abc import abstractmethod
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from numbers import Real
from typing import Annotated, Any, ClassVar

import numpy as np
from annotated_types import MinLen

from termsift_tasks.errors import TermsiftError
from termsift_tasks.rivals.answers import is_a_classifier, model_of, read_estimator
from termsift_tasks.rivals.forced import regress_out, table_of
from termsift_tasks.rivals.rival import Rival, calling_library
from termsift_tasks.rivals.tuning import Case, joined
from termsift_tasks.search.constraints import Constant
from termsift_tasks.search.results import Models
from termsift_tasks.search.rules import Rules
from termsift_tasks.streams import as_generator
from termsift_tasks.user_code import GUESSED_SECONDS, recording_failure

POSITIONAL, ON_REQUEST = ("X", "y", "rng"), ("signals", "names")
SEEDS = ("random_state", "seed", "random_seed")

Options = dict[str, Any]


@dataclass(frozen=True, kw_only=True)
class CustomMethod(Rival):
    """A user's function or estimator, as a method.

    Attributes:
        function: the function, or its name as `"module:function"`.
        options: its keyword arguments. Any key that termsift does not use itself is one too.
        grid: a list of values for one or more options, the simplest model's first. Every
            combination is tried, and `tune` chooses.
    """

    function: Any
    options: Options = field(default_factory=dict)
    grid: dict[str, Annotated[list[Any], MinLen(1)]] | None = None
    n_terms: int | None = field(default=None, init=False)
    max_terms: int | None = field(default=None, init=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.tune and not self.grid:
            raise TermsiftError(
                "There is nothing to tune. List an option's values, as in grid.alpha = [0.1, 1]."
            )
        for key in self.options.keys() & (self.grid or {}).keys():
            raise TermsiftError(f"{key} has both a value and a grid. Give only one.")
        if self.grid and not self.tune:
            object.__setattr__(self, "tune", "cv")

    @property
    def reports(self) -> tuple[str, ...]:  # type: ignore[override]
        """The chosen value, if the grid is one list of numbers."""
        lists = list((self.grid or {}).values())
        is_one_number = len(lists) == 1 and all(isinstance(v, Real) for v in lists[0])
        return ("tuned_value",) if is_one_number else ()

    @abstractmethod
    def arguments(self, case: Case) -> Options:
        """Return what one call is given, by name."""

    @staticmethod
    @abstractmethod
    def caller(code: Any, arguments: Options, setting: Options, /, **options: Any) -> Any:
        """Run the user's code once, and return its answer."""

    def settings(self, case: Case) -> Sequence[Options]:
        grid = self.grid or {}
        return [
            dict(zip(grid, values, strict=True)) for values in itertools.product(*grid.values())
        ]

    def path(self, case: Case, settings: Sequence[Options]) -> Models:
        models = []
        for setting in settings:
            arguments = self.arguments(case)
            with recording_failure(case.streams.replications[0]):
                models.append(model_of(self.function(arguments, setting, **self.options), case))
        return joined(models)

    def reported(self, setting: Options) -> Sequence[float]:
        return list(setting.values()) if self.reports else ()

    def seconds(self, rules: Rules) -> float:
        return GUESSED_SECONDS * float(
            np.prod([len(values) for values in (self.grid or {}).values()])
        )


@dataclass(frozen=True, kw_only=True)
class FunctionMethod(CustomMethod):
    """`function(X, y, rng, **options)`, where X holds the terms that are free to be chosen."""

    algorithm: ClassVar[str] = "function"

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.tune == "cv" and "signals" in self.asks:
            raise TermsiftError(
                "The function asks for the signals, from which no fold can be held out. Set tune = "
                '"fresh" or "criterion".'
            )

    @cached_property
    def asks(self) -> tuple[str, ...]:
        """What it is given by name. Unless that includes X, y or rng, they come first, in order."""
        return asked_for(self.function.parameters, {*self.options, *(self.grid or ())})

    def arguments(self, case: Case) -> Options:
        context, free, asks = case.context, np.flatnonzero(case.rules.free), self.asks
        first = POSITIONAL if takes_positional(self.function.parameters, asks) else ()
        given: Options = {"y": case.problems.targets[0].copy(), "rng": _generator(case)}
        if first or "X" in asks:
            given["X"] = table_of(case, free)
        if "names" in asks:
            given["names"] = [context.names[j] for j in free.tolist()]
        if "signals" in asks and context.recordings is not None:
            given["signals"] = dict(
                zip(context.signals, context.recordings[0].copy(), strict=False)
            )
        return {"first": [given[key] for key in first], "named": {key: given[key] for key in asks}}

    @staticmethod
    def caller(function: Any, arguments: Options, setting: Options, /, **options: Any) -> Any:
        """Call the function. One that returns a fitted estimator is read like an estimator."""
        first, named = arguments["first"], arguments["named"]
        answer = function(*first, **named, **setting, **options)
        if hasattr(answer, "fit") and (first or "X" in named):
            return read_estimator(answer, first[0] if first else named["X"])
        return answer


def asked_for(parameters: Sequence[str], options: Collection[str]) -> tuple[str, ...]:
    """Return the parameters that termsift fills by name."""
    asks = tuple(name for name in parameters if name in ON_REQUEST and name not in options)
    if takes_positional(parameters, asks):
        return asks
    return (*(name for name in parameters if name in POSITIONAL), *asks)


def takes_positional(parameters: Sequence[str], asks: Sequence[str]) -> bool:
    """Return whether its first three parameters are X, y and rng, whatever it calls them."""
    return not set(parameters[: len(POSITIONAL)]) & set(ON_REQUEST) & set(asks)


@dataclass(frozen=True, kw_only=True)
class EstimatorMethod(CustomMethod):
    """`function(**options).fit(X, y)`. The estimator's intercept is the constant's coefficient."""

    algorithm: ClassVar[str] = "estimator"

    constant: Constant = "forced"

    def __post_init__(self) -> None:
        super().__post_init__()
        kind = self.function.function
        if any(base.__name__ == "ClassifierMixin" for base in getattr(kind, "__mro__", ())):
            raise TermsiftError(f"{is_a_classifier(kind.__name__)}.")

    def arguments(self, case: Case) -> Options:
        X, y = table_of(case, np.flatnonzero(case.rules.free)), case.problems.targets[0].copy()
        if case.rules.forced.any():  # any but the constant, which is candidate 0
            with calling_library():
                left = regress_out(table_of(case, case.rules.forced), np.column_stack([X, y]))[1]
            X, y = left[:, :-1], left[:, -1]
        has_switch = "fit_intercept" in self.function.parameters
        fixed = {"fit_intercept": False} if has_switch and self.constant != "forced" else {}
        return {"X": X, "y": y, "seed": int(_generator(case).integers(2**31)), "fixed": fixed}

    @staticmethod
    def caller(kind: Any, arguments: Options, setting: Options, /, **options: Any) -> Any:
        """Fit a new estimator, with every seed that was left open taken from the replication."""
        X, y, seed = arguments["X"], arguments["y"], arguments["seed"]
        estimator = new_estimator(kind, arguments["fixed"] | options | setting)
        if hasattr(estimator, "get_params"):
            unset = (key for key, value in estimator.get_params().items() if value is None)
            if seeds := {key: seed for key in unset if key.rpartition("__")[2] in SEEDS}:
                estimator.set_params(**seeds)
        with calling_library():
            # Whatever has no seed of its own, such as a shuffling KFold, draws from this.
            state = np.random.get_state()  # noqa: NPY002
            np.random.seed(seed)  # noqa: NPY002
            try:
                estimator.fit(X.copy(), y)
                return read_estimator(estimator, X)
            finally:
                np.random.set_state(state)  # noqa: NPY002


def new_estimator(kind: Any, parameters: Options) -> Any:
    """Make an estimator that shares nothing with another.

    A name such as `lasso__alpha` reaches into a part.
    """
    direct = copy.deepcopy(parameters)
    nested = {key: direct.pop(key) for key in parameters if "__" in key}
    estimator = kind(**direct)
    if nested:
        estimator.set_params(**nested)
    return estimator


def _generator(case: Case) -> np.random.Generator:
    return as_generator(case.streams.states("search")[0])
