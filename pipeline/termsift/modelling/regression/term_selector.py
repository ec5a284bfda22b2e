"""`TermSelector`: `select` as a step in a scikit-learn pipeline."""

from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.feature_selection import SelectorMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from termsift.modelling.regression.select import select
from termsift.settings import check
from termsift.tables.arrays import as_floats, check_aligned, is_dated, refuse_categories
from termsift_tasks.arrays import Flags
from termsift_tasks.search.algorithms import DEFAULT_ALGORITHM
from termsift_tasks.terms import CONSTANT


class TermSelector(SelectorMixin, BaseEstimator):
    """A step for a scikit-learn pipeline, which keeps the columns that `select` chooses.

    It has the methods of any selector there, such as `transform` and `get_feature_names_out`.

    Args:
        algorithm, seed: as for `select`.
        criterion, constant, n_terms, max_terms, noise: as for `select`. Sizes count the constant
            when it is chosen, although it is not a column.
        options: a dict of any other settings of the method.

    Attributes:
        support_: which columns are kept. A column of ones is kept if the constant is chosen.
        terms_: their names, and `1` for the constant.
        selection_: the whole `Selection`.

    Examples:
        >>> from sklearn.linear_model import LinearRegression
        >>> from sklearn.pipeline import make_pipeline
        >>> rng = np.random.default_rng(0)
        >>> X = rng.normal(size=(200, 30))
        >>> y = X[:, 3] - 2 * X[:, 7] + rng.normal(size=200)
        >>> pipeline = make_pipeline(termsift.TermSelector(), LinearRegression()).fit(X, y)
        >>> pipeline[0].get_feature_names_out().tolist()
        ['x3', 'x7']
    """

    def __init__(
        self,
        algorithm: str = DEFAULT_ALGORITHM,
        criterion: str | None = None,
        constant: str | None = None,
        n_terms: int | None = None,
        max_terms: int | None = None,
        seed: int = 0,
        options: dict[str, Any] | None = None,
        noise: str | None = None,
    ) -> None:
        self.algorithm = algorithm
        self.criterion = criterion
        self.constant = constant
        self.n_terms = n_terms
        self.max_terms = max_terms
        self.seed = seed
        self.options = options
        self.noise = noise

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Choose the columns, and return the selector. The arguments are those of `select`.

        Examples:
            >>> termsift.TermSelector(n_terms=1).fit(X, y).transform(X).shape
            (200, 1)
        """
        check_aligned(X, y, "X")
        refuse_categories(X, "X")
        refuse_categories(y, "y")
        clock = X.index if is_dated(X) else None
        # scikit-learn would use the values under a mask.
        X = as_floats(X, "X") if np.ma.isMaskedArray(X) else X
        y = as_floats(y, "y") if np.ma.isMaskedArray(y) else y
        with np.errstate(all="ignore"):  # its check sums the values, which `select` may refuse
            X, y = validate_data(self, X, y, y_numeric=True, ensure_min_samples=2)
        y = y if clock is None else pd.Series(y, clock)
        settings = self.get_params()
        settings |= check("options", settings.pop("options") or {}, dict[str, Any])
        # PolynomialFeatures adds a column of ones, under the constant's own name.
        names = getattr(self, "feature_names_in_", None)
        if names is not None:
            names = [f"column {name}" if name == CONSTANT else name for name in names]
        self.selection_ = select(X, y, names=names, sample_weight=sample_weight, **settings)
        self.terms_, chosen = self.selection_.terms, self.selection_.indices
        self.support_ = np.isin(np.arange(1, X.shape[1] + 1), chosen)
        if CONSTANT in self.terms_:
            self.support_[np.flatnonzero((X == 1).all(axis=0))[:1]] = True
        return self

    def _get_support_mask(self) -> Flags:
        check_is_fitted(self)
        return self.support_

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags
