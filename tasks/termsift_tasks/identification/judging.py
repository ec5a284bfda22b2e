"""Choose by free run, where no model explains the data.

A model whose errors pass the residual tests may be the truth, and is kept even if it is unstable.
If they fail, no candidate model is true, and the criterion's winner need not simulate well. Then
finalists are fitted to the earlier rows and judged by their free runs on the later ones, and the
best are averaged.
"""

import math
from collections.abc import Sequence

import numpy as np

from termsift_tasks.arrays import Flags
from termsift_tasks.identification.averaging import average
from termsift_tasks.identification.estimate import Estimate, Subset, Task
from termsift_tasks.identification.finalists import FRAGILE, SWING, Contest, Finalist, subsets
from termsift_tasks.identification.fitter import Fitter
from termsift_tasks.identification.free_runs import free_run_errors, stays_bounded
from termsift_tasks.identification.model import Equation, Model
from termsift_tasks.identification.residual_tests import limit_for, residual_correlations
from termsift_tasks.identification.starts import lower_degrees
from termsift_tasks.identification.whitening import HIGHEST_ORDER, NO_COLOUR, Orders

ADEQUATE = 1e-3  # the chance that a true model fails the tests
FEWEST_ROWS = 40
SPARSE, VERY_SPARSE, SHORT = 15, 10, 6  # terms
NEARLY_INTEGRATING, PLAINLY_UNSTABLE = 0.98, 1.05  # poles
HELD_OUT = 0.3
SHOWN = 6  # finalists
# The factor by which a rival must beat the winner, which has seen the held-out rows.
WIDE_LEAD, CLEAR_LEAD, NO_LEAD = 1.6, 1.1, 0.9
FAR_WORSE = 4.0  # a bounded model with this many times the winner's RSS is no substitute


def judge_by_free_run(estimates: list[Estimate]) -> list[Estimate]:
    """By output."""
    if all(map(may_be_true, estimates)):
        return [estimate._replace(reason="adequate") for estimate in estimates]
    return [hold_contest(own, [own.task], len(estimates), lead_to_beat(own)) for own in estimates]


def may_be_true(estimate: Estimate) -> bool:
    """Misfit shows as many terms, or as errors that are patterned, uneven or heavy-tailed."""
    task = estimate.task
    if estimate.is_exact or task.recording.rows < FEWEST_ROWS:
        return True
    if len(estimate.chosen) > SPARSE or not _passes_tests(estimate):
        return False
    is_even = _is_even(estimate)
    if is_even and estimate.noise.name == "white":
        return True
    start = Subset(estimate.chosen, estimate.coefficients)
    with np.errstate(all="ignore"):
        free_run = np.square(free_run_errors(task, [start])).mean()
    if task.weights is None and free_run < WIDE_LEAD * estimate.sized_noise().white_sd ** 2:
        return True  # no rival can simulate much better than the one-step errors allow
    known = task.recording.values[:, task.recording.samples]
    alone = Model([*[Equation((), np.empty(0))] * task.output, estimate.equation])
    pole = alone.poles(known.mean(axis=1), known.std(axis=1)).max()
    if not NEARLY_INTEGRATING < pole < PLAINLY_UNSTABLE:
        return is_even
    # An integrator's free run drifts with its noise, and so is no judge of it unless it runs away.
    # But a sensor's slow drift is easily taken for an integrator.
    with np.errstate(all="ignore"):
        return estimate.noise.name != "coloured_sensor" and stays_bounded(task, start)


def lead_to_beat(estimate: Estimate) -> float:
    """The more a model looks like the truth, the better a rival must be."""
    if not _passes_tests(estimate):
        return NO_LEAD
    if _is_even(estimate):
        return WIDE_LEAD if len(estimate.chosen) <= SPARSE else CLEAR_LEAD
    return WIDE_LEAD if len(estimate.chosen) <= VERY_SPARSE else NO_LEAD


def _is_even(estimate: Estimate) -> bool:
    squares = estimate.errors() ** 2
    kurtosis = np.square(squares / squares.mean()).mean()
    return not estimate.has_changing_variance and kurtosis < 3 + 4 * math.sqrt(24 / len(squares))


def _passes_tests(estimate: Estimate) -> bool:
    """Feedback would correlate the errors with the present input, so that test is left out."""
    task = estimate.task
    others = {str(s): s for s in range(len(task.recording.values)) if s != task.output}
    tests = residual_correlations(estimate.errors(), task.recording, others)
    past = (abs(test.values / test.standard_errors)[1 - test.lags.start :] for test in tests)
    return bool(max(map(np.max, past)) <= limit_for(tests, ADEQUATE))


