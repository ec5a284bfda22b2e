"""`NARX`: a polynomial model of a measured output, as a scikit-learn estimator."""

import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.exceptions import NotFittedError

from termsift.modelling.equation import DivergenceWarning, Equation
from termsift.modelling.fit import Fit
from termsift.modelling.identification import identify
from termsift.modelling.numbers import refuse_infinity
from termsift.modelling.offer import lagged_offer
from termsift.modelling.residuals import USUAL_LAGS, ResidualTests
from termsift.modelling.saving import Saved, load_model, save_model
from termsift.modelling.signals import Signals, as_signals
from termsift.modelling.simulation import simulation_starts
from termsift.settings import check, check_keys
from termsift_tasks.arrays import Floats
from termsift_tasks.dynamics.recording import Recording
from termsift_tasks.ranges import Count
from termsift_tasks.search.algorithms import DEFAULT_ALGORITHM

if TYPE_CHECKING:
    import pandas as pd


class NARX(RegressorMixin, BaseEstimator):
    """y[t] as a sum of products of earlier outputs and inputs.

    In every method, `u` is (samples,), (samples, inputs), a DataFrame, or None for no input, and
    `y` is (samples,). Lists of them are several recordings. NaN is a missing value.

    Args:
        output_lags: N for the lags 1 to N, or a list of lags.
        input_lags: the same for all inputs, a dict by name, or a list with a list for each.
        degree: the most factors in a term.
        algorithm, criterion, n_terms, max_terms, constant, seed: as for `select`.
        noise_lags: add e[t-1] to e[t-N], fitted by extended least squares.
        choose_by: `simulation` judges the search's finalists by their free runs, and `criterion`
            takes its winner. None means simulation for `exchange`, and criterion otherwise.
        options: `include`, `exclude` and the algorithm's own settings, as a dict.

    Attributes:
        terms_: the chosen terms' names.
        coef_: their coefficients.
    """

    def __init__(
        self,
        output_lags: Any = 4,
        input_lags: Any = 4,
        degree: int = 3,
        algorithm: str = DEFAULT_ALGORITHM,
        criterion: str | None = None,
        n_terms: int | None = None,
        *,
        max_terms: int | None = None,
        constant: str | None = None,
        noise_lags: int = 0,
        choose_by: str | None = None,
        seed: int = 0,
        options: dict[str, Any] | None = None,
    ) -> None:
        self.output_lags = output_lags
        self.input_lags = input_lags
        self.degree = degree
        self.algorithm = algorithm
        self.criterion = criterion
        self.n_terms = n_terms
        self.max_terms = max_terms
        self.constant = constant
        self.noise_lags = noise_lags
        self.choose_by = choose_by
        self.seed = seed
        self.options = options

    def fit(self, u: Any, y: Any) -> Self:
        for name in ("_fit", "terms_", "coef_"):  # a fit that fails must not leave the last one
            self.__dict__.pop(name, None)
        signals = as_signals(u, y)
        lags = (self.output_lags, self.input_lags)
        offer = lagged_offer(signals.names, *lags, self.degree, self.noise_lags)
        options = {
            "criterion": self.criterion,
            "constant": self.constant,
            "n_terms": self.n_terms,
            "max_terms": self.max_terms,
            **({} if self.options is None else check("options", self.options, dict[str, Any])),
        }
        fit = identify(signals, offer, self.algorithm, options, self.seed, self.choose_by)
        self._fit: Fit | Saved = fit
        self.terms_, self.coef_ = fit.names, fit.model.all_coefficients.copy()
        if fit.choice and fit.choice.verdict.reason == "all_diverged":
            warnings.warn(fit.choice.explanation(), DivergenceWarning, stacklevel=2)
        return self

    def predict(self, u: Any, y: Any, steps: int = 1) -> Any:
        """Each y[t] from the inputs, and from outputs measured at least `steps` samples before.

        As long as `y`. The first samples, which only supply lags, are copies of it.
        """
        signals, recording = self._read(u, y)
        return signals.by_recording(self._equation.series(recording, check("steps", steps, Count)))

    def simulate(self, u: Any, y_initial: Any, samples: int | None = None) -> Any:
        """The output when the model is fed its own. Where it diverges, NaN and a warning.

        As long as `u`, or as `samples` if there is no input, and it begins with `y_initial`.
        Of that, no more is read than the longest lag needs.
        """
        starts, runs = simulation_starts(self._equation, u, y_initial, samples), []
        for recording in starts if isinstance(starts, list) else [starts]:
            runs.append(self._equation.series(recording, None))
        return runs if isinstance(starts, list) else runs[0]

    def rmse(self, u: Any, y: Any, steps: int | None = None) -> float:
        """Of a free run, or of predictions `steps` ahead. Copied samples do not count."""
        recording = self._read(u, y)[1]
        series = self._equation.series(
            recording, steps if steps is None else check("steps", steps, Count)
        )
        errors = series[recording.samples] - recording.target
        return np.inf if np.isnan(errors).any() else float(np.sqrt(np.mean(errors**2)))

    def score(self, u: Any, y: Any) -> float:
        """R² of a free run, or of one-step predictions if there is no input."""
        rmse = self.rmse(u, y, steps=1 if self.n_features_in_ == 0 else None)
        variance = self._read(u, y)[1].target.var()
        return float(1 - rmse**2 / variance) if variance else float(rmse == 0)

    def residual_tests(self, u: Any, y: Any, lags: int = USUAL_LAGS) -> ResidualTests:
        """Whether the one-step errors still correlate with their past or with the inputs."""
        return ResidualTests(self._equation, self._read(u, y)[1], check("lags", lags, Count))

    def summary(self) -> "pd.DataFrame":
        """The coefficients by term. Their standard errors ignore that the terms were selected."""
        import pandas as pd

        errors = self.standard_errors_
        columns = {"coefficient": self.coef_, "standard_error_ignoring_selection": errors}
        return pd.DataFrame(columns, index=pd.Index(self.terms_, name="term"))

    def save(self, path: str | Path) -> None:
        """Write the settings and the model as JSON."""
        save_model(path, self.get_params(), Saved(self._equation, self.standard_errors_))

    @classmethod
    def load(cls, path: str | Path) -> Self:
        settings, saved = load_model(path)
        check_keys(settings, cls().get_params())
        narx = cls(**settings)
        narx._fit, narx.terms_ = saved, list(saved.equation.names)
        narx.coef_ = saved.equation.model.all_coefficients.copy()
        return narx

    @property
    def equation_(self) -> str:
        return str(self._equation)

    @property
    def standard_errors_(self) -> Floats:
        """As if the terms had been fixed beforehand, which makes them too small."""
        return self._fitted.standard_errors

    @property
    def max_lag_(self) -> int:
        """How many samples at the start of a recording only supply lags."""
        return self._equation.history

    @property
    def n_features_in_(self) -> int:
        return len(self._equation.signals) - 1

    @property
    def steps_(self) -> "pd.DataFrame":
        """A stepwise search's path, or else the chosen terms in forward order."""
        return self._training.steps[0]

    @property
    def finalists_(self) -> "pd.DataFrame | None":
        """The models that were simulated, the criterion's winner first."""
        return self._training.finalists

    @property
    def choice_(self) -> str:
        """Why this model was chosen."""
        choice = self._training.choice
        return choice.explanation() if choice else "The search's own stopping rule chose it."

    @property
    def reached_cap_(self) -> bool:
        """The model is as large as the default `max_terms` allows."""
        return self._training.reached_cap

    @property
    def _fitted(self) -> Fit | Saved:
        if "_fit" not in vars(self):
            raise NotFittedError("This NARX has not been fitted. Call fit first.")
        return self._fit

    @property
    def _equation(self) -> Equation:
        return self._fitted.equation

    @property
    def _training(self) -> Fit:
        if isinstance(self._fitted, Saved):
            raise NotFittedError("A loaded model has no record of its search. Call fit again.")
        return self._fitted

    def _read(self, u: Any, y: Any) -> tuple[Signals, Recording]:
        signals = as_signals(u, y, self._equation.input_names)
        refuse_infinity(signals.names, signals.values)
        return signals, self._equation.recording(signals.values)
