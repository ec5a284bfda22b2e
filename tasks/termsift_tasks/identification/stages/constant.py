"""Keep the constant where a model without it would depend on its signals' arbitrary levels."""

import numpy as np

from termsift_tasks.algebra.problems import stored_columns
from termsift_tasks.arrays import Floats
from termsift_tasks.identification.estimate import Estimate, weighted
from termsift_tasks.identification.stages.noise_search import with_terms
from termsift_tasks.identification.stages.offsets import large_centres
from termsift_tasks.search.results import fit_subsets, padded_lists

GAIN_CHANGE = 0.02  # in the output's sds, for one sd of the input


def keep_needed_constant(estimate: Estimate) -> Estimate:
    """Without a constant, a linear model's gain is the ratio of its signals' levels.

    That ratio means nothing where the levels are arbitrary, as 0 °C is. So the constant stays,
    though the criterion could spare it, if the gains depend on that.
    """
    task, chosen, may_add = estimate.task, estimate.chosen, _may_gain_constant(estimate)
    if not may_add or task.terms.is_nonlinear[chosen].any() or estimate.is_exact:
        return estimate
    signals = task.terms.arrays.signals[chosen, -1]
    if not large_centres(task)[signals[signals >= task.outputs]].any():
        return estimate
    wider = with_terms(estimate, np.append(0, chosen))

    def gains(coefficients: Floats) -> Floats:
        sums = np.bincount(signals, coefficients, task.outputs)
        return sums[task.outputs :] / (1 - sums[task.output] or 1e-100)

    old, new = gains(estimate.coefficients), gains(wider.coefficients[1:])
    sds = task.recording.values[:, task.recording.samples].std(axis=1)
    changes = abs(new - old) * sds[task.outputs :][: len(old)]
    return wider if (changes > GAIN_CHANGE * sds[task.output]).any() else estimate


def keep_levels_apart(estimate: Estimate) -> Estimate:
    """In a table without the constant, no column may stay only to stand in for it.

    Such a column would come and go with its own offset.
    """
    task, chosen, rules = estimate.task, estimate.chosen, estimate.task.rules
    if not _may_gain_constant(estimate):
        return estimate
    columns = stored_columns(task.problems, 0, chosen)
    is_level = (columns.mean(axis=1) ** 2 > columns.var(axis=1)) & rules.free[chosen]
    if estimate.is_exact or not is_level.any():
        return estimate
    whole = [0, *chosen.tolist()]
    lists = padded_lists([whole, *([i for i in whole if i != j] for j in chosen[is_level])])
    if not fit_subsets(weighted(task.problems, task.roots), rules, lists).score.argmin():
        return estimate
    return task.with_constant().search(start=np.array(whole))


def _may_gain_constant(estimate: Estimate) -> bool:
    chosen, rules = estimate.chosen, estimate.task.rules
    return bool(rules.free[0] and 0 < len(chosen) < rules.max_size and chosen[0] > 0)
