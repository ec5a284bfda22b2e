"""Choose among finalists by simulating them on the training data.

The criterion's winner is right if the noise enters as the model says, and a free run is a noisy
judge. So the winner stays unless it diverges or a rival simulates clearly better.
"""

import math
from typing import Literal, NamedTuple

import numpy as np

from termsift_tasks.arrays import Floats
from termsift_tasks.candidates.polynomial import Products
from termsift_tasks.dynamics.recording import Recording
from termsift_tasks.replication.validation import ran_away
from termsift_tasks.search.models import Models
from termsift_tasks.sources.recursion import LANES

CLEAR_LEAD = 1.5  # standard errors of the rival's mean squared error
WIDER_INPUT = 1.2  # a rival must also survive inputs that swing this much further
EXACT_FIT = 1e-20  # the RSS, as a share of the output's squares

Reason = Literal["kept", "outdone", "diverged", "all_diverged"]


class Verdict(NamedTuple):
    chosen: int
    reason: Reason  # what became of the criterion's winner
    errors: Floats  # each finalist's free-run RMSE; infinite if it diverged


def judge(finalists: Models, products: Products, recording: Recording) -> Verdict:
    """Finalist 0 is the criterion's winner. Lagged-noise terms must have the coefficient 0."""
    used = np.flatnonzero(finalists.selected.any(axis=0))
    narrowed = Products([products.terms[j] for j in used], products.history)
    trials, coefficients = _Trials(narrowed, recording), finalists.coefficients[:, used]
    with np.errstate(all="ignore"):
        groups = (coefficients[i : i + LANES] for i in range(0, len(coefficients), LANES))
        mse = np.concatenate([trials.squared_errors(group).mean(axis=1) for group in groups])
        is_driven = any(factor.signal for term in narrowed.terms for factor in term)
        return Verdict(*_choose(finalists, coefficients, mse, trials, is_driven), np.sqrt(mse))


def _choose(
    finalists: Models, coefficients: Floats, mse: Floats, trials: "_Trials", is_driven: bool
) -> tuple[int, Reason]:
    def first_to_survive(scores: Floats, widen: bool) -> int | None:
        ranking = (i for i in np.argsort(scores, kind="stable").tolist() if mse[i] < np.inf)
        return next((i for i in ranking if trials.survives(coefficients[i], widen)), None)

    target, rows = trials.target, len(trials.target)
    if finalists.rss[0] <= EXACT_FIT * (target @ target):
        return 0, "kept" if mse[0] < np.inf else "all_diverged"
    winner_survives = mse[0] < np.inf and trials.survives(coefficients[0], widen=False)

    # EBIC by row, on the free run's error.
    charge = (math.log(rows) + 2 * math.log(finalists.selected.shape[1])) / rows
    scores = np.log(mse) + charge * finalists.size
    may_lose = not winner_survives or scores.argmin() != 0
    rival = first_to_survive(scores, widen=True) if is_driven and may_lose else None
    if rival is not None:
        margin = CLEAR_LEAD * _relative_error(trials.squared_errors(coefficients[[rival]])[0])
        # A free run that is no closer than the mean says nothing about the model.
        if np.log(target.var() / mse[rival]) > margin:
            if not winner_survives:
                return rival, "diverged"
            if min(scores[0] - scores[rival], np.log(mse[0] / mse[rival])) > margin:
                return rival, "outdone"
    if winner_survives:
        return 0, "kept"
    stable = first_to_survive(finalists.score, widen=False)
    return (0, "all_diverged") if stable is None else (stable, "diverged")


def _relative_error(squares: Floats) -> float:
    """The standard error of their mean over that mean, from √n blocks of neighbours."""
    blocks = max(math.isqrt(len(squares)), 2)
    edges = np.arange(blocks + 1) * len(squares) // blocks
    means = np.add.reduceat(squares, edges[:-1]) / np.diff(edges)
    return float(means.std(ddof=1) / math.sqrt(blocks) / means.mean())


class _Trials:
    """Free runs on the recording, and on other inputs that it makes plausible."""

    def __init__(self, products: Products, recording: Recording) -> None:
        self.products, self.recording, self.target = products, recording, recording.target
        self.largest = np.nanmax(abs(recording.values[0]))
        self.variants = [_variants(recording.values[:, part]) for part in recording.stretches]

    def squared_errors(self, coefficients: Floats) -> Floats:
        runs = self.recording.free_runs(self.products, coefficients)
        return np.where(ran_away(runs, self.largest)[:, None], np.inf, (runs - self.target) ** 2)

    def survives(self, coefficients: Floats, widen: bool) -> bool:
        runs = (
            self.products.free_run(variants if widen else variants[:-1], coefficients[None])
            for variants in self.variants
        )
        return not any(ran_away(run, self.largest).any() for run in runs)


def _variants(stretch: Floats) -> Floats:
    """Its inputs backwards, starting from the middle, and widened about their means."""
    variants = np.tile(stretch, (3, 1, 1))
    inputs = stretch[1:]
    means = inputs.mean(axis=1, keepdims=True)
    variants[0, 1:] = inputs[:, ::-1]
    variants[1] = np.roll(stretch, stretch.shape[1] // 2, axis=1)
    variants[2, 1:] = means + WIDER_INPUT * (inputs - means)
    return variants
