"""`ODE`: differential equations of measured outputs, as a scikit-learn estimator."""

import warnings
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
lazy import pandas as pd
lazy from matplotlib.figure import Figure
lazy from scipy.signal import StateSpace

from termsift.modelling.narx.bands import USUAL_LEVEL, Band
from termsift.modelling.narx.model import one_or_all
from termsift.modelling.narx.saving import save_model
from termsift.modelling.ode.model import OdeModel, Run, load_ode
from termsift.modelling.ode.runs import OdeRuns, ode_findings, on_its_clock
from termsift.modelling.ode.training import OdeTraining
from termsift.modelling.remarks import DivergenceWarning, PoorFitWarning
from termsift.settings import check, check_keys
from termsift.tables.arrays import as_floats, refuse_values
from termsift.tables.signals import Signals
from termsift.tables.times import timed_signals
from termsift_tasks.arrays import Floats
from termsift_tasks.candidates.rates import FEWEST_SAMPLES
from termsift_tasks.errors import TermsiftError, unknown
from termsift_tasks.ranges import Count, Share
from termsift_tasks.search.algorithms import DEFAULT_ALGORITHM
lazy from termsift.modelling.narx.control_system import ode_control_system
lazy from termsift.modelling.narx.dynamics import one_point
lazy from termsift.modelling.ode import dynamics as ode_dynamics

SOLVERS = ("LSODA", "DOP853", "RK45", "RK23", "Radau", "BDF")


