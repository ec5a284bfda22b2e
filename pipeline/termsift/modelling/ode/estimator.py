"""`ODE`: differential equations of measured outputs, as a scikit-learn estimator."""

import warnings
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, Self

import numpy as np
lazy import pandas as pd
lazy from matplotlib.figure import Figure
lazy from scipy.signal import StateSpace

from termsift.modelling.estimator import Estimator, coefficient_table, one_or_all
from termsift.modelling.ode.findings import ode_findings
from termsift.modelling.ode.given_data import on_its_clock, read_signals, start_of_run
from termsift.modelling.ode.model import OdeModel, load_ode, save_ode
from termsift.modelling.ode.runs import OdeRuns
from termsift.modelling.ode.training import OdeTraining
from termsift.modelling.remarks import DivergenceWarning, PoorFitWarning, warn_of
from termsift.modelling.uncertainty import USUAL_LEVEL, Band
from termsift.settings import check
from termsift.tables.times import timed_signals
from termsift_tasks.errors import unknown
from termsift_tasks.ranges import Share
from termsift_tasks.search.algorithms import DEFAULT_ALGORITHM
lazy from termsift.modelling.control.operating_points import one_point
lazy from termsift.modelling.ode import dynamics as ode_dynamics

SOLVERS = ("LSODA", "DOP853", "RK45", "RK23", "Radau", "BDF")


class ODE(Estimator[OdeModel, OdeTraining]):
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
        self._record = self._bare_model = None  # a fit that fails must not leave the last one
        return self._keep(OdeTraining(timed_signals(u, y, t), self._settings(), self.seed))

    def refit(self, u: Any, y: Any, t: Any = None) -> Self:
        """Fit the same terms to new data, in place, and return the model.

        Examples:
            >>> termsift.ODE(order=2).fit(None, y, t).refit(None, y, 2 * t).coef_.round(1).tolist()
            [-1.0, -0.1]
        """
        model, signals = self._model, read_signals(self._model, u, y, t)
        times = on_its_clock(model, signals)[-1]
        signals = signals._replace(names=model.signals, times=times, sample_time=model.step)
        settings = self._settings() | {"n_terms": None, "max_terms": None}
        return self._keep(OdeTraining(signals, settings, self.seed, model.terms))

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
        signals, run = start_of_run(self._model, u, y_initial, t, samples)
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
        signals, run = start_of_run(self._model, u, y_initial, t, samples)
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
        model = self._model
        columns = model.signals, model.terms, model.coefficients, model.standard_errors
        return coefficient_table(zip(*columns, strict=False))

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
        return ode_dynamics.control_system(self._model, point)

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
        found = ode_findings(self._model, runs, self._record)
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
        save_ode(path, self.get_params(), self._model)

    @classmethod
    def load(cls, path: str | Path) -> Self:
        """Read a model that `save` wrote. It has no record of its search, and so no `notes_`.

        Examples:
            >>> model.save("ode.json")
            >>> termsift.ODE.load("ode.json").terms_
            ['y', "y'"]
        """
        return cls._of_model(*load_ode(path))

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
        """The coefficients of those terms."""
        return one_or_all(map(np.array, self._model.coefficients))

    @property
    def standard_errors_(self) -> Any:
        """The coefficients' standard errors, as if the terms had been fixed beforehand."""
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

    def _model_html(self) -> str:
        from termsift.presentation.model_text import as_notebook_html
        from termsift.presentation.ode_pages import ode_parts

        return as_notebook_html(ode_parts(ode_findings(self._model, None, self._record)))

    def _settings(self) -> dict[str, Any]:
        settings = {k: v for k, v in self.get_params().items() if k not in ("seed", "options")}
        return settings | check("options", self.options or {}, dict[str, Any])

    def _keep(self, training: OdeTraining) -> Self:
        self._record, self._bare_model = training, None
        warn_of(((finding, UserWarning) for finding in training.signals.findings), stacklevel=3)
        warn_of(((doubt, PoorFitWarning) for doubt in training.doubts), stacklevel=3)
        return self

    def _runs(self, u: Any, y: Any, t: Any) -> OdeRuns:
        return OdeRuns(self._model, read_signals(self._model, u, y, t))
