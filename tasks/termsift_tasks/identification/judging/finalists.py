"""The models from which a committee is drawn, and how each is rated.

A fold chooses terms and fits them without one block of rows, and rates them by their free runs on
that block. Least squares gives models of many sizes, and the best are fitted again to their free
runs. Linear models of rising order are fitted so too, and others are grown from them on that error.
"""

import bisect
import functools
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from termsift_tasks.algebra.problems import take_rows
from termsift_tasks.arrays import Floats, Ints
from termsift_tasks.identification.estimate import OutputTask, Subset, weighted
from termsift_tasks.identification.judging.free_runs import (
    free_run_errors,
    long_run_variance,
    with_smooth_starts,
)
from termsift_tasks.identification.likelihood.fitter import Fitter, TriedModel
from termsift_tasks.identification.likelihood.whitening import NO_COLOUR
from termsift_tasks.search.forward import LOWEST_SCORE, StoppingRule, select_forward
from termsift_tasks.search.results import NO_TERM
from termsift_tasks.terms import Term
from termsift_tasks.threads import stop_if_abandoned

FOLDS = 3
HELD_OUT_SHARE = 0.6  # of the merit's logarithm. One block alone would be a noisy judge.
LARGEST, ROWS_PER_TERM = 80, 7  # terms of a finalist
PRIOR = 0.1  # the effect that a nonlinear term is expected to have, in the output's sds
MARGIN = 0.5  # of the output's range, beyond which a nonlinear run is clipped
UNCLIPPED = 1e6  # the same for a linear one, which may integrate
# These bound the work, and more of it gives the same errors.
SIZES, ORDERS, REFITTED, ITERATIONS, SEARCHED_ROWS = 12, (1, 2, 3, 4, 6, 8), 2, 6, 3000


class Finalist(NamedTuple):
    task: OutputTask  # on all the rows
    subset: Subset
    fits_free_run: bool
    held_out: float  # the mean squared error of its free run, on rows that it has not seen
    fitted: float  # the same on the others
    long_run: float  # their variance, allowing for their memory

    @property
    def merit(self) -> float:
        """A mean of its errors on unseen and on fitted rows, so that lower is better."""
        return self.held_out**HELD_OUT_SHARE * self.fitted ** (1 - HELD_OUT_SHARE)

    @property
    def terms(self) -> tuple[Term, ...]:
        return self.task.terms.placed_terms(self.subset.chosen)

    @property
    def is_linear(self) -> bool:
        return not self.task.terms.is_nonlinear[self.subset.chosen].any()


