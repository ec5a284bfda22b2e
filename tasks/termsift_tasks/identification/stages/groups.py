"""Rows that share an error with the others of their group, as those of one subject do.

Any column that differs between the groups seems to explain such a random intercept. Taking a part
of each group's mean off its rows leaves white errors, and so a plain selection again.
"""

import math

import numpy as np

from termsift_tasks.algebra.least_squares import least_squares
from termsift_tasks.algebra.limits import solve_within_limits
from termsift_tasks.algebra.problems import stored_columns, window_problems
from termsift_tasks.algebra.qr import SMALLEST_RSS
from termsift_tasks.arrays import Floats, Ints
from termsift_tasks.identification.estimate import Estimate, OutputTask, weighted
from termsift_tasks.models.model import Noise

ROUNDS = 5
TABLE_VALUES = 2**23
FEWEST_LISTED = 200  # candidates
RATIOS = np.exp(np.arange(-6, 20.1, 0.25))  # of the shared error's variance to a row's own
SHARING_PENALTY = 2.0  # in the criterion's units


def allow_for_groups(estimate: Estimate) -> Estimate:
    """Search again with an error for each group, and keep whichever model scores better."""
    task = estimate.task
    if task.groups is None or estimate.is_exact:
        return estimate
    groups = _Groups(task, task.groups[task.recording.samples])
    if not 1 < len(groups.weights) < task.rules.rows:
        return estimate
    found = [estimate]
    # False terms may have taken up the shared errors, so one start has no terms.
    for chosen in (task.rules.forced, estimate.chosen):
        fitted = groups.fit(chosen)
        for _ in range(ROUNDS):
            better = groups.fit(groups.search(fitted))
            is_settled, fitted = np.array_equal(fitted.chosen, better.chosen), better
            found.append(fitted)
            if is_settled:
                break
    best = min(found, key=lambda model: model.score)
    return best._replace(alternatives=estimate.alternatives)


class _Groups:
    def __init__(self, task: OutputTask, labels: Ints) -> None:
        self.task, self.problems = task, weighted(task.problems, task.roots)
        self.groups = np.unique(labels, return_inverse=True)[1]
        roots = np.ones(len(labels)) if task.roots is None else task.roots
        self.mean_weight = float(np.square(roots).mean())
        weights = np.bincount(self.groups, roots**2)
        self.weights = weights / self.mean_weight
        self.directions = roots / np.sqrt(weights)[self.groups]  # of length 1 in each group

    def fit(self, chosen: Ints) -> Estimate:
        """Maximise the likelihood, in turns over the coefficients and the variances' ratio."""
        task, rows, target = self.task, self.task.rules.rows, self.problems.targets[0]
        columns, ratio = stored_columns(self.problems, 0, chosen), 1.0
        for _ in range(4 * ROUNDS):
            regression = self._whitened(columns, ratio), self._whitened(target, ratio)
            fit = least_squares(*regression)
            if task.rules.at_limits(chosen, fit.coefficients).any():
                fit.coefficients[:] = solve_within_limits(
                    *regression, *task.rules.limits_of(chosen)
                )
            errors = target - np.einsum("k,kt->t", fit.coefficients, columns)
            last, ratio = ratio, self._likeliest_ratio(errors)
            if ratio == last:
                break
        whitened = self._whitened(errors, ratio)
        rss = float(np.square(whitened).sum())
        score = task.score(chosen, rss) + np.log1p(ratio * self.weights).sum() + SHARING_PENALTY
        own_sd = math.sqrt(rss / self.mean_weight / max(rows - len(chosen), 1))
        return Estimate(
            task,
            chosen,
            fit.coefficients,
            rss,
            float(score),
            noise=Noise(sd=own_sd * math.sqrt(1 + ratio), white_sd=own_sd),
            whitened=whitened,
            covariance=fit.covariance,
            shared_sd=own_sd * math.sqrt(ratio),
        )

    def search(self, last: Estimate) -> Ints:
        """The best terms under this model's noise."""
        rules, ratio = self.task.rules, (last.shared_sd / (last.noise.white_sd or 1)) ** 2
        listed = self._shortlist(last, ratio)
        table = self._whitened(stored_columns(self.problems, 0, listed), ratio)
        target = self._whitened(self.problems.targets, ratio)
        offsets = np.arange(len(listed))[:, None] * rules.rows
        narrow = self.task._replace(
            problems=window_problems(table[None], offsets, target),
            rules=rules.narrowed(listed),
            roots=None,
        )
        return listed[narrow.search().chosen]

    def _shortlist(self, last: Estimate, ratio: float) -> Ints:
        """All the candidates, or if they cannot be stored, those most like the model's errors."""
        rules = self.task.rules
        offered, width = np.flatnonzero(rules.offered), TABLE_VALUES // rules.rows + FEWEST_LISTED
        if len(offered) <= width:
            return offered
        likeness = []
        for some in np.array_split(offered, -(-len(offered) // width)):
            table = self._whitened(stored_columns(self.problems, 0, some), ratio)
            squares = np.maximum(table.var(axis=1), SMALLEST_RSS)
            likeness.append(np.einsum("kt,t->k", table, last.errors()) ** 2 / squares)
        best = offered[np.argsort(-np.concatenate(likeness), kind="stable")[:width]]
        return np.unique(np.concatenate([offered[:1], best, last.chosen, rules.forced]))

    def _likeliest_ratio(self, errors: Floats) -> float:
        between = np.bincount(self.groups, self.directions * errors)
        within = np.square(errors - self.directions * between[self.groups]).sum()
        costs = [
            len(errors) * math.log(max(within + (between**2 / spread).sum(), SMALLEST_RSS))
            + np.log(spread).sum()
            for spread in (1 + ratio * self.weights for ratio in RATIOS)
        ]
        return float(RATIOS[np.argmin(costs)])

    def _whitened(self, series: Floats, ratio: float) -> Floats:
        """Take what each group shares out of the values along the last axis."""
        shares, whitened = 1 - (1 + ratio * self.weights) ** -0.5, series.copy()
        for column in np.atleast_2d(whitened):
            between = np.bincount(self.groups, self.directions * column)
            column -= self.directions * (shares * between)[self.groups]
        return whitened


def group_means(table: Floats, labels: Ints) -> Floats:
    """Replace each value by its signal's mean over the rows with the same label."""
    groups = np.unique(labels, return_inverse=True)[1]
    sums = np.array([np.bincount(groups, column) for column in table]).reshape(-1, groups.max() + 1)
    return (sums / np.bincount(groups))[:, groups]
