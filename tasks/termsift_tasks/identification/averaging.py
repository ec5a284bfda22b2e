"""One model from several finalists that simulate about equally well.

Which of them comes first is largely chance, and their errors on new inputs partly cancel. All are
sums of terms, so the mean of their equations is one too.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from termsift_tasks.arrays import Floats
from termsift_tasks.catalogue import Catalogue
from termsift_tasks.identification.estimate import Estimate, Subset, Task
from termsift_tasks.identification.finalists import SWING, WIDE_SWING, Finalist, forward_steps
from termsift_tasks.identification.free_runs import free_run_errors, stays_bounded
from termsift_tasks.term_set import TermSet
from termsift_tasks.terms import CONSTANT

# As shares of the free run's mean squared error:
TOLERATED = 0.3  # what a further member may add to it
NEGLIGIBLE = 0.02  # how far the run may move when terms are dropped


class Average(NamedTuple):
    task: Task
    start: Subset
    members: int


def average(ranked: list[Finalist]) -> Average | None:
    """Of the best and of each other that does it little harm. None if the size is fixed."""
    if len(ranked) < 2 or ranked[0].task.rules.min_size:
        return None
    task = _joint_task(ranked)
    members, lowest = np.empty((0, len(task.catalogue))), np.inf
    for finalist in ranked:
        names, coefficients = finalist.task.catalogue.names, np.zeros(len(task.catalogue))
        places = [task.catalogue.places[names[j]] for j in finalist.start.chosen]
        coefficients[places] = finalist.start.coefficients
        tried = np.vstack([members, coefficients])
        error = np.square(free_run_errors(task, [_mean(tried)])).mean()
        if error < (1 + TOLERATED) * lowest:
            members, lowest = tried, min(lowest, error)
    if len(members) < 2:
        return None
    start = _shortened(task, _mean(members), WIDE_SWING if ranked[0].is_sturdy else SWING)
    return start and Average(task, start, len(members))


def _mean(coefficients: Floats) -> Subset:
    chosen = np.flatnonzero(coefficients.any(axis=0))
    return Subset(chosen, coefficients[:, chosen].mean(axis=0))


def _joint_task(finalists: list[Finalist]) -> Task:
    """One whose candidates include all their terms. Only polynomials come in several sets."""
    tasks = [finalist.task for finalist in finalists]
    first = tasks[0]
    if all(task is first for task in tasks):
        return first
    named = {(): CONSTANT} | {
        task.terms.terms[j]: task.catalogue.names[j]
        for task, start, *_ in finalists
        for j in start.chosen
    }
    terms = sorted(named, key=lambda term: (len(term), term))
    longest = max(tasks, key=lambda task: task.recording.history)
    recording, candidates = longest.recording, TermSet(terms, longest.recording.history)
    names, degrees = tuple(named[term] for term in terms), tuple(map(len, terms))
    catalogue = Catalogue(names, degrees, recording.rows, terms)
    method = replace(first.method, exclude=())
    return longest._replace(
        candidates=candidates,
        problems=recording.problems(candidates, first.output),
        catalogue=catalogue,
        method=method,
        rules=method.rules(catalogue),
    )


def _shortened(task: Task, mean: Subset, swing: float) -> Subset | None:
    """The fewest of its terms, fitted to its own predictions, that run as it does."""
    predicted = Estimate(task, *mean, np.inf, np.inf).fitted()
    copying = task._replace(problems=task.problems._replace(targets=predicted[None]))
    copying = copying.among(np.isin(np.arange(len(task.catalogue)), mean.chosen)) or copying
    starts = copying.least_squares([*forward_steps(copying), mean.chosen])
    errors, *others = free_run_errors(task, [mean, *starts])
    for start, own in zip(starts, others, strict=True):
        is_alike = np.square(own - errors).sum() <= NEGLIGIBLE * np.square(errors).sum()
        if is_alike and stays_bounded(task, start, swing):
            return start
    return None
