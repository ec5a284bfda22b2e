"""Pictures of a fitted model."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from termsift.modelling.narx.dynamics import step_responses
from termsift.modelling.narx.model import NarxModel
from termsift.modelling.narx.predictions import Predictions
from termsift.modelling.narx.steady_states import steady_state_curves
from termsift.modelling.uncertainty import USUAL_LEVEL
from termsift.presentation.text_tables import printable
from termsift_tasks.arrays import Floats
from termsift_tasks.errors import TermsiftError
from termsift_tasks.identification.residual_tests import Correlation

MEASURED, MODEL, OTHER, BAND = "#1c2430", "#0072b2", "#d55e00", "#b9dcf2"
MOST_PANELS = 12  # of inputs, in a step response
CURVE_POINTS = 61
MOST_INPUTS = 4  # below the predictions
MOST_POINTS = 3000  # beyond which lines are drawn as pixels, to keep a page small


def plot_predictions(predictions: Predictions, figure: Figure | None) -> Figure:
    """Draw each output's measurements against the model, its errors, and then the inputs."""
    model, is_measured = predictions.model, predictions.is_measured
    heights = [2, 1] if is_measured else [2]
    inputs = range(model.outputs, len(model.signals))[: MOST_INPUTS * model.is_series]
    ratios = heights * model.outputs + [0.7] * len(inputs)
    figure = sized(figure, 10, 0.8 + 1.3 * sum(ratios))
    everything = figure.subplots(len(ratios), sharex=True, squeeze=False, height_ratios=ratios)[
        :, 0
    ]
    panels = everything[: len(heights) * model.outputs].reshape(model.outputs, -1)
    times, label = predictions.times
    for output, pair in enumerate(panels):
        _draw_output(predictions, output, list(pair), times)
    for axes, signal in zip(everything[panels.size :], inputs, strict=True):
        values, is_long = predictions.recording.values[signal], len(times) > MOST_POINTS
        axes.step(times, values, where="post", color=MEASURED, linewidth=0.9, rasterized=is_long)
        axes.set_ylabel(printable(model.signals[signal]), parse_math=False)
    everything[-1].set_xlabel(printable(label), parse_math=False)
    if times.dtype.kind == "M":
        everything[-1].xaxis.set_major_formatter(
            ConciseDateFormatter(everything[-1].xaxis.get_major_locator())
        )
    elif times.dtype.kind == "i":
        everything[-1].xaxis.set_major_locator(MaxNLocator(integer=True, steps=[1, 2, 5, 10]))
    figure.align_ylabels()
    legend = panels[0, 0].get_legend_handles_labels()
    figure.legend(*legend, loc="outside upper center", ncols=4, frameon=False)
    return figure


def _draw_output(
    predictions: Predictions, output: int, panels: Sequence[Axes], times: np.ndarray
) -> None:
    """A second panel shows the same, less the prediction."""
    model, rows = predictions.model, predictions.recording.samples
    shown = predictions.free_run if predictions.runs_freely else predictions.one_step
    kind = "one step ahead" if predictions.recording.history else "predicted"
    kind = "free run" if predictions.runs_freely else kind
    series = np.array([predictions.measured, *shown])[:, output]
    name = printable(model.signals[output])
    style: dict[str, Any] = {"linewidth": 0.9, "rasterized": len(times) > MOST_POINTS}
    dots: dict[str, Any] = {} if model.is_series else {"linestyle": "", "marker": "."}
    for axes, is_error in zip(panels, (False, True), strict=False):
        measured, centre, *ends = series - series[1] if is_error else series
        bottom, top = _limits(measured, centre, *ends)
        if is_error:  # those of a run that diverges would hide all others
            span = np.ptp(panels[0].get_ylim())
            bottom, top = np.clip([bottom, top], -span, span) if bottom < 0 < top else (bottom, top)
        if np.isfinite(ends).any():
            low, high = np.clip(ends, 2 * bottom - top, 2 * top - bottom)
            label = f"{USUAL_LEVEL:.0%} band"
            step: Any = None if model.is_series else "mid"
            axes.fill_between(times, low, high, color=BAND, label=label, step=step, **style)
        if predictions.is_measured:
            axes.plot(times, measured, color=MEASURED, label="measured", **style, **dots)
        axes.plot(times, centre, color=MODEL, label=kind, **style, **({} if is_error else dots))
        if (border := predictions.first_held_out) is not None:
            axes.axvline(times[border], color=OTHER, linestyle="--", label="held out from here")
        axes.set(ylim=(bottom, top), xmargin=0)
        axes.set_ylabel("error" if is_error else name, parse_math=False)
    if len(lost := rows[np.isnan(series[1, rows])]):
        panels[0].set_title(f"The model diverged at sample {lost[0]}", color=OTHER)


