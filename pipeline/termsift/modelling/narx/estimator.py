"""`NARX`: a model of measured outputs over time, as a scikit-learn estimator."""

import warnings
from collections.abc import Iterable, Mapping
from contextlib import nullcontext
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.utils.metadata_routing import UNUSED
lazy import pandas as pd
lazy from matplotlib.figure import Figure
lazy from scipy.signal import StateSpace

from termsift.compiling import compiling_alongside
from termsift.modelling.estimator import Estimator, coefficient_table, one_or_all
from termsift.modelling.narx import dynamics, steady_states
from termsift.modelling.narx.bands import band
from termsift.modelling.narx.explanation import choice
from termsift.modelling.narx.findings import findings, model_findings
from termsift.modelling.narx.given_data import read_recording, several_runs, start_of_run
from termsift.modelling.narx.model import NarxModel
from termsift.modelling.narx.online import Online
from termsift.modelling.narx.predictions import Predictions, run_from_means
from termsift.modelling.narx.refitting import refitted
from termsift.modelling.narx.residuals import ResidualTests
from termsift.modelling.narx.saving import load_model, privacy_note, save_model
from termsift.modelling.narx.search_tables import finalists, search_steps
from termsift.modelling.narx.training import NarxTraining, slow_progress
from termsift.modelling.noise import NoiseModel
from termsift.modelling.remarks import warn_of
from termsift.modelling.repeats import counted_once
from termsift.modelling.uncertainty import USUAL_LEVEL, Band
from termsift.settings import check
from termsift.tables.signals import Signals, as_signals
from termsift_tasks.arrays import Floats
from termsift_tasks.identification.residual_tests import USUAL_LAGS
from termsift_tasks.ranges import Count
from termsift_tasks.search.algorithms import DEFAULT_ALGORITHM

# As in a study's [candidates] and [methods.NAME].
SETTINGS = (
    *("family", "output_lags", "input_lags", "degree", "functions", "algorithm", "criterion"),
    *("constant", "n_terms", "max_terms", "noise", "noise_lags", "choose_by", "committee"),
    *("terms", "bounds"),
)