class Fold:
    """Sets of candidates for one output, with some of the samples that they share held out."""

    def __init__(
        self, tasks: Sequence[OutputTask], shared: Ints, held_out: Ints, start_map: Floats
    ) -> None:
        self.tasks, self.shared, self.held_out = tasks, shared, held_out
        self.is_held_out = np.isin(shared, held_out)
        self.ranked: list[Finalist] = []  # the best first, without those that diverge
        self._restarted = {id(t): with_smooth_starts(t, start_map, held_out) for t in tasks}
        self._trained = {id(task): self._without_block(task) for task in tasks}

    def search(self, dead_times: Sequence[int], fits_free_runs: bool) -> None:
        for task in self.tasks:
            trained = self.trained(task)
            self.rate(task, trained.least_squares(_forward_steps(trained)), False)
        if not fits_free_runs:
            return
        plain = self.ranked.copy()
        self.fit_linear_models(dead_times)
        for finalist in first_of_each(plain, _kind_and_size)[:REFITTED]:
            trial = fit_free_run(self._fitter(finalist.task), finalist.subset)
            self.rate(finalist.task, [trial.subset], True)
        for finalist in first_of_each(self.ranked, lambda other: _shape(other.task)):
            self._grow(finalist.task)

    def fit_linear_models(self, dead_times: Sequence[int]) -> None:
        """Fit and rate linear models of rising order, from least squares and the last one."""
        task = min(self.tasks, key=lambda other: (_shape(other), -other.recording.history))
        trained, best = self.trained(task), None
        for order in ORDERS:
            chosen = _linear_terms(trained, order, dead_times)
            if best and len(chosen) == len(best.chosen):
                break
            last = best and best.subset.carried_to(chosen)
            if trial := fit_linear_model(self._fitter(task), chosen, last):
                best = trial
                self.rate(task, [best.subset], True)

    def trained(self, task: OutputTask) -> OutputTask:
        return self._trained[id(task)]

    def rate(self, task: OutputTask, subsets: list[Subset], fits_free_run: bool) -> list[Finalist]:
        """Rate models by a run that passes through the block, and by one that starts there."""
        stop_if_abandoned()
        if not subsets:
            return []
        limits = limits_of(task, not task.terms.is_nonlinear.any())
        through = free_run_errors(task, subsets, None, limits)
        through = through[:, np.searchsorted(task.recording.samples, self.shared)]
        afresh = free_run_errors(self._restarted[id(task)], subsets, self.held_out, limits)
        held_out = np.square(np.hstack([through[:, self.is_held_out], afresh])).mean(axis=1)
        others = through[:, ~self.is_held_out]
        figures = zip(
            held_out, np.square(others).mean(axis=1), long_run_variance(others), strict=True
        )
        rated = [
            Finalist(task, subset, fits_free_run, *rating)
            for subset, rating in zip(subsets, figures, strict=True)
        ]
        for finalist in rated:
            if finalist.merit < np.inf:
                bisect.insort(self.ranked, finalist, key=lambda other: other.merit)
        return rated

    def ridge(self, task: OutputTask) -> float:
        """The less the best model explains, the more `Fitter` holds a nonlinear term back."""
        noise = min((best.long_run for best in self.ranked[:1]), default=0.0)
        return float(np.sqrt(noise / (task.moments[1] or 1)) / PRIOR)

    def _fitter(self, task: OutputTask) -> Fitter:
        return Fitter([self.trained(task)], "sensor", NO_COLOUR, ridge=self.ridge(task))

    def _grow(self, task: OutputTask) -> None:
        """Add terms to the best small linear model, which is stable and has the main dynamics."""
        places, fitter = task.terms.places, self._fitter(task)
        largest = max(SIZES, 3 * len(task.recording.values))
        seeds = (
            other
            for other in self.ranked
            if other.is_linear and other.fits_free_run and len(other.subset.chosen) <= largest
        )
        seed = next((other for other in seeds if all(term in places for term in other.terms)), None)
        if seed is None:
            return
        chosen = np.array([places[term] for term in seed.terms], np.int64)
        start = Subset(np.sort(chosen), seed.subset.coefficients[np.argsort(chosen)])
        trial: TriedModel | None = fit_free_run(fitter, start)
        lowest, misses = np.inf, 0
        while trial and trial.score < np.inf and misses < 2:
            fitter.ridge = self.ridge(task)
            if trial := fitter.grow(trial, 1 + len(trial.chosen) // 4, ITERATIONS):
                (finalist,) = self.rate(task, [trial.subset], True)
                misses = 0 if finalist.merit < 0.95 * lowest else misses + 1
                lowest = min(lowest, finalist.merit)

    def _without_block(self, task: OutputTask) -> OutputTask:
        """Each run keeps its first row, and so its start. Of very many rows, only some count."""
        recording = task.recording
        is_kept = ~np.isin(recording.samples, self.held_out)
        stride = max(int(is_kept.sum()) // (2 * SEARCHED_ROWS), 1)
        is_kept &= np.arange(len(is_kept)) % stride == 0
        is_kept[np.searchsorted(recording.samples, recording.runs(task.inputs_read)[:, 0])] = True
        trained = task.on_rows(np.flatnonzero(is_kept), recording.values)
        return trained.at_most(min(LARGEST, trained.rules.rows // ROWS_PER_TERM))


def folds_of(tasks: Sequence[OutputTask], start_map: Floats) -> list[Fold]:
    """Each holds out one of the successive blocks of the rows that all the tasks have."""
    tasks = [with_smooth_starts(task.with_hidden_lags(), start_map) for task in tasks]
    shared = functools.reduce(np.intersect1d, (task.recording.samples for task in tasks))
    return [Fold(tasks, shared, block, start_map) for block in np.array_split(shared, FOLDS)]


def fit_free_run(fitter: Fitter, start: Subset, iterations: int = ITERATIONS) -> TriedModel:
    """If the start diverges, with less and less of its feedback."""
    is_fed = (fitter.task.terms.arrays.signals[start.chosen] == fitter.task.output).any(axis=1)
    for share in (1, 0.9, 0.5, 0.0):
        weaker = Subset(start.chosen, start.coefficients * share**is_fed)
        if (trial := fitter.fit(weaker, np.ones(1), iterations=iterations)).score < np.inf:
            break
    return trial


def fit_linear_model(fitter: Fitter, chosen: Ints, like: Subset | None) -> TriedModel | None:
    """The best free run that is reached from least squares, and from a like model or slow ones.

    Least squares takes a slow plant for a quick one, if its sensor is noisy.
    """
    task = fitter.task
    starts = task.at_least(0).least_squares([chosen])
    if like and starts:
        starts.append(like.carried_to(starts[0].chosen))
    elif starts:
        chosen = starts[0].chosen
        is_fed = (task.terms.arrays.signals[chosen] == task.output).any(axis=1)
        latest, level = is_fed & (is_fed.cumsum() == 1), (chosen == 0) * task.moments[0]
        starts += [Subset(chosen, pole * latest + (1 - pole) * level) for pole in (0.9, 0.99)]
    trials = (fit_free_run(fitter, start, 3 * ITERATIONS) for start in starts)
    return min((t for t in trials if t.score < np.inf), key=lambda trial: trial.score, default=None)


def limits_of(task: OutputTask, is_linear: bool) -> Floats:
    target = task.problems.targets[0]
    margin = np.ptp(target) * (UNCLIPPED if is_linear else MARGIN)
    return np.array([target.min() - margin, target.max() + margin])


def first_of_each(
    finalists: Iterable[Finalist], key: Callable[[Finalist], Hashable], count: int = 1
) -> list[Finalist]:
    seen: list[Hashable] = []
    kept = []
    for finalist in finalists:
        seen.append(key(finalist))
        kept += [finalist] * (seen.count(seen[-1]) <= count)
    return kept


def _forward_steps(task: OutputTask) -> Iterator[Ints]:
    """Forward selection begins with the dominant dynamics."""
    problems, rules = weighted(task.problems, task.roots), task.rules
    if rules.rows >= 2 * SEARCHED_ROWS:
        rows = np.arange(0, rules.rows, rules.rows // SEARCHED_ROWS)
        problems, rules = take_rows(problems, rows[None]), rules._replace(rows=len(rows))
    entered = select_forward(problems, rules, StoppingRule(LOWEST_SCORE, True))[1].terms[0]
    entered = entered[entered != NO_TERM]
    yield np.union1d(rules.forced, np.flatnonzero(rules.free[:1]))  # the mean
    for size in np.unique(np.geomspace(1, max(len(entered), 1), SIZES).round().astype(int)):
        yield np.concatenate([rules.forced, entered[:size]])


def _linear_terms(task: OutputTask, order: int, dead_times: Sequence[int]) -> Ints:
    """The constant, and each signal's first lags, which for an input follow its dead time."""
    is_linear, arrays = task.rules.offered & ~task.terms.is_nonlinear, task.terms.arrays
    signals, lags = arrays.signals[:, -1], arrays.lags[:, -1]
    chosen = [task.rules.forced, np.flatnonzero(is_linear[:1])]
    for signal in task.terms.signals_read:
        first = dead_times[signal - task.outputs] if dead_times and signal >= task.outputs else 0
        lagged = np.flatnonzero(is_linear & (signals == signal) & (lags >= first))
        chosen.append(lagged[: order + (len(lagged) > 0 and lags[lagged[0]] == 0)])
    return np.unique(np.concatenate(chosen))


def _kind_and_size(finalist: Finalist) -> Hashable:
    return id(finalist.task), len(finalist.subset.chosen).bit_length()


def _shape(task: OutputTask) -> tuple[bool, int]:
    """Whether its candidates have functions such as hinges, and their degree."""
    return bool(task.terms.arrays.functions.any()), task.catalogue.highest_degree