class ODE(BaseEstimator):
    """Differential equations that give each output's rate as a sum of terms.

    The terms are products of the outputs and inputs, such as `x*y`. It takes the true path as
    hidden behind the sensors' noise, and chooses the terms by their likelihood.

    In every method, `u` and `y` are as for `NARX`: `u` may be None, lists are several recordings,
    and NaN is a missing value. `t` is the step between samples, or their times, which may be
    uneven. Without it, a pandas index gives the times, in seconds if it holds dates. With several
    outputs, each attribute that describes one output is a list.

    Args:
        degree: the most factors in a term. With 0 there are only `terms` and the constant.
        order: 2 if only positions are measured. The terms then give accelerations, and may hold
            velocities, as in `x'`.
        functions: further factors, from sqrt, abs, sign, sin, cos, tanh, exp and log.
        terms: further candidates of your own, such as `sin(x)*u` or `1/x`.
        bounds: the lowest and the highest coefficient of some terms, as for `NARX`. A name such as
            `"y: x*z"` holds in one output's equation, and `"x*z"` in all.
        algorithm: the name of the search, as for `select`.
        criterion, constant, n_terms, max_terms: the settings that every method has. Sizes count
            the terms of all the equations.
        seed: for the algorithms that draw random numbers.
        options: a dict of other settings of the method, such as `exclude`, for every equation.

    Examples:
        >>> t = np.linspace(0, 20, 400)
        >>> y = np.exp(-t / 10) * np.cos(2 * t) + np.random.default_rng(0).normal(0, 0.02, 400)
        >>> model = termsift.ODE(order=2).fit(None, y, t=t)
        >>> model.terms_
        ['y', "y'"]
        >>> model.coef_.round(1).tolist()
        [-4.0, -0.2]
    """

    def __init__(
        self,
        degree: int = 3,
        order: int = 1,
        functions: Iterable[str] | None = None,
        *,
        terms: Iterable[str] | None = None,
        bounds: Mapping[str, Any] | None = None,
        algorithm: str = DEFAULT_ALGORITHM,
        criterion: str | None = None,
        constant: str | None = None,
        n_terms: int | None = None,
        max_terms: int | None = None,
        seed: Any = 0,
        options: dict[str, Any] | None = None,
    ) -> None:
        self.degree = degree
        self.order = order
        self.functions = functions
        self.terms = terms
        self.bounds = bounds
        self.algorithm = algorithm
        self.criterion = criterion
        self.constant = constant
        self.n_terms = n_terms
        self.max_terms = max_terms
        self.seed = seed
        self.options = options

    def fit(self, u: Any, y: Any, t: Any = None) -> Self:
        """Choose the terms, fit their coefficients, and return the model.

        It warns if the data cannot decide on the equations.

        Examples:
            >>> termsift.ODE(order=2).fit(None, [y[:150], y[200:]], t=t[1]).terms_
            ['y', "y'"]
        """
        self.__dict__.pop("model_", None)  # a fit that fails must not leave the last one
        return self._take(OdeTraining(timed_signals(u, y, t), self._settings(), self.seed))

    def refit(self, u: Any, y: Any, t: Any = None) -> Self:
        """Fit the same terms to new data, in place, and return the model.

        Examples:
            >>> termsift.ODE(order=2).fit(None, y, t).refit(None, y, 2 * t).coef_.round(1).tolist()
            [-1.0, -0.1]
        """
        model, signals = self._model, self._signals(u, y, t)
        times = on_its_clock(model, signals)[-1]
        signals = signals._replace(names=model.signals, times=times, sample_time=model.step)
        settings = self._settings() | {"n_terms": None, "max_terms": None}
        return self._take(OdeTraining(signals, settings, self.seed, model.terms))

    def simulate(
        self,
        u: Any,
        y_initial: Any,
        t: Any = None,
        samples: int | None = None,
        *,
        solver: str = "LSODA",
    ) -> Any:
        """The free run, by one of the solvers of SciPy's `solve_ivp`, at the times `t`.

        `y_initial` is the first state: the outputs, and then any velocities. It may also be the
        first ten or more measurements, from which that state is estimated. If `t` is a step, or
        is left to be that of the training data, `u` or `samples` gives the length. A run that
        diverges is NaN from there on, with a warning.

        Examples:
            >>> model.simulate(None, [1, 0], t=[0, 1.57, 3.14]).round(1).tolist()
            [1.0, -0.9, 0.7]
        """
        if solver not in SOLVERS:
            raise unknown("solver", solver, SOLVERS)
        signals, run = self._run(u, y_initial, t, samples)
        series = self._model.free_run(run, solver)[: self._model.outputs]
        for sample in np.flatnonzero(np.isnan(series[0]))[:1].tolist():
            message = f"The run diverged at {signals.label(sample)}, and is NaN from there on."
            warnings.warn(message, DivergenceWarning, stacklevel=2)
        return signals.as_outputs(series)

    def simulate_band(
        self,
        u: Any,
        y_initial: Any,
        t: Any = None,
        samples: int | None = None,
        level: float = USUAL_LEVEL,
    ) -> Band:
        """`low` and `high` about `simulate`, between which a share `level` of the outputs lie.

        They come from 200 runs that allow for the noise and for the doubt about the coefficients,
        but not for wrong terms or a wrong start.

        Examples:
            >>> low, high = model.simulate_band(None, y, t=t, level=0.8)
            >>> print(f"{np.mean((low < y) & (y < high)):.1f} of the samples lie inside")
            0.8 of the samples lie inside
        """
        signals, run = self._run(u, y_initial, t, samples)
        ends = self._model.band(run, check("level", level, Share))
        return Band(*(signals.as_outputs(end) for end in ends))

    def smooth(self, u: Any, y: Any, t: Any = None) -> Any:
        """The true outputs that the equations and these measurements make most likely.

        Examples:
            >>> true = np.exp(-t / 10) * np.cos(2 * t)
            >>> bool(np.std(model.smooth(None, y, t) - true) < 0.005)
            True
        """
        runs = self._runs(u, y, t)
        return runs.signals.as_outputs(runs.smoothed)

    def rmse(self, u: Any, y: Any, t: Any = None) -> Any:
        """The root mean square error of the free run, from the estimate of each recording's start.

        A chaotic system's run parts from the measurements sooner or later, whatever the model.

        Examples:
            >>> round(model.rmse(None, y, t), 2)
            0.02
        """
        runs = self._runs(u, y, t)
        errors = runs.rmse(runs.free_run)
        return float(errors[0]) if len(errors) == 1 else errors

    def summary(self) -> pd.DataFrame:
        """The coefficients by term. Their standard errors ignore that the terms were selected.

        Examples:
            >>> model.summary()["coefficient"].round(1).to_dict()
            {'y': -4.0, "y'": -0.2}
        """
        model, keys = self._model, ("coefficient", "standard_error_ignoring_selection")
        parts = zip(
            model.signals, model.terms, model.coefficients, model.standard_errors, strict=False
        )
        tables = {
            name: pd.DataFrame(
                dict(zip(keys, columns, strict=True)), pd.Index(terms, name="term"), dtype=float
            )
            for name, terms, *columns in parts
        }
        return pd.concat(tables, names=["output"]) if len(tables) > 1 else tables.popitem()[1]

    def steady_state(self, inputs: Any = None) -> Any:
        """The outputs at which the equations rest while the inputs are constant.

        `inputs` is as for `NARX.steady_state`. Of several steady states, it takes the one that a
        search from the training means finds. It warns if that is unstable, or if there is none.

        Examples:
            >>> abs(round(model.steady_state(), 9))
            0.0
        """
        return ode_dynamics.steady_state(self._model, inputs)

    def linearize(self, inputs: Any = None) -> StateSpace:
        """A continuous `scipy.signal.StateSpace` for small changes from that steady state.

        Examples:
            >>> model.linearize().A.round(1).tolist()
            [[0.0, 1.0], [-4.0, -0.2]]
        """
        point = one_point(self._model, inputs)
        return StateSpace(*ode_dynamics.linearized(self._model, point))

    def dynamics(self, inputs: Any = None, level: float = USUAL_LEVEL) -> pd.DataFrame:
        """Each input's gain, and the time constants and periods, as from `NARX.dynamics`.

        Examples:
            >>> lag = termsift.ODE().fit(np.cos(t), np.cos(t) + np.sin(t) + np.exp(-t), t)
            >>> lag.dynamics().loc["u", "estimate"].round(1).to_dict()
            {'gain': 2.0, 'time constant': 1.0}
        """
        return ode_dynamics.dynamics(self._model, one_point(self._model, inputs), level)

    def to_control(self, inputs: Any = None) -> Any:
        """A `NonlinearIOSystem` of python-control, or with `inputs` the `StateSpace` there.

        Examples:
            >>> model.to_control().nstates
            2
        """
        point = None if inputs is None else one_point(self._model, inputs)
        return ode_control_system(self._model, point)

    def plot(self, u: Any, y: Any, t: Any = None, figure: Figure | None = None) -> Figure:
        """Draw the measurements, their smoothed path, and the free run with its 95% band.

        Examples:
            >>> [axes.get_ylabel() for axes in model.plot(None, y, t).axes]
            ['y']
        """
        from termsift.presentation.ode_pages import plot_runs

        return plot_runs(self._runs(u, y, t), figure)

    def report(self, out: str | Path, u: Any, y: Any, t: Any = None, trust: Any = None) -> Path:
        """Write an HTML page of the model, of how it does on these data, and of a `trust` result.

        Examples:
            >>> model.report("ode.html", None, y, t).name
            'ode.html'
        """
        from termsift.presentation.ode_pages import write_ode_report

        runs = self._runs(u, y, t)
        found = ode_findings(self._model, runs, self._fit)
        return write_ode_report(
            out, found | ({} if trust is None else {"trust": trust.as_dict()}), runs
        )

    def export(self, language: str, name: str = "rates") -> str:
        """Source code in `python`, `c` or `matlab` whose function `name` gives the states' rates.

        It suits `solve_ivp` and `ode45`. With `latex`, it is the equations.

        Examples:
            >>> exec(model.export("python"))
            >>> [round(rate, 1) for rate in rates(0, [1.0, 0.0])]
            [0.0, -4.0]
        """
        from termsift.presentation.model_code import model_code

        return model_code(self._model, language, name)

    def save(self, path: str | Path) -> None:
        """Write the settings and the model as JSON, with each signal's range and no samples.

        Examples:
            >>> model.save("ode.json")
            >>> termsift.ODE.load("ode.json").equation_ == model.equation_
            True
        """
        save_model(path, self.get_params(), self._model)

    @classmethod
    def load(cls, path: str | Path) -> Self:
        """Read a model that `save` wrote. It has no record of its search, and so no `notes_`.

        Examples:
            >>> model.save("ode.json")
            >>> termsift.ODE.load("ode.json").terms_
            ['y', "y'"]
        """
        settings, model = load_ode(path)
        check_keys(settings, cls().get_params())
        loaded = cls(**settings)
        loaded.model_, loaded._fit = model, None
        return loaded

    @property
    def equation_(self) -> str:
        """The equations as text, one line for each output."""
        return str(self._model)

    @property
    def terms_(self) -> Any:
        """The chosen terms' names."""
        return one_or_all(self._model.terms)

    @property
    def coef_(self) -> Any:
        """Their coefficients."""
        return one_or_all(map(np.array, self._model.coefficients))

    @property
    def standard_errors_(self) -> Any:
        """Those of the coefficients, as if the terms had been fixed beforehand."""
        return one_or_all(self._model.standard_errors)

    @property
    def sensor_sd_(self) -> Any:
        """The standard deviation of the sensor's noise."""
        return one_or_all(self._model.sensor_sd)

    @property
    def sample_time_(self) -> float:
        """The usual step of the training data."""
        return self._model.step.step

    @property
    def notes_(self) -> list[str]:
        """What was found in the data, and whatever keeps them from deciding on the equations."""
        return [*self._training.notes, *self._training.doubts]

    @property
    def _model(self) -> OdeModel:
        if "model_" not in vars(self):
            raise NotFittedError("This ODE has not been fitted. Call fit first.")
        return self.model_

    @property
    def _training(self) -> OdeTraining:
        if not (self._model and self._fit):
            raise NotFittedError("A loaded model has no record of its search. Call fit again.")
        return self._fit

    def _repr_html_(self) -> str:
        from termsift.presentation.model_text import as_notebook_html
        from termsift.presentation.ode_pages import ode_parts

        if "model_" not in vars(self):
            return super()._repr_html_()
        return as_notebook_html(ode_parts(ode_findings(self._model, None, self._fit)))

    def _repr_mimebundle_(self, **options: Any) -> dict[str, str]:
        bundle = super()._repr_mimebundle_(**options)
        return bundle | {"text/html": self._repr_html_()} if "model_" in vars(self) else bundle

    def _settings(self) -> dict[str, Any]:
        own = {k: v for k, v in self.get_params().items() if k not in ("seed", "options")}
        return own | check("options", self.options or {}, dict[str, Any])

    def _take(self, training: OdeTraining) -> Self:
        self._fit: OdeTraining | None = training
        self.model_ = training.model
        for finding in training.signals.findings:
            warnings.warn(finding, UserWarning, stacklevel=3)
        for doubt in training.doubts:
            warnings.warn(doubt, PoorFitWarning, stacklevel=3)
        return self

    def _signals(self, u: Any, y: Any, t: Any) -> Signals:
        model = self._model
        outputs, inputs = model.signals[: model.outputs], model.signals[model.outputs :]
        return timed_signals(u, y, t, outputs, inputs if model.has_input_names else None)

    def _runs(self, u: Any, y: Any, t: Any) -> OdeRuns:
        return OdeRuns(self._model, self._signals(u, y, t))

    def _run(self, u: Any, y_initial: Any, t: Any, samples: int | None) -> tuple[Signals, Run]:
        model, given = self._model, as_floats(y_initial, "y_initial")
        is_state = given.size == model.flow.states
        if u is None:
            samples = check("samples", samples, Count | None)
            if not (samples or np.ndim(t)) and is_state:
                raise TermsiftError("Nothing tells the length of the run. Give t, or samples=N.")
            u = np.empty((samples or len(t if np.ndim(t) else given), 0))
            if hasattr(y_initial, "index") and t is None and not samples:
                u = pd.DataFrame(u, y_initial.index)
        signals = self._signals(u, None, t)
        recording = on_its_clock(model, signals)
        if np.isnan(recording[-1]).any() or recording.shape[1] < 2:
            raise TermsiftError("A run needs two or more times that rise. Simulate each alone.")
        for name, values in zip(signals.names, recording, strict=False):
            if np.isnan(values).any():
                refuse_values(values, name)
        recording = np.pad(recording, [(model.outputs, 0), (0, 0)], constant_values=np.nan)
        return signals, model.run(
            self._start(y_initial, recording), recording, np.arange(recording.shape[1])
        )

    def _start(self, y_initial: Any, recording: Floats) -> Floats:
        model, given = self._model, as_floats(y_initial, "y_initial")
        states = model.names[: model.flow.states]
        if given.size == len(states):
            labels = getattr(y_initial, "columns", getattr(y_initial, "index", ()))
            if not callable(labels) and set(labels) == set(states):
                given = as_floats(y_initial[list(states)], "y_initial")
            if not np.isfinite(given).all():
                refuse_values(given.ravel(), "y_initial")
            return given.ravel()
        if given.size < FEWEST_SAMPLES * model.outputs or given.size != len(given) * model.outputs:
            raise TermsiftError(
                f"y_initial has shape {given.shape}. Give a number for each of "
                f"{', '.join(states)}, or at least {FEWEST_SAMPLES} measurements of the outputs."
            )
        measured = timed_signals(None, y_initial, 1, states[: model.outputs]).values
        first = recording[:, : measured.shape[1]].copy()
        first[: model.outputs] = measured[:, : first.shape[1]]
        path = model.hidden_path(first)
        if path.grid.samples[0]:
            raise TermsiftError("y_initial begins with a gap. Begin it with a measured sample.")
        return path.states[:, 0]
