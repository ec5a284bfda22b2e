"""The models that go into a contest of free runs, and how each is rated.

They are fitted to the earlier rows and rated on the later ones. Least squares gives models of many
sizes. The best are fitted again to their free runs, and some are grown on that error.
"""

import math
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from termsift_tasks.arrays import Floats, Ints
from termsift_tasks.identification.estimate import Subset, Task, weighted
from termsift_tasks.identification.fitter import Fitter, Trial
from termsift_tasks.identification.free_runs import anchored, free_run_errors, stays_bounded
from termsift_tasks.identification.whitening import NO_COLOUR
from termsift_tasks.search.forward import LOWEST_SCORE, Stop, select_forward
from termsift_tasks.search.results import NO_TERM

LARGEST_FINALIST, ROWS_PER_TERM = 80, 7
SIZES = 16  # of forward selection's steps, evenly spaced in the logarithm
REFITTED, GROWN, CHECKED = 4, 2, 16  # how many of the best
LARGEST_SEARCH = 500_000  # rows times candidates, beyond which forward selection must do
LARGEST_SEED = 8  # terms, from which to grow
ITERATIONS = 6
HOPELESS_SIZE = 25  # terms, by which a grown model must have come near the best
PATIENCE = 2  # steps of growth that do not help
SWING, WIDE_SWING = 1.1, 1.3  # of the inputs, which a finalist must and should survive
FRAGILE = 2.0  # the factor on the mean squared error of one that does not
FAR_BEHIND = 2.0
HELD_OUT_SHARE = 0.4  # of the merit's logarithm
TERM_COST = 0.003  # so that a near tie goes to the smaller model, which is safer on new inputs
OPTIMISM = {False: 1.0, True: 2.0}  # by whether it was fitted to the free run


class Finalist(NamedTuple):
    task: Task  # on all the rows
    start: Subset
    fits_free_run: bool
    held_out: float  # the mean squared error of its free run on rows that it was not fitted to
    expected: float  # the same on all rows, corrected for the fit
    is_sturdy: bool = False  # known to stay bounded on the wide swing

    @property
    def merit(self) -> float:
        """Lower is better. One stretch of held-out rows alone would be a noisy judge."""
        if not self.expected < np.inf:
            return np.inf
        error = self.held_out**HELD_OUT_SHARE * self.expected ** (1 - HELD_OUT_SHARE)
        return error * (1 + TERM_COST * len(self.start.chosen))


