"""Signals that vary little about a large level, such as temperatures in kelvin.

Their products are nearly multiples of one another, and a true term pays only together with all
that it multiplies out to. So the search is repeated about the signals' centres. Where
multiplying out would cost accuracy, the products keep them, as in `(y[t-1]-101325.1)^3`.
"""

import dataclasses
import math
from collections.abc import Sequence

import numpy as np

from termsift_tasks.algebra.problems import stored_columns
from termsift_tasks.arrays import Floats, Ints
from termsift_tasks.catalogue import Catalogue
from termsift_tasks.identification.estimate import Estimate, OutputTask
from termsift_tasks.identification.likelihood.starts import multiplied_out
from termsift_tasks.identification.stages.noise_search import with_terms
from termsift_tasks.identification.uncertainty import covariance
from termsift_tasks.models.shifts import shifted, without_shifts
from termsift_tasks.term_set import TermSet

LARGE_OFFSET = 3.0  # standard deviations
DOUBT = 10.0  # in the criterion's units
LARGEST_CANCELLATION = 1e7  # the products' sizes over the output's sd: about half of the digits


def search_without_offsets(estimates: list[Estimate], signals: Sequence[str]) -> list[Estimate]:
    """Search about the centres. Either all equations are multiplied out, or none is."""
    task = estimates[0].task
    if not task.catalogue.products or task.terms.arrays.functions.any():
        return estimates
    centres = large_centres(task)
    if not centres.any():
        return estimates
    centred = [_search_centred(estimate.task, centres) for estimate in estimates]
    plain = [
        estimate
        if estimate.is_exact and len(estimate.chosen) <= len(found.chosen)
        else _plain(estimate.task, found, centres)
        for estimate, found in zip(estimates, centred, strict=True)
    ]
    method = task.method
    if (
        any(estimate.task.method.names_terms for estimate in estimates)
        or method.n_terms
        or task.catalogue.highest_degree < 2
        or all(_loses_nothing(*pair, centres) for pair in zip(plain, centred, strict=True))
    ):
        return plain
    candidates, catalogue = shifted(task.terms, task.catalogue, centres, signals)
    return [
        with_shifted(estimate.task, candidates, catalogue).search(
            start=np.union1d(found.chosen, [0])
        )
        for estimate, found in zip(estimates, centred, strict=True)
    ]


def with_shifted(task: OutputTask, candidates: TermSet, catalogue: Catalogue) -> OutputTask:
    """Put centres into the products. The linear terms have none, so need the constant."""
    return task.with_constant()._replace(
        candidates=candidates,
        problems=task.recording.problems(candidates, task.output),
        catalogue=dataclasses.replace(catalogue, rows=task.catalogue.rows),
    )


def multiply_out(estimates: list[Estimate], plain: list[OutputTask]) -> list[Estimate]:
    """Write each equation in the plain candidates, if that loses no accuracy.

    Under its true noise a model may have shed the products that needed their centres.
    """
    if not estimates[0].task.keeps_centres:
        return estimates
    if len(estimates) == 1:
        estimates = [_completed(estimates[0])]
    multiplied = list(map(_in_plain_terms, estimates, plain, strict=True))
    is_whole = all(
        len(a.chosen) == len(b.chosen) for a, b in zip(estimates, multiplied, strict=True)
    )
    return multiplied if is_whole and all(map(_keeps_digits, multiplied)) else estimates


def size_without_offsets(estimate: Estimate) -> int:
    """How many of its terms are not there only because the offsets are multiplied out."""
    task = estimate.task
    if not (task.catalogue.products and (moved := np.flatnonzero(large_centres(task)).tolist())):
        return len(estimate.chosen)
    return len(_highest(task, estimate.chosen, moved))


def _highest(task: OutputTask, chosen: Ints, moved: list[int]) -> list[int]:
    """The terms that no other brings with it when these signals are offset."""
    brought = (np.setdiff1d(multiplied_out(task, j, moved), j) for j in chosen[:, None])
    return sorted(set(chosen.tolist()).difference(*(terms.tolist() for terms in brought)))


