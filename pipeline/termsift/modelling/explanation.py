"""Why a model was chosen, and what a user must know before trusting it, in words."""

import math
from collections.abc import Iterator, Sequence
from itertools import groupby

import numpy as np

from termsift.modelling.fitted import DivergenceWarning, FittedModel, PoorFitWarning
from termsift_tasks.identification.estimate import Estimate
from termsift_tasks.recording import Recording
from termsift_tasks.rivals.methods import has_last_word

UNEXPLAINED = "No model explains the data fully, so finalists were compared by their free runs"
REASONS = {
    "search": "The search's own stopping rule chose it.",
    "adequate": "The criterion's winner was kept, since its errors show nothing left to model.",
    "kept": f"{UNEXPLAINED}, and none did clearly better than the criterion's winner.",
    "outdone": f"{UNEXPLAINED}, and the best did clearly better than the criterion's winner.",
    "replaced": f"{UNEXPLAINED}. The criterion's winner diverges, and gave way to the best.",
    "bounded": "The criterion's winner was kept, and its free run stays bounded.",
    "unbounded": "No finalist stays bounded in free run, so this model serves only for short "
    "predictions. Try a lower degree, or leave the number of terms open.",
}
GROWTH = 10  # the factor over the training data, from which a pole above 1 is no rounding of 1
NEARLY_ONE = 0.999


def reason(estimate: Estimate) -> str:
    if has_last_word(estimate.task.method):
        return "Its own tuning or penalty chose it."
    if estimate.averaged == 1:
        return REASONS[estimate.reason]
    return (
        f"{REASONS[estimate.reason]} This model is the average of {estimate.averaged} that did "
        "about equally well, so its terms serve to simulate and need not be the plant's own."
    )


def structure(estimate: Estimate, signals: Sequence[str]) -> str:
    """The lags and the degree that were chosen."""
    is_average, task = estimate.averaged > 1, estimate.task
    terms = estimate.equation.terms if is_average else task.terms.terms
    factors = sorted({factor.argument for term in terms for factor in term})
    by_signal = ((signals[s], [f.lag for f in own]) for s, own in groupby(factors, lambda f: f[0]))
    lags = ", ".join(f"{name} at {_span(own, is_average)}" for name, own in by_signal)
    chosen = f"degree {max(map(len, terms), default=0)}" + (f" with {lags}" if lags else "")
    if is_average:
        return f"Of the lags and degrees that were tried, it draws on {chosen}."
    why = "left nothing to explain" if estimate.reason == "adequate" else "did best"
    return f"Of the lags and degrees that were tried, {chosen} {why}."


def stability(fitted: FittedModel, rows: int) -> tuple[str, bool]:
    """A sentence if the model is unstable or nearly so, and whether it plainly is."""
    pole = fitted.poles.max()
    if pole > 1 and rows * math.log(pole) > math.log(GROWTH):
        use = "it needs feedback, or serves only for short predictions"
        return f"The model is unstable, with a pole at {pole:.4g}: {use}.", True
    drift = f"With a pole at {pole:.5g} the model integrates, so its free run drifts."
    return drift if pole > NEARLY_ONE else "", False


def doubts(fitted: FittedModel, training: Recording) -> Iterator[tuple[str, type[Warning] | None]]:
    """About its free run. Each comes with the warning that it deserves, if any."""
    if not training.history:
        return
    errors = fitted.rmse(training, fitted.predict(training, None))
    sentence, is_unstable = stability(fitted, training.rows)
    if sentence:
        yield sentence, DivergenceWarning if is_unstable else None
    is_driven = any(factor.signal >= fitted.outputs for factor in fitted.model.factors)
    sds = np.nanstd(training.target(slice(fitted.outputs)), axis=1)
    for name, error, sd in zip(fitted.signals, errors, sds, strict=False):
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
                PoorFitWarning if is_driven else None,
            )


def _span(lags: list[int], roughly: bool) -> str:
    if len(lags) == 1:
        return f"lag {lags[0]}"
    is_range = roughly or lags[-1] - lags[0] == len(lags) - 1
    return f"lags {lags[0]} to {lags[-1]}" if is_range else f"lags {', '.join(map(str, lags))}"