def plot_step_response(model: NarxModel, figure: Figure | None) -> Figure:
    """A panel for each output and each input that the model reads."""
    responses, (low, mean, high, _) = step_responses(model), model.ranges
    figure = _sized_for_inputs(model, figure, "step response")
    number, _, unit = str(model.sample_time or "1 samples").partition(" ")
    step, unit = float(number), unit or "time"
    for axes, output, signal in _input_panels(model, figure):
        response = responses[signal]
        axes.axhline(0, color="0.8", linewidth=0.8)
        for change, end, colour in zip(
            response[:, output], (high, low), (MODEL, OTHER), strict=True
        ):
            label = f"to {end[signal]:.4g}" + (", diverges" if np.isnan(change).any() else "")
            axes.step(
                step * np.arange(-1, len(change)),
                [0, *change],
                where="post",
                color=colour,
                label=label,
            )
        name, stepped = printable(model.signals[output]), printable(model.signals[signal])
        title = f"{stepped} steps from {mean[signal]:.4g}"
        axes.set_title(title, fontsize="medium", parse_math=False)
        axes.set_ylabel(f"change in {name}", parse_math=False)
        axes.set_xlabel(f"{unit} after the step")
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=step >= 1, steps=[1, 2, 5, 10]))
        axes.legend(frameon=False, fontsize="small")
    return figure


def plot_steady_state(model: NarxModel, figure: Figure | None) -> Figure:
    """A panel for each output and each input that the model reads."""
    figure = _sized_for_inputs(model, figure, "steady-state curve")
    curves = steady_state_curves(model, CURVE_POINTS)
    for axes, output, signal in _input_panels(model, figure):
        values, rests = curves[signal][0], curves[signal][1][:, output]
        recorded = model.ranges.low[output], model.ranges.high[output]
        axes.axhspan(*recorded, color="0.92", label="the output's recorded range")
        axes.plot(values, rests, color=MODEL)
        axes.set(ylim=_limits(np.array(recorded), rests), xmargin=0)
        axes.set_xlabel(printable(model.signals[signal]), parse_math=False)
        axes.set_ylabel(f"{printable(model.signals[output])} at rest", parse_math=False)
        if np.isnan(rests).all():
            axes.set_title("There is no steady state", fontsize="medium")
    legend = figure.axes[0].get_legend_handles_labels()
    figure.legend(*legend, loc="outside lower center", frameon=False, fontsize="small")
    return figure


def _sized_for_inputs(model: NarxModel, figure: Figure | None, subject: str) -> Figure:
    if not model.inputs_read:
        raise TermsiftError(f"The model reads no input, so it has no {subject}.")
    rows, columns = _grid(model)
    return sized(figure, max(3.4 * columns, 5), 0.5 + 2.6 * rows)


def _grid(model: NarxModel) -> tuple[int, int]:
    inputs = min(len(model.inputs_read), MOST_PANELS)
    return math.ceil(model.outputs * inputs / min(inputs, 3)), min(inputs, 3)


def _input_panels(model: NarxModel, figure: Figure) -> Iterator[tuple[Axes, int, int]]:
    """Add a panel for each output and input, and yield it with those two."""
    if len(model.inputs_read) > MOST_PANELS:
        figure.suptitle(f"The first {MOST_PANELS} of {len(model.inputs_read)} inputs")
    pairs = itertools.product(range(model.outputs), model.inputs_read[:MOST_PANELS])
    for place, pair in enumerate(pairs, 1):
        yield figure.add_subplot(*_grid(model), place), *pair


def plot_correlations(
    tests: Sequence[Correlation], deviations: float, level: float, figure: Figure | None
) -> Figure:
    """Draw a panel for each test of the residuals, with limits at so many standard errors."""
    columns = min(len(tests), 3 if len(tests) <= 9 else 4)
    rows = math.ceil(len(tests) / columns)
    figure = sized(figure, max(3.4 * columns, 5), 0.5 + 2.4 * rows)
    for place, test in enumerate(tests, 1):
        axes = figure.add_subplot(rows, columns, place)
        limits = deviations * test.standard_errors
        axes.fill_between(test.lags, -limits, limits, color="0.9")
        colours = np.where(abs(test.values) > limits, "tab:red", "tab:blue").tolist()
        axes.bar(test.lags, test.values, width=0.5, color=colours)
        axes.set_title(test.title, fontsize="medium", parse_math=False)
        axes.set(xlabel="lag", ylabel="correlation")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, steps=[1, 2, 5, 10]))
    figure.suptitle(f"Residuals e. Grey: the {1 - level:.0%} band for all panels together")
    return figure


def sized(figure: Figure | None, width: float, height: float) -> Figure:
    if figure is None:
        from matplotlib import pyplot

        figure = pyplot.figure()
    figure.set_size_inches(width, height)
    figure.set_layout_engine("constrained")
    return figure


def _limits(measured: Floats, centre: Floats, *ends: Floats) -> tuple[float, float]:
    """A run or a band that runs away must not flatten the measurements."""
    known = measured if np.isfinite(measured).any() else centre
    known, everything = (x[np.isfinite(x)] for x in (known, np.hstack([known, centre, *ends])))
    if not len(known):
        return -1, 1
    span = np.ptp(known) or abs(known[0]) or 1
    bottom = max(everything.min(), known.min() - span)
    return bottom - 0.05 * span, min(everything.max(), known.max() + span) + 0.05 * span
