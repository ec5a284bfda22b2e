"""Noise that is louder in some spells, or at some levels of the output, than in others.

A search that weighs all rows alike spends false terms on the loud ones.
"""

import math

import numpy as np

from termsift_tasks.arrays import Floats
from termsift_tasks.identification.estimate import Estimate
from termsift_tasks.identification.stages.noise_search import search_noise_models

ROUNDS = 2
SHORTEST_SPELL = 15  # rows
CLEAR_CHANGE = 4.0  # times ln(rows), in twice the log-likelihood
LEAST_RATIO = 3.0  # of two variances; a smaller one misleads no search
QUIETEST = 1e-4  # as a share of the mean variance, so that no spell takes all the weight


def allow_for_variance(estimate: Estimate) -> Estimate:
    """Search again with each row weighted by the inverse of its variance, if those differ."""
    task, best, pilot = estimate.task, estimate, estimate.pilot()
    for _ in range(ROUNDS):
        if pilot.is_exact or (roots := _weights_for_variance(pilot, task.roots)) is None:
            return estimate
        pilot = search_noise_models(task._replace(roots=roots).search())
        if pilot.score + CLEAR_CHANGE * math.log(task.rules.rows) < estimate.score:
            best = pilot._replace(has_changing_variance=True)
    return best


def _weights_for_variance(estimate: Estimate, given: Floats | None) -> Floats | None:
    """The roots of new weights for the rows, or None if the errors have one variance."""
    errors, used = estimate.errors(), estimate.task.roots
    squares = (errors if used is None else errors / used * (1 if given is None else given)) ** 2
    squares += QUIETEST * squares.mean()
    by_level = np.argsort(estimate.fitted(), kind="stable")
    in_time, at_level = _variances(squares), np.empty(len(squares))
    at_level[by_level] = _variances(squares[by_level])
    if np.ptp(in_time) == np.ptp(at_level) == 0:
        return None
    logs = min(np.log(in_time), np.log(at_level), key=np.sum)
    # With a geometric mean of 1, scores remain comparable.
    roots = np.exp((logs.mean() - logs) / 2)
    return roots if given is None else roots * given


def _variances(squares: Floats) -> Floats:
    """Give each row the variance of its spell, as found by binary segmentation."""
    variances, threshold = np.empty(len(squares)), CLEAR_CHANGE * math.log(len(squares))
    spells = [slice(0, len(squares))]
    while spells:
        spell = spells.pop()
        count, sums = spell.stop - spell.start, squares[spell].cumsum()
        variances[spell] = mean = sums[-1] / count
        sizes = np.arange(SHORTEST_SPELL, count - SHORTEST_SPELL + 1)
        before, after = sums[sizes - 1] / sizes, (sums[-1] - sums[sizes - 1]) / (count - sizes)
        gains = sizes * np.log(mean / before) + (count - sizes) * np.log(mean / after)
        if len(gains) and gains[best := gains.argmax()] > threshold:
            ratio, cut = before[best] / after[best], spell.start + int(sizes[best])
            if max(ratio, 1 / ratio) > LEAST_RATIO:
                spells += [slice(spell.start, cut), slice(cut, spell.stop)]
    return variances