class NARX(RegressorMixin, Estimator[NarxModel, NarxTraining]):
    """A model that gives y[t] as a sum of terms in earlier outputs and in the inputs.

    Where the data single out no equation, it is a committee of several, which `members_` lists.

    NARX stands for nonlinear autoregressive with exogenous inputs. This is a scikit-learn
    estimator, so `clone`, pickling and `GridSearchCV` with `TimeSeriesSplit` work.

    In every method, `u` is (samples,), (samples, inputs), a DataFrame, or None for no input, and
    `y` is (samples,) or (samples, outputs). Lists of them are several recordings, and NaN is a
    missing value. No lag crosses a gap or the border of a recording. `start` is the time t of the
    first sample, which only a term in t uses.

    Terms take their names from pandas objects, and are otherwise in `y` and `u`, or `u1`, `u2` and
    so on. After a fit to a DataFrame of several inputs, later ones are matched by name. With
    several outputs, each attribute that describes one output is a list.

    Args:
        output_lags, input_lags, degree, functions: which terms are candidates, as for the family
            `polynomial`. `"auto"` chooses from the data, and in other families means the lags 1 to
            4. `input_lags` may also be a list with a list of lags for each input.
        terms: your own candidates, as formulas such as `"sqrt(y[t-1])"` or `"1/u[t-1]"`. They are
            then the only ones besides the constant, unless you also give lags.
        family: `"polynomial"`, `"rbf"`, `"piecewise"` or `"segments"`.
        algorithm: the name of the search, as for `select`.
        criterion, constant, n_terms, max_terms, noise, noise_lags, choose_by, committee: the
            settings that every method has, which the reference lists under "Settings". None leaves
            the algorithm's default.
        bounds: limits on coefficients, by term, as in `{"u[t-1]": (0, None)}`. Equal ones, or one
            number, fix the coefficient.
        seed: for the algorithms that draw random numbers. `(seed, replication, method name)` draws
            what that method of a study drew.
        options: a dict of any other settings of the method or the family, such as `include`.

    Attributes:
        gain_changes_: after `refit`, a DataFrame of each input's gain `before` and `after` it, at
            the new data's mean inputs, with the `change` and its 95% interval, `low` to `high`.

    Examples:
        >>> rng = np.random.default_rng(0)
        >>> u, y = rng.uniform(-1, 1, 300), rng.normal(0, 0.01, 300)
        >>> for t in range(2, 300):
        ...     y[t] += 0.5 * y[t - 1] + u[t - 2] ** 2
        >>> model = termsift.NARX().fit(u, y)
        >>> model.terms_
        ['y[t-1]', 'u[t-2]^2']
        >>> model.coef_.round(2).tolist()
        [0.5, 1.0]
    """

    # scikit-learn takes any argument that is not called X or y for metadata.
    __metadata_request__fit: ClassVar = {"u": UNUSED}
    __metadata_request__predict: ClassVar = {"u": UNUSED}
    __metadata_request__score: ClassVar = {"u": UNUSED}

    def __init__(
        self,
        output_lags: Any = "auto",
        input_lags: Any = "auto",
        degree: int | str = "auto",
        algorithm: str = DEFAULT_ALGORITHM,
        criterion: str | None = None,
        n_terms: int | None = None,
        *,
        family: str = "polynomial",
        functions: Iterable[str] | None = None,
        terms: Iterable[str] | None = None,
        bounds: Mapping[str, Any] | None = None,
        max_terms: int | None = None,
        constant: str | None = None,
        noise: str | None = None,
        noise_lags: int = 0,
        choose_by: str | None = None,
        committee: bool = True,
        seed: Any = 0,
        options: dict[str, Any] | None = None,
    ) -> None:
        self.output_lags = output_lags
        self.input_lags = input_lags
        self.degree = degree
        self.algorithm = algorithm
        self.criterion = criterion
        self.n_terms = n_terms
        self.family = family
        self.functions = functions
        self.terms = terms
        self.bounds = bounds
        self.max_terms = max_terms
        self.constant = constant
        self.noise = noise
        self.noise_lags = noise_lags
        self.choose_by = choose_by
        self.committee = committee
        self.seed = seed
        self.options = options

    def __setattr__(self, name: str, value: Any) -> None:
        if name in ("terms_", "coef_"):
            raise AttributeError(f"{name} is a result of fit, and cannot be set. Fit again.")
        super().__setattr__(name, value)

    def fit(self, u: Any, y: Any, sample_weight: Any = None) -> Self:
        """Choose the terms and the noise model, fit their coefficients, and return the model.

        It warns of gaps in an index, of outliers, and of a model whose free run is not to be
        trusted. `sample_weight` has a weight for each row's error, and 0 leaves the row out.

        Examples:
            >>> two_recordings = [u[:100], u[150:]], [y[:100], y[150:]]
            >>> termsift.NARX(2, 2, degree=2).fit(*two_recordings).terms_
            ['y[t-1]', 'u[t-2]^2']
        """
        self._record = self._bare_model = None  # a fit that fails must not leave the last one
        self.__dict__.pop("gain_changes_", None)
        settings, signals = self._settings(), counted_once(as_signals(u, y))
        models_noise = self.noise != "white" and (self.noise or self.algorithm == DEFAULT_ALGORITHM)
        with compiling_alongside("after-the-search") if models_noise else nullcontext():
            training = NarxTraining(signals, settings, self.seed, sample_weight, slow_progress())
        self._record = training
        warn_of(((finding, UserWarning) for finding in signals.findings), stacklevel=2)
        if training.identified.staged:  # a bare search, such as ols, does not examine its model
            warn_of(training.remarks, stacklevel=2)
        return self

    def refit(self, u: Any, y: Any, *, start: int = 0) -> Self:
        """Fit the same terms to new data, in place, and return the model.

        The noise model, the training ranges and a committee's weights are renewed too, and
        `bounds` still hold. `gain_changes_` then says how the plant has changed. If it fails, the
        model stays as it was.

        Examples:
            >>> aged = termsift.NARX().fit(u, y).refit(u, 0.8 * y)
            >>> print(f"{aged.gain_changes_.after['u'] / aged.gain_changes_.before['u']:.1f}")
            0.8
        """
        new = refitted(self._model, u, y, self._settings(), check("start", start, int))
        self.gain_changes_ = dynamics.gain_changes(self._model, new)
        self._record, self._bare_model = None, new
        return self

    def predict(self, u: Any, y: Any = None, steps: int = 1, *, start: int = 0) -> Any:
        """Predict each y[t] from the inputs and from outputs that are at least `steps` samples old.

        The result has the shape of `y`. A sample without the lags of its inputs, as at the start,
        is a copy of the measured one. A missing output is forecast, and so are those after it.

        Without `y`, as scikit-learn's scorers call it, it is the free run from the training means.

        Examples:
            >>> print(f"{np.std(model.predict(u, y) - y):.2f}")
            0.01
        """
        if y is None:
            return Signals.as_outputs(*run_from_means(self._model, u, start))
        signals, recording = read_recording(self._model, u, y, start)
        series = self._model.series(signals, recording, check("steps", steps, Count))
        return signals.as_outputs(series)

    def simulate(
        self, u: Any, y_initial: Any, samples: int | None = None, *, start: int = 0
    ) -> Any:
        """The free run: the outputs when the model is fed its own, with the noise taken as zero.

        The result is as long as `u`, or as `samples` if there is no input. It begins with
        `y_initial` and goes on from the end of that. If `y_initial` is as long as `u`, only its
        first `max_lag_` values are read. If the model has noise at the sensor, the run sets out
        from an estimate of the true outputs. A run that diverges is NaN from there on, with a
        warning.

        Examples:
            >>> model.simulate(np.full(6, 0.8), y_initial=[0, 0]).round(1).tolist()
            [0.0, 0.0, 0.6, 1.0, 1.1, 1.2]
        """
        several, runs = several_runs(self._model, u, y_initial), []
        for pair in several or [(u, y_initial)]:
            signals, recording = start_of_run(self._model, *pair, samples, start)
            runs.append(signals.as_outputs(self._model.series(signals, recording, None)))
        return runs if several else runs[0]

    def predict_band(
        self, u: Any, y: Any, level: float = USUAL_LEVEL, *, steps: int = 1, start: int = 0
    ) -> Band:
        """`low` and `high` about `predict`, between which a share `level` of the outputs lie.

        They allow for the noise and for the doubt about the coefficients, but not for wrong terms.
        A committee's come from its held-out errors and its members' spread. They are NaN for the
        samples that only supply lags. `steps` is the horizon, as in `predict`.

        Examples:
            >>> low, high = model.predict_band(u, y)
            >>> print(f"{np.nanmean(high - low):.2f}")
            0.04
        """
        signals, recording = read_recording(self._model, u, y, start)
        ends = band(self._model, recording, check("steps", steps, Count), level)
        return Band(*(signals.as_outputs(end) for end in ends))

    def simulate_band(
        self,
        u: Any,
        y_initial: Any,
        samples: int | None = None,
        level: float = USUAL_LEVEL,
        *,
        start: int = 0,
    ) -> Band:
        """As `predict_band`, about `simulate`.

        Examples:
            >>> low, high = model.simulate_band(u, y[:2], level=0.8)
            >>> print(f"{np.mean((low < y) & (y < high)):.1f} of the samples lie inside")
            0.8 of the samples lie inside
        """
        several, ends = several_runs(self._model, u, y_initial), []
        for pair in several or [(u, y_initial)]:
            signals, recording = start_of_run(self._model, *pair, samples, start)
            ends.append([signals.as_outputs(e) for e in band(self._model, recording, None, level)])
        return Band(*map(list, zip(*ends, strict=True))) if several else Band(*ends[0])

    def rmse(self, u: Any, y: Any, steps: int | None = None, *, start: int = 0) -> Any:
        """The root mean square error of the free run, or of predictions `steps` ahead.

        Samples that only supply lags do not count. It is infinite if the run diverges.

        Examples:
            >>> round(model.rmse(u, y), 2)
            0.01
        """
        signals, recording = read_recording(self._model, u, y, start)
        series = self._model.series(signals, recording, check("steps", steps, Count | None))
        errors = self._model.rmse(recording, series[:, recording.samples])
        return float(errors[0]) if len(errors) == 1 else errors

    def score(self, u: Any, y: Any, sample_weight: Any = None) -> float:
        """R² of the free run, or of one-step predictions without an input. Outputs count alike.

        Examples:
            >>> round(model.score(u, y), 3)
            0.999
        """
        signals, recording = read_recording(self._model, u, y)
        series = self._model.series(signals, recording, 1 if self.n_features_in_ == 0 else None)
        weights = np.ones(series.shape[1])
        if sample_weight is not None:
            weights = signals.sample_weights(sample_weight)
        rows = recording.samples
        return self._model.r_squared(recording, series[:, rows], weights[rows])

    def residual_tests(self, u: Any, y: Any, lags: int = USUAL_LAGS) -> Any:
        """Whether the one-step errors still correlate with their past or with the inputs.

        It looks back over `lags` samples, and returns `ResidualTests`.

        Examples:
            >>> model.residual_tests(u, y).passed
            True
        """
        recording, lags = read_recording(self._model, u, y)[1], check("lags", lags, Count)
        return one_or_all(ResidualTests(self._model, recording, i, lags) for i in self._outputs)

    def summary(self) -> pd.DataFrame:
        """The coefficients by term. Their standard errors ignore that the terms were selected.

        Examples:
            >>> model.summary()["coefficient"].round(2).to_dict()
            {'y[t-1]': 0.5, 'u[t-2]^2': 1.0}
        """
        model = self._model
        return coefficient_table(
            (model.signals[output], *model.parameters(output), model.standard_errors(output))
            for output in self._outputs
        )

    def online(self, *, start: int = 0) -> Online:
        """An `Online` predictor, which does what `predict` does for one sample at a time.

        Examples:
            >>> online = model.online()
            >>> predicted = [online.step(u[t], y[t]) for t in range(len(u))]
            >>> np.allclose(predicted, model.predict(u, y))
            True
        """
        return Online(self._model, check("start", start, int))

    def steady_state(self, inputs: Any = None) -> Any:
        """The outputs at which the model rests while its inputs are constant.

        `inputs` has a value for each input, or is a mapping by name. An input that is not given is
        at its training mean. Several cases, one in each row, give a result for each. Of several
        steady states it takes the one that a run from the training means reaches. Where there is
        none, as for an integrator, the result is NaN, with a warning.

        Examples:
            >>> model.steady_state([0.0, 0.5, 0.9]).round(1).tolist()
            [0.0, 0.5, 1.6]
        """
        return steady_states.steady_state(self._model, inputs)

    def linearize(self, inputs: Any = None) -> StateSpace:
        """A `scipy.signal.StateSpace` for small changes from the steady state at these inputs.

        Its `dt` is `sample_time_`, or 1. A model without a steady state is taken at the outputs'
        training means. A committee's state holds that of every member.

        Examples:
            >>> model.linearize(0.5).C.round(1).tolist()  # of y[t-1], u[t-1] and u[t-2]
            [[0.5, 0.0, 1.0]]
        """
        point = steady_states.read_point(self._model, inputs)
        return StateSpace(*dynamics.linearized(self._model, point), dt=self._model.step)

    def dynamics(self, inputs: Any = None, level: float = USUAL_LEVEL) -> pd.DataFrame:
        """Each input's gain, dead time and time constants, from `linearize` at these inputs.

        The columns are `estimate`, the interval's `low` and `high`, and `unit`. Times are in the
        unit of `sample_time_`, or in samples. A response that rings also has a `period`, and one
        that integrates has a `ramp`. The intervals allow for the doubt about the coefficients and
        for a committee's spread, but not for wrong terms.

        Examples:
            >>> model.dynamics(0.5).loc["u", "estimate"].round(1).to_dict()
            {'gain': 2.0, 'dead time': 1.0, 'time constant': 1.4}
        """
        point = steady_states.read_point(self._model, inputs)
        return dynamics.as_table(self._model, dynamics.dynamics(self._model, point, level))

    def to_control(self, inputs: Any = None) -> Any:
        """The model as a system of python-control, in discrete time and without its noise.

        It is a `NonlinearIOSystem` that runs as `simulate` does. With `inputs` it is the
        `StateSpace` of `linearize`, as it also is for one linear equation without a constant. It
        needs the extra `termsift[control]`.

        Examples:
            >>> print(f"{model.to_control(0.5).dcgain():.1f}")
            2.0
        """
        point = None if inputs is None else steady_states.read_point(self._model, inputs)
        return dynamics.control_system(self._model, point)

    def rest_state(self, inputs: Any = None) -> Floats:
        """The state of `to_control()` in the steady state at these inputs, to start a run from.

        Examples:
            >>> model.rest_state(0.5).round(1).tolist()  # y[t-1], u[t-1] and u[t-2]
            [0.5, 0.5, 0.5]
        """
        return steady_states.rest(self._model, steady_states.read_point(self._model, inputs)[None])[
            0
        ][0]

    def plot(self, u: Any, y: Any, figure: Figure | None = None, *, start: int = 0) -> Figure:
        """Draw the outputs against the free run and its 95% band, the errors and the inputs.

        A model without inputs is shown one step ahead. It draws on `figure`, or on a new one.

        Examples:
            >>> figure = model.plot(u, y)
            >>> [axes.get_ylabel() for axes in figure.axes]
            ['y', 'error', 'u']
        """
        from termsift.presentation.model_plots import plot_predictions

        return plot_predictions(
            Predictions(self._model, *read_recording(self._model, u, y, start)), figure
        )

    def plot_step_response(self, figure: Figure | None = None) -> Figure:
        """Draw what each output does when one input steps from its mean to an end of its range.

        Examples:
            >>> figure = model.plot_step_response()
            >>> [axes.get_ylabel() for axes in figure.axes]
            ['change in y']
        """
        from termsift.presentation.model_plots import plot_step_response

        return plot_step_response(self._model, figure)

    def plot_steady_state(self, figure: Figure | None = None) -> Figure:
        """Draw the steady states across each input's range, with the other inputs at their means.

        Examples:
            >>> figure = model.plot_steady_state()
            >>> [axes.get_xlabel() for axes in figure.axes]
            ['u']
        """
        from termsift.presentation.model_plots import plot_steady_state

        return plot_steady_state(self._model, figure)

    def report(self, out: str | Path, u: Any, y: Any, trust: Any = None, *, start: int = 0) -> Path:
        """Write an HTML page of the model, of how it does on these data, and of a `trust` result.

        Examples:
            >>> model.report("model.html", u, y).name
            'model.html'
        """
        from termsift.presentation.model_report import write_report

        signals, recording = read_recording(self._model, u, y, start)
        if self._record:
            found = findings(self._record, recording, "given_data")
        else:
            found = model_findings(self._model, recording)
        found |= {} if trust is None else {"trust": trust.as_dict()}
        return write_report(out, found, Predictions(self._model, signals, recording))

    def export(self, language: str, name: str = "narx") -> str:
        """Source code in `python`, `c` or `matlab` whose function `name` does what `simulate` does.

        The C also does what `online` does, and `h` gives its header. With `latex`, it is the
        equation.

        Examples:
            >>> exec(model.export("python", name="plant"))
            >>> [round(value, 1) for value in plant([0.8] * 6, [0.0, 0.0])]
            [0.0, 0.0, 0.6, 1.0, 1.1, 1.2]
        """
        from termsift.presentation.model_code import model_code

        return model_code(self._model, language, name)

    def save(self, path: str | Path) -> None:
        """Write the settings and the model as JSON.

        It holds each signal's range and mean, and no samples, but for an RBF model: its centres
        may be training samples, and a warning says so.

        Examples:
            >>> model.save("model.json")
            >>> import json, pathlib
            >>> json.loads(pathlib.Path("model.json").read_text())["signals"]
            ['y', 'u']
        """
        save_model(path, self.get_params(), self._model)
        if note := privacy_note(self._model):
            warnings.warn(note, UserWarning, stacklevel=2)

    @classmethod
    def load(cls, path: str | Path) -> Self:
        """Read a model that `save` wrote, in this release or an earlier one.

        It has no record of its search, so it lacks `choice_`, `finalists_`, `notes_`,
        `reached_cap_` and `steps_`.

        Examples:
            >>> model.save("model.json")
            >>> termsift.NARX.load("model.json").terms_
            ['y[t-1]', 'u[t-2]^2']
        """
        return cls._of_model(*load_model(path))

    @property
    def equation_(self) -> str:
        """The model as text, with enough digits to reproduce it, and one line for each output.

        For a committee it is the leading member, below a line that says so.
        """
        return str(self._model)

    @property
    def terms_(self) -> Any:
        """The chosen terms' names. For a committee they are its leading member's."""
        return one_or_all(names for names, _ in self._parameters())

    @property
    def coef_(self) -> Any:
        """The coefficients of those terms. They cannot be changed."""
        return one_or_all(coefficients for _, coefficients in self._parameters())

    @property
    def members_(self) -> list[NARX]:
        """The equations that the model is made of, each a `NARX` that can be used alone.

        There is one where the data single it out. In a committee the leading one comes first, and
        the last may serve only to predict the next step.
        """
        return [self._of_model(self.get_params(), member) for member in self._model.members()]

    @property
    def noise_(self) -> Any:
        """The `NoiseModel` that was chosen. For a committee it is the leading member's."""
        if self._record:
            return one_or_all(self._record.noises)
        return one_or_all(NoiseModel.of(equation.noise) for equation in self._model.core.equations)

    @property
    def standard_errors_(self) -> Any:
        """The coefficients' standard errors. They ignore selection, and so are too small."""
        return one_or_all(map(self._model.standard_errors, self._outputs))

    @property
    def stable_(self) -> bool:
        """Whether every pole lies within the unit circle, about the means of the training data."""
        return bool(self._model.poles.max() < 1)

    @property
    def max_lag_(self) -> int:
        """The model's longest lag: so many samples at the start of a recording only supply lags."""
        return self._model.core.longest_lag

    @property
    def sample_time_(self) -> float | None:
        """The step of the training data's clock: in seconds for dates and durations, and otherwise
        in the clock's unit. It is None without a clock. Data at another rate are refused.
        """
        return self._model.sample_time.step if self._model.sample_time else None

    @property
    def n_features_in_(self) -> int:
        """The number of inputs."""
        return len(self._model.signals) - self._model.outputs

    @property
    def steps_(self) -> Any:
        """A stepwise search's steps, as in `Selection.path`, or the terms in forward order."""
        return one_or_all(search_steps(self._training, output)[0] for output in self._outputs)

    @property
    def finalists_(self) -> Any:
        """The chosen model and those that it beat, or None with `choose_by="criterion"`.

        The columns are `size`, `terms`, `noise`, `score`, `one_step_rmse`, `free_run_rmse` and
        `chosen`.
        """
        return one_or_all(finalists(self._training, output) for output in self._outputs)

    @property
    def choice_(self) -> str:
        """Why this model was chosen, and any doubt about it."""
        reasons = [choice(self._training, output) for output in self._outputs]
        if len(reasons) > 1:
            reasons = [
                f"{name}: {reason}"
                for name, reason in zip(self._model.signals, reasons, strict=False)
            ]
        return " ".join([*reasons, *(remark for remark, _ in self._training.remarks)])

    @property
    def notes_(self) -> list[str]:
        """What was found in the data: gaps, order, outliers, and any doubt about the model."""
        return [*self._training.signals.notes, *(remark for remark, _ in self._training.remarks)]

    @property
    def reached_cap_(self) -> bool:
        """Whether the model is as large as the default `max_terms` allows."""
        return self._training.reached_cap

    @property
    def _outputs(self) -> range:
        return range(self._model.outputs)

    def _parameters(self) -> list[tuple[list[str], Floats]]:
        holder = self._record or self._model
        return [holder.parameters(output) for output in range(len(holder.terms))]

    def _model_html(self) -> str:
        from termsift.presentation.model_text import as_notebook_html, finding_parts

        return as_notebook_html(finding_parts(model_findings(self._model)))

    def _settings(self) -> dict[str, Any]:
        settings = {key: getattr(self, key) for key in SETTINGS}
        return settings | (check("options", self.options, dict[str, Any] | None) or {})
