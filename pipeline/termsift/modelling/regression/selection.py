"""`Selection`: the result of one search."""

from functools import cached_property
from typing import Any

import numpy as np
lazy import pandas as pd

from termsift.modelling.noise import NoiseModel
from termsift_tasks.arrays import Floats
from termsift_tasks.identification.estimate import weighted
from termsift_tasks.identification.procedure import Identification
from termsift_tasks.search.results import (
    NO_TERM,
    Models,
    Paths,
    SearchResult,
    fit_alternatives,
    kept_for_fitting,
    step_statistics,
)
from termsift_tasks.search.rules import reported_score
from termsift_tasks.terms import output_term_name


class Selection:
    """The model that `select` chose, and what the search met on the way.

    Attributes:
        terms: the terms' names, in the candidates' order.
        indices: their places among the candidates: the constant is 0, and column j is j + 1.
        coefficients: one for each term: by least squares, unless the algorithm has its own.
        noise: the `NoiseModel` that was chosen, if the method chooses one.
        rss: the residual sum of squares, after whitening if the noise is coloured.
        score: the criterion's value.
        reached_cap: whether the model is as large as the default `max_terms` allows.
        method: the settings, with every default filled in.
        algorithm, criterion, constant, max_terms: those settings, as they were applied.
        reports: what the algorithm counted, such as `iterations`. Each is also an attribute.

    Examples:
        >>> rng = np.random.default_rng(0)
        >>> X = rng.normal(size=(200, 10))
        >>> y = X[:, 1] - 2 * X[:, 4] + rng.normal(0, 0.1, 200)
        >>> found = termsift.select(X, y, "exact", max_terms=2)
        >>> found.terms, found.coefficients.round(1).tolist(), bool(found.proven)
        (['x1', 'x4'], [1.0, -2.0], True)
        >>> found.by_size["terms"].to_dict()
        {1: ['x4'], 2: ['x1', 'x4']}
    """

    def __init__(self, identified: Identification) -> None:
        procedure, batch, models = identified.procedure, identified.batch, identified.models()
        catalogue, method, rules = procedure.catalogue, procedure.method, procedure.rules
        is_one_search = len(identified.searches) == 1
        found = identified.found if is_one_search else SearchResult(models)
        self.indices = models.selected[0].nonzero()[0]
        self.coefficients: Floats = models.coefficients[0][self.indices]
        self.noise, problems = None, weighted(batch.problems, batch.roots)
        if is_one_search:
            self.terms = [catalogue.names[j] for j in self.indices.tolist()]
        else:
            estimates, naming = identified.estimates(0), (procedure.signals, procedure.outputs)
            self.terms = [
                output_term_name(n, i, *naming)
                for i, estimate in enumerate(estimates)
                for n in estimate.names
            ]
            self.coefficients = np.hstack([estimate.coefficients for estimate in estimates])
        if procedure.models_noise:
            self.noise = NoiseModel.of(identified.staged[0][0].sized_noise())
        self.rss = float(models.rss[0])
        self.score = float(reported_score(rules, models.score)[0])
        self.reached_cap = rules.capped and len(self.terms) == rules.max_size
        self.method = method
        self.algorithm, self.criterion = method.algorithm, method.criterion
        self.constant, self.max_terms = method.constant, rules.max_size
        self.reports = {
            name: values[0].item() if values.ndim == 1 else values[0]
            for name, values in found.reports.items()
        }
        self._paths, self._names, self._rules = found.paths, catalogue.names, rules
        self._target, self._on_request = problems.targets[0], found.on_request
        self._alternatives = found.alternatives
        if found.alternatives:  # the caller's data may change before they are asked for
            self._problems = kept_for_fitting(problems, rules, found.alternatives.values())

    def __getattr__(self, name: str) -> Any:
        if name in vars(self).get("reports", ()):
            return self.reports[name]
        raise AttributeError(f"This selection has no attribute {name!r}.")

    def __repr__(self) -> str:
        cap = ", reached_cap=True" if self.reached_cap else ""
        cap += f", noise={self.noise.name!r}" if self.noise and self.noise.order else ""
        return (
            f"Selection(terms={self.terms}, rss={self.rss:.6g}, "
            f"{self.criterion}={self.score:.6g}, algorithm={self.algorithm!r}{cap})"
        )

    @cached_property
    def path(self) -> pd.DataFrame | None:
        """The steps of `ols`, `fsp`, `dma` or `backward` as a DataFrame, and otherwise None.

        Forced terms have no row, and the steps may run past the chosen model. `term` entered, or
        was removed. With k terms after the step and n rows, the other columns are `rss`, `score`,
        `r2` about the mean, `adjusted_r2` = 1 - (1 - R²)(n - 1) / (n - k), `rmse` = √(RSS / (n -
        k)), and that term's `partial_f` and `p_value`. The test ignores that the term was picked
        from many, so it flatters one that enters.
        """
        if self._paths is None:
            return None
        steps = int((self._paths.terms[0] != NO_TERM).sum())
        path = Paths._make(values[0, : steps + 1] for values in self._paths)
        tss = float(np.var(self._target)) * len(self._target)
        columns = {
            "term": [self._names[j] for j in path.terms[1:]],
            **step_statistics(path.rss, path.sizes, self._rules.rows, tss),
            "score": reported_score(self._rules, path.score[1:]),
        }
        return pd.DataFrame(columns, index=pd.RangeIndex(1, steps + 1, name="step"))

    @cached_property
    def runners_up(self) -> pd.DataFrame | None:
        """The next best models that `exchange` met, best first.

        It is a DataFrame of `size`, `terms`, `coefficients`, `rss` and `score`, without the empty
        model.
        """
        models = self._fit_alternatives("runners_up")
        return None if models is None else self._table(models)

    @cached_property
    def by_size(self) -> pd.DataFrame | None:
        """The best model of each size, in the same columns.

        `exchange` gives the best that it met, and far from the chosen size it has tried few.
        `exact` makes a second, larger search up to `max_terms` when you first ask, and adds the
        column `proven`.
        """
        if "by_size" in self._on_request:
            found = self._on_request["by_size"](0)
            return self._table(found.models).assign(**found.reports).set_index("size")
        models = self._fit_alternatives("by_size")
        return None if models is None else self._table(models).set_index("size")

    def _fit_alternatives(self, kind: str) -> Models | None:
        if kind not in self._alternatives:
            return None
        lists = self._alternatives[kind][0]
        return fit_alternatives(self._problems, self._rules, lists[lists[:, 0] != NO_TERM])

    def _table(self, models: Models) -> pd.DataFrame:
        chosen = [np.flatnonzero(selected) for selected in models.selected]
        return pd.DataFrame(
            {
                "size": models.size,
                "terms": [[self._names[j] for j in terms] for terms in chosen],
                "coefficients": [c[j] for c, j in zip(models.coefficients, chosen, strict=True)],
                "rss": models.rss,
                "score": reported_score(self._rules, models.score),
            }
        )