def hold_contest(winner: Estimate, tasks: Sequence[Task], outputs: int, lead: float) -> Estimate:
    """Among the criterion's winner and models from each of some sets of candidates."""
    task, samples = winner.task, winner.task.recording.samples
    first = int(samples[int((1 - HELD_OUT) * len(samples))])
    own = (_without_others(_unweighted(task), outputs) for task in tasks)
    with np.errstate(all="ignore"):
        start = Subset(winner.chosen, winner.coefficients)
        is_alone = outputs == 1 or not _reads_others(task, outputs)[winner.chosen].any()
        # A short model may be the truth, which itself need not stay bounded on other inputs.
        is_short = len(winner.chosen) <= SHORT
        is_bounded = is_alone and stays_bounded(task, start, None if is_short else 1.0)
        if not _is_driven(task, outputs):
            return (
                winner._replace(reason="bounded") if is_bounded else _best_bounded(winner, outputs)
            )
        contest = Contest([task for task in own if task], first)
        (champion,), ranked = contest.rate(task, [start], False), contest.ranking()
        if not ranked:
            return winner._replace(reason="bounded" if is_bounded else "unbounded")
        rivals = [_with_white_noise(f.task, f.start) for f in ranked[:SHOWN]]
        if not stays_bounded(task, start, SWING):
            lead = min(lead, 1 if is_short else 1 / FRAGILE)
        if is_bounded and champion.merit < lead * ranked[0].merit:
            return winner._replace(reason="kept", rivals=(*winner.rivals, *rivals))
        best = _best_of(ranked)
    others = rivals if best.averaged > 1 else rivals[1:]
    return best._replace(reason="outdone" if is_bounded else "replaced", rivals=(winner, *others))


def _best_of(ranked: list[Finalist]) -> Estimate:
    """Their average, unless a named noise model asks for coefficients that are fitted under it."""
    task, start, fits_free_run = ranked[0][:3]
    if task.method.noise == "auto" and (mean := average(ranked)):
        described = (describe(*mean[:2]) for describe in (_with_white_noise, _with_sensor_noise))
        return min(described, key=lambda estimate: estimate.score)._replace(averaged=mean.members)
    return (_with_sensor_noise if fits_free_run else _with_white_noise)(task, start)


def _with_white_noise(task: Task, start: Subset) -> Estimate:
    estimate = Estimate(task, *start, 0.0, 0.0)
    rss = float(np.square(estimate.errors()).sum())
    return estimate._replace(rss=rss, score=task.score(start.chosen, rss))


def _with_sensor_noise(task: Task, start: Subset) -> Estimate:
    """A free run's errors are coloured. Prediction can use that, and the standard errors widen."""
    white, coloured = (
        (
            (fitter := Fitter([task], "sensor", orders, True)).estimates(
                fitter.fit(start, np.ones(1), iterations=0), 0
            )
            or [None]
        )[0]
        for orders in (NO_COLOUR, Orders(0, HIGHEST_ORDER, 0.0, math.log(task.rules.rows)))
    )
    if not (white and coloured):  # in free run, one of its terms depends on the others
        return _with_white_noise(task, start)
    memory = coloured.rss / white.rss / (1 - coloured.noise.autoregression.sum()) ** 2
    assert white.covariance is not None
    return coloured._replace(covariance=white.covariance * np.clip(memory, 1, task.rules.rows))


def _best_bounded(winner: Estimate, outputs: int) -> Estimate:
    """Without an input, a free run soon forgets its start, and need only stay bounded."""
    task = _without_others(winner.task, outputs) or winner.task
    starts = task.least_squares([*subsets(task), *lower_degrees(task)])
    models = [_with_white_noise(task, start) for start in starts]
    for model in sorted(models, key=lambda model: model.score):
        if model.rss > FAR_WORSE * winner.rss:
            break
        if stays_bounded(task, Subset(model.chosen, model.coefficients)):
            return model._replace(reason="replaced", rivals=(winner,))
    return winner._replace(reason="unbounded")


def _unweighted(task: Task) -> Task:
    """A free run is to be right in the noisy spells too."""
    samples = task.recording.samples
    return task._replace(roots=None if task.weights is None else np.sqrt(task.weights[samples]))


def _is_driven(task: Task, outputs: int) -> bool:
    return bool((task.terms.arrays.signals >= outputs).any())


def _reads_others(task: Task, outputs: int) -> Flags:
    signals = task.terms.arrays.signals
    return ((signals >= 0) & (signals < outputs) & (signals != task.output)).any(axis=1)


def _without_others(task: Task, outputs: int) -> Task | None:
    """Errors in one output's free run would spread to any that read it."""
    return task if outputs == 1 else task.among(~_reads_others(task, outputs))
