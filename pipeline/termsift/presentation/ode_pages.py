"""Differential equations as sentences and tables, as a picture, and as a page."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
lazy from matplotlib.figure import Figure

from termsift.presentation.model_text import Part, trust_parts
from termsift.presentation.numbers import cell_text
from termsift.presentation.text_tables import TextTable, printable
lazy from termsift.modelling.ode.runs import OdeRuns

ERRORS = {
    "sd": "sd",
    "sensor_sd": "sensor's noise",
    "smoothed_rmse": "RMSE of the smoothed path",
    "free_run_rmse": "of the free run",
}
CAPTION = (
    "The smoothed path follows both the equations and the measurements. The free run sets out from "
    "its start, and in a chaotic system must part from it in time, as the band shows."
)


def ode_parts(found: dict[str, Any], with_verdict: bool = True) -> Iterator[Part]:
    """Lay out `ode_findings`, and any trust that was added to them."""
    if with_verdict and found["verdict"]:
        yield found["verdict"]
    yield from found["equation"].splitlines()
    notes = list(found["notes"])
    if found["time_unit"]:
        notes.append(f"The unit of time is 1 {found['time_unit']}.")
    if found["holds_inputs"] is not None:
        how = "held" if found["holds_inputs"] else "smooth"
        notes.append(f"The inputs are taken as {how} between their samples.")
    if notes:
        yield notes
    columns = ("terms", "coefficients", "standard_errors_ignoring_selection")
    yield TextTable(
        "Model (the standard errors ignore selection)",
        ["rate", "term", "coefficient", "standard error"],
        [
            [output["rate"], *map(cell_text, row)]
            for output in found["outputs"]
            for row in zip(*(output[key] for key in columns), strict=True)
        ],
        2,
    )
    if "sd" in found["outputs"][0]:
        rows = [
            [
                output["output"],
                *("diverged" if output[k] is None else cell_text(output[k]) for k in ERRORS),
            ]
            for output in found["outputs"]
        ]
        yield TextTable("On these data", ["output", *ERRORS.values()], rows, 1)
    if "trust" in found:
        yield from trust_parts(found["trust"])


def plot_runs(runs: OdeRuns, figure: Figure | None) -> Figure:
    """A panel for each signal. Recordings whose times start again are drawn in a row."""
    from termsift.presentation import model_plots as plots

    model, times = runs.model, runs.recording[-1]
    inputs = range(model.outputs, len(model.signals))[: plots.MOST_INPUTS]
    ratios = [1.4] * model.outputs + [0.7] * len(inputs)
    figure = plots.sized(figure, 10, 1.2 + 1.3 * sum(ratios))
    panels = figure.subplots(len(ratios), sharex=True, squeeze=False, height_ratios=ratios)[:, 0]
    times = np.cumsum(np.append(0, np.nan_to_num(np.diff(times), nan=model.step.step)))
    style: dict[str, Any] = {"linewidth": 1.0, "rasterized": len(times) > plots.MOST_POINTS}
    for output, axes in enumerate(panels[: model.outputs]):
        low, high = np.nanmin(runs.measured[output]), np.nanmax(runs.measured[output])
        limits = low - (high - low) / 6, high + (high - low) / 6
        band = runs.band[:, output].clip(*limits)
        axes.fill_between(
            times, *band, color=plots.BAND, label="95% band", **style | {"linewidth": 0}
        )
        axes.plot(
            times,
            runs.measured[output],
            ".",
            color=plots.MEASURED,
            markersize=2,
            label="measured",
            **style,
        )
        axes.plot(times, runs.smoothed[output], color=plots.OTHER, label="smoothed", **style)
        axes.plot(times, runs.free_run[output], color=plots.MODEL, label="free run", **style)
        axes.set_ylim(limits)
    for axes, signal in zip(panels[model.outputs :], inputs, strict=True):
        steps = "steps-post" if model.holds_inputs else "default"
        axes.plot(times, runs.recording[signal], drawstyle=steps, color=plots.MEASURED, **style)
    for axes, name in zip(panels, model.signals, strict=False):
        axes.set_ylabel(printable(name), parse_math=False)
    panels[-1].set_xlabel("time since the start" + f" ({model.step.unit})" * bool(model.step.unit))
    figure.align_ylabels()
    legend = panels[0].get_legend_handles_labels()
    figure.legend(*legend, loc="outside upper center", ncols=4, frameon=False)
    return figure


def write_ode_report(out: str | Path, found: dict[str, Any], runs: OdeRuns) -> Path:
    from termsift.presentation.model_report import write_page

    outputs, pictures = (
        runs.model.signals[: runs.model.outputs],
        [(CAPTION, partial(plot_runs, runs))],
    )
    return write_page(out, outputs, [found["verdict"]], [], pictures, ode_parts(found, False))
