"""From a user's inputs and initial outputs to the recording that a free run overwrites."""

from typing import Any

import numpy as np

from termsift.modelling.equation import Equation
from termsift.modelling.numbers import as_floats, refuse_values
from termsift.modelling.signals import as_inputs
from termsift.settings import check
from termsift_tasks.dynamics.recording import Recording
from termsift_tasks.errors import TermsiftError
from termsift_tasks.ranges import Count


def simulation_starts(
    equation: Equation, u: Any, y_initial: Any, samples: int | None
) -> Recording | list[Recording]:
    if isinstance(y_initial, list | tuple) and all(np.ndim(start) for start in y_initial):
        inputs = [None] * len(y_initial) if u is None else u
        if isinstance(inputs, list | tuple) and len(inputs) == len(y_initial) > 0:
            pairs = zip(inputs, y_initial, strict=True)
            return [_start(equation, *pair, samples) for pair in pairs]
    return _start(equation, u, y_initial, samples)


def _start(equation: Equation, u: Any, y_initial: Any, samples: int | None) -> Recording:
    if u is None and samples is None and len(equation.signals) == 1:
        raise TermsiftError("There is no input to tell the length of the run. Give samples=N.")
    length = 0 if samples is None else check("samples", samples, Count)
    inputs = as_inputs(u, length, equation.input_names)[0]
    if length and length != len(inputs):
        raise TermsiftError(f"samples = {length}, but u has {len(inputs)}. Leave samples out.")
    initial = np.atleast_1d(as_floats([] if y_initial is None else y_initial, "y_initial"))
    if initial.size != len(initial) or len(initial) < equation.model.longest_lag:
        raise TermsiftError(
            f"y_initial has shape {initial.shape}. Give the first {equation.history} outputs."
        )
    initial = initial.ravel()[: equation.history]
    used = (column for j, column in enumerate(inputs.T, 1) if j not in equation.unused)
    for name, column in (("y_initial", initial), *(("u", column) for column in used)):
        if not np.isfinite(column).all():
            refuse_values(column, name)
    values = np.vstack([np.zeros(len(inputs)), inputs.T])
    values[0, : len(initial)] = initial[: len(inputs)]
    return equation.recording(values, len(initial))
