"""How well a model does, why it was chosen, and what to doubt, in words."""

import math
from collections.abc import Iterator, Sequence
from itertools import groupby

import numpy as np

from termsift.modelling.narx.model import DivergenceWarning, NarxModel, PoorFitWarning
from termsift_tasks.arrays import Floats
from termsift_tasks.identification.committee import HeldOut
from termsift_tasks.identification.estimate import Estimate
from termsift_tasks.identification.feedback import find_controllers
from termsift_tasks.identification.free_runs import reversals
from termsift_tasks.identification.judging import LIVELY
from termsift_tasks.identification.model import Model
from termsift_tasks.recording import Recording
from termsift_tasks.rivals.methods import has_last_word

Remark = tuple[str, type[Warning] | None]  # with the warning that it deserves, if any

NO_SINGLE = "The data single out no equation"
REASONS = {
    "search": "The search's own stopping rule chose it.",
    "adequate": "The data single out this equation: its errors show no pattern.",
    "untested": "This equation has the best score. Short data, or terms in time, allow no trial.",
    "kept": "This equation stands alone, since a committee of others did no better.",
    "undriven": "This equation has the best score, though its errors are not plain noise.",
    "controlled": "Under feedback a free run misleads, so the best score one step ahead chose it.",
    "unbounded": "No other model could be run and compared, so this one has only the best score.",
    "committee": f"{NO_SINGLE}, so the model is a committee of them. Its terms serve to simulate, "
    "and need not be the plant's own.",
    "one": f"{NO_SINGLE}. This one keeps nearest to a committee of them. Its terms serve to "
    "simulate, and need not be the plant's own.",
}
GROWTH = 10  # the factor over the training data, from which a pole above 1 is no rounding of 1
NEARLY_ONE = 0.999


def reason(estimate: Estimate) -> str:
    if has_last_word(estimate.task.method):
        return "Its own tuning or penalty chose it."
    return " ".join(filter(None, [REASONS[estimate.reason], cost(estimate.held_out)]))


def cost(held_out: HeldOut | None) -> str:
    """Of one equation, where a committee would have answered."""
    if not held_out or not held_out.committee > 0:
        return ""
    alone, together = math.sqrt(held_out.model), math.sqrt(held_out.committee)
    return (
        f"On held-out rows it has a free-run error of {alone:.3g}, which is "
        f"{alone / together:.2f} times the committee's."
    )


def performance(name: str, held_out: HeldOut) -> str:
    model, linear, mean = (math.sqrt(error) for error in held_out[:3])
    errs = f"errs by {model:.3g} (RMSE)" if model < np.inf else "diverges"
    rival = f"A linear model errs by {linear:.3g}, and" if linear < np.inf else "Guessing"
    return (
        f"On blocks of rows that were held out in turn, the free run of {name} {errs}. "
        f"{rival} the mean {'by' if linear < np.inf else 'errs by'} {mean:.3g}."
    )


def structure(estimate: Estimate, signals: Sequence[str]) -> str:
    """The lags and the degree that were chosen, if they were those of one set of candidates."""
    if estimate.held_out:
        return ""
    terms = estimate.task.terms.terms
    factors = sorted({factor[:2] for term in terms for factor in term})
    by_signal = (
        (signals[s], [lag for _, lag in own]) for s, own in groupby(factors, lambda f: f[0])
    )
    lags = ", ".join(f"{name} at {_span(own)}" for name, own in by_signal)
    chosen = f"degree {max(map(len, terms), default=0)}" + (f" with {lags}" if lags else "")
    return f"Of the lags and degrees that were tried, {chosen} did best."


def doubts(model: NarxModel, training: Recording) -> Iterator[Remark]:
    """About its free run, and about the test that the data came from."""
    if not training.history:
        return
    errors = model.rmse(training, model.predict(training, None))
    sentence, is_unstable = _stability(model, training.rows, bool(np.isfinite(errors).all()))
    if sentence:
        yield sentence, DivergenceWarning if is_unstable else None
    read = model.inputs_read
    sds = np.nanstd(training.target(slice(model.outputs)), axis=1)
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
    yield from feedback(model.core, model.signals, training.values)
    dull = [model.signals[s] for s in read if reversals(training.held[s]) < LIVELY]
    if dull:
        yield f"{', '.join(dull)} moved only a few times, so other moves may bring surprises.", None


def feedback(core: Model, signals: Sequence[str], values: Floats) -> Iterator[Remark]:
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
            for own in model.core.equations
            for term in own.terms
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


def _span(lags: list[int]) -> str:
    if len(lags) == 1:
        return f"lag {lags[0]}"
    is_range = lags[-1] - lags[0] == len(lags) - 1
    return f"lags {lags[0]} to {lags[-1]}" if is_range else f"lags {', '.join(map(str, lags))}"
