"""Why a model was chosen and how well it does, in words."""

import math
from collections.abc import Sequence
from itertools import groupby

import numpy as np

from termsift.modelling.narx.training import NarxTraining
from termsift_tasks.candidates.automatic import Automatic
from termsift_tasks.identification.estimate import Estimate
from termsift_tasks.models.committee import HeldOut
from termsift_tasks.rivals.methods import has_last_word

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


def choice(training: NarxTraining, output: int) -> str:
    """Why this output's model was chosen, and what noise it has."""
    estimate = training.estimates[output]
    sentences = [_reason(estimate)]
    if isinstance(training.family, Automatic):
        sentences.append(_structure(estimate, training.signals.names))
    if training.procedure.models_noise and not estimate.panel:
        sentences.append(f"It has {training.noises[output]}.")
    return " ".join(filter(None, sentences))


def _reason(estimate: Estimate) -> str:
    if has_last_word(estimate.task.method):
        return "Its own tuning or penalty chose it."
    return " ".join(filter(None, [REASONS[estimate.reason], cost(estimate.held_out)]))


def cost(held_out: HeldOut | None) -> str:
    """Say what one equation costs in accuracy, where a committee would have answered."""
    if not held_out or not held_out.committee > 0:
        return ""
    alone, together = math.sqrt(held_out.model), math.sqrt(held_out.committee)
    return (
        f"On held-out rows it has a free-run error of {alone:.3g}, which is "
        f"{alone / together:.2f} times the committee's."
    )


def performance(name: str, held_out: HeldOut) -> str:
    """The free run's error on held-out rows, beside two baselines: a linear model and the mean."""
    model, linear, mean = (math.sqrt(error) for error in held_out[:3])
    errs = f"errs by {model:.3g} (RMSE)" if model < np.inf else "diverges"
    baselines = f"Guessing the mean errs by {mean:.3g}."
    if linear < np.inf:
        baselines = f"A linear model errs by {linear:.3g}, and the mean by {mean:.3g}."
    return (
        f"On blocks of rows that were held out in turn, the free run of {name} {errs}. {baselines}"
    )


def _structure(estimate: Estimate, signals: Sequence[str]) -> str:
    """The lags and the degree that were chosen, if they were those of one set of candidates."""
    if estimate.held_out:
        return ""
    terms = estimate.task.terms.terms
    factors = sorted({factor[:2] for term in terms for factor in term})
    lags = ", ".join(
        f"{signals[signal]} at {_span([lag for _, lag in pairs])}"
        for signal, pairs in groupby(factors, lambda factor: factor[0])
    )
    chosen = f"degree {max(map(len, terms), default=0)}" + (f" with {lags}" if lags else "")
    return f"Of the lags and degrees that were tried, {chosen} did best."


def _span(lags: list[int]) -> str:
    if len(lags) == 1:
        return f"lag {lags[0]}"
    is_range = lags[-1] - lags[0] == len(lags) - 1
    return f"lags {lags[0]} to {lags[-1]}" if is_range else f"lags {', '.join(map(str, lags))}"