def _completed(estimate: Estimate) -> Estimate:
    """Add every term that another centre would bring, however small about this one.

    A term that only stood in for such small ones then goes.
    """
    task, arrays = estimate.task, estimate.task.terms.arrays
    moved = np.unique(arrays.signals[arrays.at[0] != 0]).tolist()
    terms = multiplied_out(task, estimate.chosen, moved)
    if estimate.is_exact or not len(estimate.chosen) < len(terms) <= task.rules.max_size:
        return estimate
    wider = with_terms(estimate, terms)
    highest = (j for j in _highest(task, terms, moved) if task.rules.free[j])
    needless = [j for j in highest if with_terms(wider, terms[terms != j]).score < wider.score]
    if needless:
        kept = estimate.chosen[estimate.chosen != needless[-1]]
        wider = with_terms(wider, multiplied_out(task, kept, moved))
    return wider._replace(beaten=estimate.beaten)


def _in_plain_terms(estimate: Estimate, plain: OutputTask) -> Estimate:
    centred, places = estimate.task, plain.terms.places
    parts = [without_shifts({term: 1.0}) for term in centred.terms.placed_terms(estimate.chosen)]
    terms = sorted({term for part in parts for term in part}, key=places.__getitem__)
    change = np.array([[part.get(term, 0.0) for term in terms] for part in parts])
    task = centred._replace(
        candidates=plain.candidates,
        problems=centred.recording.problems(plain.terms, centred.output),
        catalogue=plain.catalogue,
    )
    return estimate._replace(
        task=task,
        chosen=np.array([places[term] for term in terms]),
        coefficients=np.einsum("k,ki->i", estimate.coefficients, change),
        whitened=estimate.errors(),
        covariance=np.einsum("ki,kl,lj->ij", change, covariance(estimate), change),
    )


def _search_centred(task: OutputTask, centres: Floats) -> Estimate:
    centred = task.recording.with_values(task.recording.values - centres[:, None])
    rules = task.rules._replace(limits=np.empty((2, 0)))  # they are for the plain coefficients
    return task._replace(problems=centred.problems(task.terms, task.output), rules=rules).search()


def _plain(task: OutputTask, centred: Estimate, centres: Floats) -> Estimate:
    """The search in the user's own terms, from all that the centred model multiplies out to."""
    moved, signals = np.flatnonzero(centres), task.terms.arrays.signals
    terms = multiplied_out(task, centred.chosen, moved.tolist())
    # A factor that is nearly constant barely changes a product, and must not come for free.
    is_doubted = np.isin(signals, moved).any(axis=1) & ((signals >= 0).sum(axis=1) > 1)
    is_doubted[terms] = False
    penalties = task.rules.term_penalties + DOUBT * is_doubted
    return task._replace(rules=task.rules._replace(term_penalties=penalties)).search(start=terms)


def _loses_nothing(plain: Estimate, centred: Estimate, centres: Floats) -> bool:
    """Whether it fits as well, with no products that stand in for others or cancel their digits."""
    task = plain.task
    needed = multiplied_out(task, centred.chosen, np.flatnonzero(centres).tolist())
    fits = plain.is_exact or plain.score <= task.score(needed, centred.rss) + DOUBT
    return fits and _keeps_digits(plain)


def _keeps_digits(estimate: Estimate) -> bool:
    task = estimate.task
    sizes = abs(stored_columns(task.problems, 0, estimate.chosen)).mean(axis=1)
    products = (sizes * abs(estimate.coefficients))[task.terms.is_nonlinear[estimate.chosen]]
    return bool(products.sum() <= LARGEST_CANCELLATION * math.sqrt(task.moments[1]))


def large_centres(task: OutputTask) -> Floats:
    """Return each signal's median, rounded to suit its spread, or 0 if it is small."""
    known = task.recording.held[:, task.recording.samples]
    means = known.sum(axis=1) / known.shape[1]
    sds = np.sqrt(np.square(known - means[:, None]).sum(axis=1) / known.shape[1])
    centres = np.zeros(len(known))
    for signal in np.flatnonzero(abs(means) > LARGE_OFFSET * sds):
        low, median, high = np.quantile(known[signal], [0.1, 0.5, 0.9]).tolist()
        spread = high - low or sds[signal] or abs(median)
        centres[signal] = round(median, 1 - math.floor(math.log10(spread)))
    return centres
