"""What to doubt about a model: its stability, its free run, and the data that it came from."""

import math
from collections.abc import Iterator

import numpy as np

from termsift.modelling.narx.model import NarxModel
from termsift.modelling.remarks import DivergenceWarning, PoorFitWarning, Remark
from termsift.tables.messages import listed
from termsift.tables.signals import Signals
from termsift_tasks.arrays import Floats
from termsift_tasks.identification.judging.feedback import find_controllers
from termsift_tasks.identification.judging.free_runs import reversals
from termsift_tasks.identification.judging.verdict import LIVELY
from termsift_tasks.recording import Recording

GROWTH = 10  # the factor over the training data, from which a pole above 1 is no rounding of 1
NEARLY_ONE = 0.999


def doubts(model: NarxModel, recording: Recording) -> Iterator[Remark]:
    """Remark on the model's stability, its free run on these data, and how its inputs moved."""
    if not recording.history:
        return
    errors = model.rmse(recording, model.predict(recording, None))
    sentence, is_unstable = _stability(model, recording.rows, bool(np.isfinite(errors).all()))
    if sentence:
        yield sentence, DivergenceWarning if is_unstable else None
    read = model.inputs_read
    sds = np.nanstd(recording.target(slice(model.outputs)), axis=1)
    for name, error, sd in zip(model.signals, errors, sds, strict=False):
        if error == np.inf:
            warning = None if is_unstable else DivergenceWarning
            yield (
                f"The free run of {name} diverges on the training data, far worse than the mean.",
                warning,
            )
        elif error >= sd > 0:
            yield (
                f"The free run of {name} is worse than the mean of the training data: its RMSE is "
                f"{error:.3g}, and their sd is {sd:.3g}.",
                PoorFitWarning if read else None,
            )
    yield from _feedback(model, recording.values)
    dull = [model.signals[s] for s in read if reversals(recording.held[s]) < LIVELY]
    if dull:
        yield f"{', '.join(dull)} moved only a few times, so other moves may bring surprises.", None


def _feedback(model: NarxModel, values: Floats) -> Iterator[Remark]:
    """Point out each input that a controller seems to set from an output."""
    core, signals = model.core, model.signals
    for signal, output, is_certain, is_excited in find_controllers(values, core.outputs):
        u, y = signals[signal], signals[output]
        follows = f"{u} {'follows' if is_certain else 'may follow'} from {y}, as under feedback"
        if is_certain and not is_excited:
            yield (
                f"{follows}, and has no moves of its own. So these data hardly show the plant, and "
                f"the model's gain may be far wrong. Record steps of the setpoint, or step {u} "
                "with the controller in manual.",
                UserWarning,
            )
        elif any(factor[:2] == (signal, 0) for factor in core.factors):
            mend = f"If a controller sets it, give input_lags without 0: {u}[t] is then an effect."
            yield f"{follows}. {mend}", UserWarning if is_certain else None
        elif is_certain:
            mend = "To offer that, put 0 in input_lags."
            yield f"{follows}, so the model leaves out {u}[t]. {mend}", None


def _stability(model: NarxModel, rows: int, is_bounded: bool) -> tuple[str, bool]:
    """A sentence if the model is unstable or nearly so, and whether it plainly is."""
    slowest = model.complex_poles[np.argmax(model.poles)]
    pole, angle = abs(slowest), abs(np.angle(slowest))
    if pole > 1 and rows * math.log(pole) > math.log(GROWTH):
        if is_bounded and any(
            len(term) > 1 or (term and term[0].function)
            for equation in model.core.equations
            for term in equation.terms
        ):
            return (
                f"With a pole at {pole:.4g} the model does not rest at the signals' means. It "
                "oscillates or is chaotic, so its free run may soon part from the data.",
                False,
            )
        use = "it needs feedback, or serves only for short predictions"
        return f"The model is unstable, with a pole at {pole:.4g}: {use}.", True
    if pole <= NEARLY_ONE:
        return "", False
    if angle * rows > 2 * math.pi:
        rings = f"rings, with a period of {2 * math.pi / angle:.3g} samples that hardly dies away"
        return f"With poles of size {pole:.5g} the model {rings}.", False
    return f"With a pole at {pole:.5g} the model integrates, so its free run drifts.", False


def outlier_remarks(signals: Signals, outliers: list[int]) -> list[Remark]:
    """Name the samples that were set aside, if there are any."""
    named = listed(outliers, signals.label, 10)
    return [(f"These were set aside as outliers: {named}.", UserWarning)] if outliers else []
