"""Score chosen models and their paths against the truth."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from termsift_tasks.algebra import vectors
from termsift_tasks.arrays import Flags, Floats, Ints
from termsift_tasks.jit import kernel
from termsift_tasks.search.results import NO_TERM, Paths

FROM_COUNTS = ("model_size", "false_discovery")


class Truth(NamedTuple):
    """Each array has a row for each replication, or one for all."""

    among_candidates: Flags
    size: Ints  # with the true terms that are not candidates
    coefficients: Floats  # by candidate
    unoffered_squares: float  # of the coefficients of those that are not candidates


class TermScores(NamedTuple):
    """Each model's scores. A forced term that is not true counts as neither chosen nor spurious."""

    missed: Ints
    spurious: Ints
    term_precision: Floats  # 1 if nothing is chosen
    term_recall: Floats  # 1 if nothing is true
    f1: Floats
    coefficient_error: Floats


def truth_among(candidates: Sequence[str], true_terms: Mapping[str, float]) -> Truth:
    """Return the true coefficients, placed among the candidates by name."""
    unoffered = sorted(true_terms.keys() - set(candidates))
    return Truth(
        np.array([[name in true_terms for name in candidates]]),
        np.array([len(true_terms)]),
        np.array([[true_terms.get(name, 0) for name in candidates]], float),
        float(sum(true_terms[name] ** 2 for name in unoffered)),
    )


def truth_by_replication(coefficients: Floats) -> Truth:
    """Make the truth from coefficients of shape (replications, candidates)."""
    return Truth(coefficients != 0, np.count_nonzero(coefficients, axis=1), coefficients, 0.0)


def from_counts(true_size: Ints, missed: Ints, spurious: Ints) -> dict[str, Any]:
    """Return the measures named in `FROM_COUNTS`."""
    chosen = true_size - missed + spurious
    return {"model_size": chosen, "false_discovery": spurious / np.maximum(chosen, 1)}


@kernel
def score_terms(selected: Flags, coefficients: Floats, free: Flags, truth: Truth) -> TermScores:
    """Compare each model with the truth."""
    count = len(selected)
    counts, shares = np.empty((2, count), np.int64), np.empty((4, count))
    scores = TermScores(counts[0], counts[1], shares[0], shares[1], shares[2], shares[3])
    for index in range(count):
        row = min(index, len(truth.size) - 1)
        found, spurious, squares, size = 0, 0, truth.unoffered_squares, truth.size[row]
        for j in range(len(free)):
            found += selected[index, j] and truth.among_candidates[row, j]
            spurious += selected[index, j] and free[j] and not truth.among_candidates[row, j]
            squares += (coefficients[index, j] - truth.coefficients[row, j]) ** 2
        chosen = found + spurious
        scores.missed[index], scores.spurious[index] = size - found, spurious
        scores.term_precision[index] = found / chosen if chosen else 1.0
        scores.term_recall[index] = found / size if size else 1.0
        scores.f1[index] = 2 * found / (chosen + size) if chosen + size else 1.0
        scores.coefficient_error[index] = math.sqrt(squares)
    return scores


@kernel
def entries(paths: Paths, forced: Ints, truth: Truth) -> tuple[Ints, Floats, Ints]:
    """Return each term's step of entry and the RSS after it, and the steps to the truth."""
    shape = (len(paths.terms), truth.among_candidates.shape[1])
    steps, rss, to_truth = np.full(shape, -1), np.full(shape, np.nan), np.full(shape[0], -1)
    for index in range(shape[0]):
        row = min(index, len(truth.size) - 1)
        wanting = truth.size[row]
        for j in forced:
            steps[index, j], rss[index, j] = 0, paths.rss[index, 0]
            wanting -= truth.among_candidates[row, j]
        for step in range(paths.terms.shape[1]):
            j = paths.terms[index, step]
            if j != NO_TERM:
                steps[index, j], rss[index, j] = step, paths.rss[index, step]
                wanting -= truth.among_candidates[row, j]
            if wanting == 0 and to_truth[index] < 0:
                to_truth[index] = step
    return steps, rss, to_truth


@kernel
def total_squares(targets: Floats) -> Floats:
    """Return each target's sum of squares about its mean."""
    totals, centred = np.empty(len(targets)), np.empty(targets.shape[1])
    for index in range(len(targets)):
        mean = vectors.total(targets[index]) / len(centred)
        for row in range(len(centred)):
            centred[row] = targets[index, row] - mean
        totals[index] = vectors.dot(centred, centred)
    return totals


def optimality_gap(score: Floats, exact_score: Floats, proven: Ints) -> Floats:
    """Give how far each score is above an exact method's, or NaN where that is not proven."""
    return np.where(proven == 1, np.maximum(score - exact_score, 0), np.nan)
