"""What `NARX` and `ODE` share as scikit-learn estimators."""

from collections.abc import Iterable, Sequence
from typing import Any, Protocol, Self

from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
lazy import pandas as pd

from termsift.settings import check_keys
from termsift_tasks.arrays import Floats


class Training[Model](Protocol):
    """The record of a fit: its data and its search, from which the model follows."""

    @property
    def model(self) -> Model: ...


class Estimator[Model, Record: Training[Any]](BaseEstimator):
    """Holds a model, and the record of its training if it has one.

    The model is a value, and is all that is needed to predict, to simulate and to save. Only the
    questions about the search, such as `notes_`, need the record.
    """

    _record: Record | None = None
    _bare_model: Model | None = None  # one without a record, as after `load`

    def __sklearn_is_fitted__(self) -> bool:
        return self._record is not None or self._bare_model is not None

    @classmethod
    def _of_model(cls, settings: dict[str, Any], model: Model) -> Self:
        check_keys(settings, cls().get_params())
        estimator = cls(**settings)
        estimator._bare_model = model
        return estimator

    @property
    def _model(self) -> Model:
        model = self._bare_model if self._record is None else self._record.model
        if model is None:
            raise self._not_fitted()
        return model

    @property
    def _training(self) -> Record:
        if self._record is not None:
            return self._record
        if self._bare_model is None:
            raise self._not_fitted()
        raise NotFittedError(
            "A refitted or loaded model has no record of its search. Call fit again."
        )

    def _not_fitted(self) -> NotFittedError:
        return NotFittedError(f"This {type(self).__name__} has not been fitted. Call fit first.")

    def _model_html(self) -> str:
        """What a notebook shows once it is fitted, in place of scikit-learn's diagram."""
        raise NotImplementedError

    def _repr_html_(self) -> str:
        return self._model_html() if self.__sklearn_is_fitted__() else super()._repr_html_()

    def _repr_mimebundle_(self, **options: Any) -> dict[str, str]:
        bundle = super()._repr_mimebundle_(**options)
        is_fitted = self.__sklearn_is_fitted__()
        return bundle | {"text/html": self._model_html()} if is_fitted else bundle


def one_or_all(by_output: Iterable[Any]) -> Any:
    """The value of a single output, or else a list with that of each."""
    first, *others = by_output
    return [first, *others] if others else first


def coefficient_table(by_output: Iterable[tuple[str, Sequence[str], Any, Floats]]) -> pd.DataFrame:
    """The table of `summary`, from each output's name, terms, coefficients and standard errors."""
    tables = {
        name: pd.DataFrame(
            {"coefficient": coefficients, "standard_error_ignoring_selection": errors},
            pd.Index(terms, name="term"),
            dtype=float,
        )
        for name, terms, coefficients, errors in by_output
    }
    return pd.concat(tables, names=["output"]) if len(tables) > 1 else tables.popitem()[1]
