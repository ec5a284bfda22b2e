"""What is worth reporting of differential equations, as plain values for JSON."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from termsift.modelling.ode.model import OdeModel
from termsift.modelling.ode.runs import OdeRuns
from termsift.modelling.ode.training import OdeTraining


def ode_findings(
    model: OdeModel, runs: OdeRuns | None, training: OdeTraining | None
) -> dict[str, Any]:
    """Report the equations, with their errors on any runs and the verdict of any training."""
    outputs = [
        {
            "output": model.signals[output],
            "rate": model.left_side(output),
            "terms": model.terms[output],
            "coefficients": list(model.coefficients[output]),
            "standard_errors_ignoring_selection": model.standard_errors[output].tolist(),
            "sensor_sd": model.sensor_sd[output],
        }
        for output in range(model.outputs)
    ]
    if runs:
        errors = {
            "smoothed_rmse": runs.rmse(runs.smoothed),
            "free_run_rmse": runs.rmse(runs.free_run),
        }
        for output, found in enumerate(outputs):
            found["sd"] = float(np.nanstd(runs.measured[output]))
            for key, rmse in errors.items():
                found[key] = rmse[output] if rmse[output] < np.inf else None
    return {
        "equation": str(model),
        "verdict": list(_verdict(training)) if training else [],
        "notes": training.notes if training else [],
        "time_unit": model.step.unit,
        "holds_inputs": model.holds_inputs if len(model.signals) > model.outputs else None,
        "outputs": outputs,
    }


def _verdict(training: OdeTraining) -> Iterator[str]:
    count = len(training.found.path.chosen)
    offered = int(training.procedure.rules.offered.sum()) * training.model.outputs
    percent = float(f"{100 * training.diagnosis.sensor_share:.2g}")
    yield (
        f"{count} of {offered:,} candidate terms were chosen. The sensors' noise is up to "
        f"{percent:g}% of their signals' standard deviation."
    )
    yield from training.doubts or ["The equations explain the path, and no other terms came close."]
