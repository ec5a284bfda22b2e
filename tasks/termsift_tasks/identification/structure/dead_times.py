"""Each input's dead time, from a long linear model with the inputs' squares."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from termsift_tasks.arrays import Floats
from termsift_tasks.catalogue import plain_catalogue
from termsift_tasks.identification.estimate import OutputTask
from termsift_tasks.identification.judging.finalists import fit_linear_model
from termsift_tasks.identification.judging.free_runs import (
    SMOOTHED_LAGS,
    measured_start_map,
    with_smooth_starts,
)
from termsift_tasks.identification.likelihood.fitter import Fitter, TriedModel
from termsift_tasks.identification.likelihood.whitening import NO_COLOUR
from termsift_tasks.recording import Recording, held
from termsift_tasks.search.exchange import Exchange
from termsift_tasks.streams import Streams
from termsift_tasks.term_set import TermSet
from termsift_tasks.terms import Factor, Term

LONGEST_DEAD_TIME, SAMPLES_PER_DEAD_TIME = 500, 8
OUTPUT_LAGS = 24
MOST_ROWS = 4000
SHORT_DEAD_TIME = 3  # up to which every lag is offered
SCREEN = Exchange(criterion="ebic", effort=0.2, runners_up=0, constant="forced")


class Screening(NamedTuple):
    firsts: list[int]  # by input: the first lag to offer
    lags: set[Factor]  # those that stood out


def screen(
    recording: Recording,
    outputs: int,
    read: Sequence[int],
    controlled: Collection[int],
    streams: Streams,
) -> Screening:
    """An input that is `controlled` follows the outputs, so its present value is not offered.

    The recording's rows have the outputs' lags. Before those, a missing input is taken as held.
    """
    inputs = range(outputs, len(recording.values))
    longest = min(LONGEST_DEAD_TIME, recording.values.shape[1] // SAMPLES_PER_DEAD_TIME)
    if longest < 2:
        return Screening([1] * len(inputs), set())
    samples = recording.samples[:MOST_ROWS]
    values: Floats = held(recording.values[:, : samples[-1] + 1])
    values = np.pad(
        values - values[:, samples].mean(axis=1, keepdims=True), [(0, 0), (longest, 0)], "edge"
    )
    lagged = range(1, 1 + min(longest, recording.history))
    terms: list[Term] = [(), *((Factor(s, lag),) for s in range(outputs) for lag in lagged)]
    terms += [
        (Factor(s, lag),) * power
        for s in inputs
        if s in read
        for lag in range(s in controlled, longest + 1)
        for power in (1, 2)
    ]
    padded, candidates, lags = Recording(values, longest, samples), TermSet(terms, longest), set()
    rules = SCREEN.rules(plain_catalogue([""] * (len(terms) - 1), padded.rows))
    for output in range(outputs):
        selected = SCREEN.search(
            padded.problems(candidates, output), rules, streams
        ).models.selected
        lags |= {terms[j][0] for j in np.flatnonzero(selected[0]) if j}
    firsts = [min((f.lag for f in lags if f.signal == s), default=1) for s in inputs]
    # A dead time that is no whole number of samples shows weakly one lag earlier.
    return Screening(
        [0 if first == 0 else 1 if first <= SHORT_DEAD_TIME else first - 1 for first in firsts],
        lags,
    )


def by_free_run(task: OutputTask, firsts: Sequence[int]) -> list[int]:
    """Earlier dead times, where a model of second order then runs better.

    One step ahead, the slow start of a response is lost in the sensor's noise, and looks like more
    dead time. The task has the output's first two lags, and each input's up to one past its first.
    """
    noise = np.square(task.quickly().search().errors()).mean()
    task = with_smooth_starts(
        task.with_hidden_lags(),
        measured_start_map(task.recording, task.output, SMOOTHED_LAGS, noise),
    )
    fitter, places = Fitter([task], "sensor", NO_COLOUR, ridge=0.0), task.terms.places
    autoregressive = [0, *(places[(Factor(task.output, lag),)] for lag in (1, 2))]

    def fitted(lags: list[int], last: TriedModel | None) -> TriedModel | None:
        inputs = (places[(Factor(s, lag),)] for s, lag in zip(task.inputs, lags, strict=True))
        chosen = np.array([*autoregressive, *inputs])
        return fit_linear_model(fitter, chosen, last and last.subset._replace(chosen=chosen))

    lags = [first + 1 for first in firsts]
    best = fitted(lags, None)
    for i, first in enumerate(firsts):
        stride = first // 2 if first >= SHORT_DEAD_TIME else 0
        while best and len(best.chosen) == len(autoregressive) + len(lags) and stride:
            tried = [max(lag - stride, 1) if j == i else lag for j, lag in enumerate(lags)]
            if tried != lags and (trial := fitted(tried, best)) and trial.score < best.score:
                lags, best = tried, trial
            else:
                stride //= 2
    return [
        min(first, max(lag - 2, 1)) if lag <= first else first
        for first, lag in zip(firsts, lags, strict=True)
    ]
