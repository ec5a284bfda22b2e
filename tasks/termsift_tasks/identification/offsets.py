"""Signals that vary little about a large level, such as temperatures in kelvin.

Their products are nearly multiples of one another, and a true term pays only together with all
that it multiplies out to. So the search is repeated about the signals' means.
"""

import numpy as np

from termsift_tasks.arrays import Flags, Floats
from termsift_tasks.identification.estimate import Estimate, Task
from termsift_tasks.identification.noise_search import refitted
from termsift_tasks.identification.starts import multiplied_out

LARGE_OFFSET = 3.0  # standard deviations
GAIN_CHANGE = 0.02  # in the output's sds, for one sd of the input
DOUBT = 10.0  # in the criterion's units


def search_without_offsets(estimate: Estimate) -> Estimate:
    task, recording = estimate.task, estimate.task.recording
    if not task.catalogue.products or task.terms.arrays.functions.any() or estimate.is_exact:
        return estimate
    means, is_shifted = _offsets(task)
    if not is_shifted.any():
        return estimate
    centred = recording.with_values(recording.values - np.where(is_shifted, means, 0)[:, None])
    found = task._replace(problems=centred.problems(task.terms, task.output)).search()
    shifted, signals = np.flatnonzero(is_shifted), task.terms.arrays.signals
    terms = multiplied_out(task, found.chosen, shifted.tolist())
    # A factor that is nearly constant barely changes a product, and must not come for free.
    is_doubted = np.isin(signals, shifted).any(axis=1) & ((signals >= 0).sum(axis=1) > 1)
    is_doubted[terms] = False
    penalties = task.rules.term_penalties + DOUBT * is_doubted
    return task._replace(rules=task.rules._replace(term_penalties=penalties)).search(start=terms)


def keep_needed_constant(estimate: Estimate) -> Estimate:
    """Without a constant, a linear model's gain is the ratio of its signals' levels.

    That ratio means nothing where the levels are arbitrary, as 0 °C is. So the constant stays,
    though the criterion could spare it, if the gains depend on that.
    """
    task, chosen, rules = estimate.task, estimate.chosen, estimate.task.rules
    may_add = rules.free[0] and 0 < len(chosen) < rules.max_size and chosen[0] > 0
    if not may_add or task.terms.is_nonlinear[chosen].any() or estimate.is_exact:
        return estimate
    signals = task.terms.arrays.signals[chosen, -1]
    if not _offsets(task)[1][signals[signals >= task.outputs]].any():
        return estimate
    wider = refitted(
        estimate._replace(**estimate.subset.carried_to(np.append(0, chosen))._asdict()), task
    )

    def gains(coefficients: Floats) -> Floats:
        sums = np.bincount(signals, coefficients, task.outputs)
        return sums[task.outputs :] / (1 - sums[task.output] or 1e-100)

    old, new = gains(estimate.coefficients), gains(wider.coefficients[1:])
    sds = task.recording.values[:, task.recording.samples].std(axis=1)
    changes = abs(new - old) * sds[task.outputs :][: len(old)]
    return wider if (changes > GAIN_CHANGE * sds[task.output]).any() else estimate


def _offsets(task: Task) -> tuple[Floats, Flags]:
    """Each signal's mean, and whether that is large."""
    known = task.recording.values[:, task.recording.samples]
    means = known.mean(axis=1)
    return means, means**2 > LARGE_OFFSET**2 * known.var(axis=1)
