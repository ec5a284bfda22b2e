"""Take an estimator apart into its class and its parameters, which a store can hold."""

import inspect
from typing import Any

from termsift.study.document import Table, as_table
from termsift_tasks.errors import TermsiftError

SIMPLE = (str, int, float, type(None))


def is_estimator(thing: Any) -> bool:
    """Return whether it is an object or a class in scikit-learn's style."""
    return callable(getattr(thing, "fit", None))


def with_class(table: Table) -> Table:
    """Return a method's table, with an estimator object under `function` replaced by its class."""
    estimator = table["function"]
    if isinstance(estimator, type) or not is_estimator(estimator):
        return table
    tuned = as_table(table.get("grid") or {}, "grid")
    fixed = {key: value for key, value in _parameters(estimator).items() if key not in tuned}
    options = fixed | as_table(table.get("options", {}), "options")
    return table | {"function": type(estimator), "options": options}


def _parameters(estimator: Any) -> Table:
    """Return an estimator's parameters that are not at their defaults."""
    declared = inspect.signature(type(estimator)).parameters
    if hasattr(estimator, "get_params"):
        values = estimator.get_params(deep=False)
    elif all(hasattr(estimator, name) for name in declared):
        values = {name: getattr(estimator, name) for name in declared}
    else:
        raise TermsiftError(
            f"{type(estimator).__name__} has no get_params(), so it cannot be made anew for each "
            "replication. Give the class as estimator, and its parameters as keys."
        )

    def is_default(name: str, value: Any) -> bool:
        default = declared[name].default if name in declared else inspect.Parameter.empty
        return isinstance(value, SIMPLE) and type(value) is type(default) and value == default

    return {name: value for name, value in values.items() if not is_default(name, value)}