class Contest:
    """Among sets of candidates for one output. `first` is the first sample that is held out."""

    def __init__(self, tasks: Sequence[Task], first: int) -> None:
        self.tasks, self.first = tasks, first
        self._earlier = {id(task): _earlier_rows(task, first) for task in tasks}
        self._anchor: Finalist | None = None

    def rate(self, task: Task, starts: list[Subset], fits_free_run: bool) -> list[Finalist]:
        held_out = np.square(free_run_errors(task, starts, self.first)).mean(axis=1)
        rows = zip(starts, held_out, _expected_errors(task, starts, fits_free_run), strict=True)
        return [Finalist(task, start, fits_free_run, *errors) for start, *errors in rows]

    def ranking(self) -> list[Finalist]:
        """The best few that stay bounded when they are fitted again, to all the rows."""
        ranked: list[Finalist] = []
        seen = set()
        for finalist in _by_merit(self._finalists()):
            task, chosen = finalist.task, finalist.start.chosen
            key = (finalist.fits_free_run, *(task.catalogue.names[j] for j in chosen))
            if len(ranked) == CHECKED or (ranked and finalist.merit > FAR_BEHIND * ranked[0].merit):
                break
            if key not in seen and (checked := self._on_all_rows(finalist)):
                ranked = _by_merit([*ranked, checked])
            seen.add(key)
        return ranked

    def _finalists(self) -> list[Finalist]:
        plain = []
        for task in self.tasks:
            earlier = self._earlier[id(task)]
            plain += self.rate(task, earlier.least_squares(subsets(earlier)), False)
        plain = _by_merit(plain)
        if not plain or plain[0].task.method.noise in ("white", "coloured"):
            return plain
        self._anchor = _best_bounded(plain)
        refitted = []
        for finalist in _first_of_each(plain, _kind)[:REFITTED]:
            trial = fit_free_run(self._fitter(finalist.task), finalist.start)
            refitted += self.rate(finalist.task, [trial.subset], True)
        nonlinear = [f for f in _by_merit(plain + refitted) if _degree(f) > 1] or plain
        for finalist in _first_of_each(nonlinear, _degree)[:GROWN]:
            leader = _best_bounded(plain + refitted) or plain[0]
            refitted += self._grown(finalist.task, leader.merit)
        return plain + refitted

    def _grown(self, task: Task, to_beat: float) -> Iterator[Finalist]:
        """From a small linear model, which is stable and has the dominant dynamics."""
        fitter, earlier = self._fitter(task), self._earlier[id(task)]
        linear = earlier.among(np.array(task.catalogue.degrees) <= 1) or earlier
        small = (terms for terms in forward_steps(linear) if len(terms) <= LARGEST_SEED)
        seeds = self.rate(task, earlier.least_squares(small), False)
        trials = [fit_free_run(fitter, seed.start) for seed in seeds[2:] or seeds]
        rated = _by_merit(self.rate(task, [trial.subset for trial in trials], True))
        trial: Trial | None = (
            fitter.fit(rated[0].start, np.ones(1), iterations=0) if rated else None
        )
        yield from rated
        lowest, misses = np.inf, 0
        while trial and misses < PATIENCE:
            if trial := fitter.grow(trial, 1 + len(trial.chosen) // 4, ITERATIONS):
                (finalist,) = self.rate(task, [trial.subset], True)
                misses = 0 if finalist.merit < 0.95 * lowest else misses + 1
                lowest = min(lowest, finalist.merit)
                yield finalist
                if len(trial.chosen) > HOPELESS_SIZE and lowest > FAR_BEHIND * to_beat:
                    return

    def _fitter(self, task: Task, on_all_rows: bool = False) -> Fitter:
        fitted = task if on_all_rows else self._earlier[id(task)]
        if self._anchor:
            fitted = anchored(fitted, self._anchor.task, self._anchor.start)
        return Fitter([fitted], "sensor", NO_COLOUR, trusts_start=True)

    def _on_all_rows(self, finalist: Finalist) -> Finalist | None:
        task, start = finalist.task, finalist.start
        if finalist.fits_free_run:
            start = fit_free_run(self._fitter(task, on_all_rows=True), start).subset
        else:
            (start,) = task.least_squares([start.chosen])
        is_sturdy = stays_bounded(task, start, WIDE_SWING)
        if not (is_sturdy or stays_bounded(task, start, SWING)):
            return None
        (expected,) = _expected_errors(task, [start], finalist.fits_free_run)
        factor = 1 if is_sturdy else FRAGILE
        return finalist._replace(
            start=start,
            held_out=factor * finalist.held_out,
            expected=factor * expected,
            is_sturdy=is_sturdy,
        )


def fit_free_run(fitter: Fitter, start: Subset) -> Trial:
    """If the start diverges, with less and less of its feedback."""
    is_fed = (fitter.task.terms.arrays.signals[start.chosen] == fitter.task.output).any(axis=1)
    for share in (1, 0.9, 0.5, 0.0):
        weaker = Subset(start.chosen, start.coefficients * share**is_fed)
        if (trial := fitter.fit(weaker, np.ones(1), iterations=ITERATIONS)).score < np.inf:
            break
    return trial


def subsets(task: Task) -> Iterator[Ints]:
    """Forward selection's steps, which begin with the dominant dynamics, and the search's best."""
    yield np.union1d(task.rules.forced, np.flatnonzero(task.rules.free[:1]))  # the mean
    yield from forward_steps(task)
    if task.rules.rows * len(task.catalogue) <= LARGEST_SEARCH:
        winner = task.quickly().search()
        yield from (winner.chosen, *winner.met("by_size")[2:12:2])


def forward_steps(task: Task) -> Iterator[Ints]:
    problems = weighted(task.problems, task.roots)
    entered = select_forward(problems, task.rules, Stop(LOWEST_SCORE, True))[1].terms[0]
    entered = entered[entered != NO_TERM]
    for size in np.unique(np.geomspace(1, max(len(entered), 1), SIZES).round().astype(int)):
        yield np.concatenate([task.rules.forced, entered[:size]])


def _expected_errors(task: Task, starts: list[Subset], fits_free_run: bool) -> Floats:
    """The free runs' mean squares on all rows, raised by what fitting them may have taken off.

    That is Akaike's correction, for as many rows as the errors have independent stretches.
    """
    errors = free_run_errors(task, starts)
    squares, rows = np.square(errors).mean(axis=1), errors.shape[1]
    length = min(2 * math.isqrt(rows), rows)
    blocks = errors[:, : rows - rows % length].reshape(len(errors), rows // length, length)
    memory = np.fmax(length * np.square(blocks.mean(axis=2)).mean(axis=1) / squares, 1)
    sizes = np.array([len(start.chosen) for start in starts])
    return squares * np.exp(OPTIMISM[fits_free_run] * sizes * memory / rows)


def _earlier_rows(task: Task, first: int) -> Task:
    earlier = task.on_rows(np.flatnonzero(task.recording.samples < first), task.recording.values)
    return earlier.at_most(min(LARGEST_FINALIST, earlier.rules.rows // ROWS_PER_TERM))


def _by_merit(finalists: list[Finalist]) -> list[Finalist]:
    return sorted((f for f in finalists if f.merit < np.inf), key=lambda finalist: finalist.merit)


def _best_bounded(finalists: list[Finalist]) -> Finalist | None:
    bounded = (f for f in _by_merit(finalists) if stays_bounded(f.task, f.start, WIDE_SWING))
    return next(bounded, None)


def _first_of_each(
    finalists: list[Finalist], key: Callable[[Finalist], Hashable]
) -> list[Finalist]:
    first: dict[Hashable, Finalist] = {}
    for finalist in finalists:
        first.setdefault(key(finalist), finalist)
    return list(first.values())


def _kind(finalist: Finalist) -> Hashable:
    """Its candidates and, roughly, its size."""
    return id(finalist.task), len(finalist.start.chosen).bit_length()


def _degree(finalist: Finalist) -> int:
    return finalist.task.catalogue.highest_degree
