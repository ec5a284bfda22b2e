"""Search for the terms and the noise model together.

Least squares assumes white noise inside the recursion. Under any other, the lagged outputs
correlate with the error, and false terms are significant however strict the criterion. So several
models are fitted under the other noise models, and the best are improved. The lowest score wins.
"""

import math
from collections.abc import Iterable

import numpy as np

from termsift_tasks.arrays import Ints
from termsift_tasks.errors import TermsiftError
from termsift_tasks.identification.estimate import SHORT, Estimate, OutputTask, Subset
from termsift_tasks.identification.likelihood.fitter import (
    FINAL_ITERATIONS,
    HOPELESS,
    NEAR,
    PLACES,
    Fitter,
    TriedModel,
)
from termsift_tasks.identification.likelihood.starts import lower_degrees, without_common_factors
from termsift_tasks.identification.likelihood.whitening import HIGHEST_ORDER, Orders, autoregression
from termsift_tasks.identification.stages.row_order import order_counts
from termsift_tasks.models.model import NOISE_MODELS
from termsift_tasks.term_set import TermSet

LARGEST_SMALL_START = 6  # terms
FIRST_ITERATIONS = 4
FEWEST_ROWS = 20  # to tell one noise model from another
# These are in the criterion's units.
COLOUR_PENALTY = 1.0
STRICT_COLOUR_PENALTY = 6.0  # where no lagged output competes to explain the colour
SMALLER_WITHIN, SENSOR_WITHIN = 40.0, 20.0  # of least squares, for a start to be worth improving
WHITE_RUN_WITHIN = 100.0  # the same for one whose free run has white errors
FAR = 0.5  # for each row


def search_noise_models(estimate: Estimate) -> Estimate:
    """Return a model that beats the winner under white noise, or else that winner."""
    task = estimate.task.with_hidden_lags()
    is_auto, is_whole = task.method.noise == "auto", not (task.feeds_back() and task.lacks_outputs)
    if is_auto and (task.rules.rows < FEWEST_ROWS or (is_whole and _shows_no_colour(estimate))):
        return estimate
    if is_auto and estimate.is_exact and task is not estimate.task:
        return estimate
    to_beat = estimate.score if is_auto and is_whole else np.inf
    search = _Search(estimate, _fitters([task]), to_beat)
    search.fit_first_starts()
    if search.to_beat == np.inf or search.casts_doubt():
        search.improve()
    if found := _best_estimates(search.trials, to_beat):
        return found[0]._replace(alternatives=estimate.alternatives, beaten=(estimate,))
    if is_auto:
        return estimate
    raise TermsiftError(f'No model can be fitted with noise = "{task.method.noise}". Use auto.')


def search_together(apart: list[Estimate]) -> list[Estimate]:
    """Improve several outputs' equations, each fitted to the others' measured values.

    Those carry noise that the plant never saw. So the search goes on with all of them hidden.
    """
    tasks, is_auto = [estimate.task for estimate in apart], apart[0].task.method.noise == "auto"
    fitters = [fitter for fitter in _fitters(tasks) if fitter.place != "inside"]
    if not fitters or any(estimate.is_exact or len(estimate.chosen) > SHORT for estimate in apart):
        return apart
    to_beat = sum(estimate.score for estimate in apart) if is_auto else np.inf
    variances, trials = np.array([estimate.sized_noise().sd ** 2 for estimate in apart]), []
    # Alone, an output may have traded the others' noisy values for longer lags of its own.
    starts = [
        [estimate.subset for estimate in apart],
        [_smaller_start(estimate) for estimate in apart],
    ]
    is_other = any(not np.array_equal(a.chosen, b.chosen) for a, b in zip(*starts, strict=True))
    for subsets in starts[: 1 + is_other]:
        start = Subset(
            np.concatenate([i * fitters[0].candidates + e.chosen for i, e in enumerate(subsets)]),
            np.concatenate([e.coefficients for e in subsets]),
        )
        fitted = [fitter.fit(start, variances) for fitter in fitters]
        best = min(fitted, key=lambda trial: trial.score)
        trials += fitted
        if best.score < to_beat + FAR * len(best.fitter.data.samples):
            trials += _improved(best, fitters, to_beat)
    return _best_estimates(trials, to_beat) or apart


def _smaller_start(estimate: Estimate) -> Subset:
    """The best model by least squares that is smaller than this one, if another noise beat it."""
    met = [terms for white in estimate.beaten for terms in white.met("by_size")]
    small = [terms for terms in met if len(terms) < len(estimate.chosen)][-1:]
    return [*estimate.task.least_squares(small), estimate.subset][0]


def refitted(estimate: Estimate, task: OutputTask, iterations: int = FINAL_ITERATIONS) -> Estimate:
    """Fit the same terms under the same kind of noise to other rows."""
    noise, task = estimate.noise, task.with_hidden_lags()
    place = PLACES[NOISE_MODELS.index(noise.name) // 2]
    fitter = Fitter([task], place, _orders(task, noise.order, noise.order))
    trial = fitter.fit(estimate.subset, np.array([estimate.sized_noise().sd ** 2]))
    found = fitter.estimates(trial, iterations) if trial.score < np.inf else None
    if found:
        return found[0]._replace(
            has_changing_variance=estimate.has_changing_variance, alternatives=estimate.alternatives
        )
    plain = Estimate(task, *estimate.subset, 0.0, 0.0)
    rss = float(np.square(plain.errors()).sum())
    return plain._replace(rss=rss, score=task.score(plain.chosen, rss))


def with_terms(estimate: Estimate, terms: Ints) -> Estimate:
    """Other terms, fitted under its kind of noise."""
    return refitted(estimate._replace(**estimate.subset.carried_to(terms)._asdict()), estimate.task)


def drop_zero_terms(estimate: Estimate) -> Estimate:
    """Drop the terms that a limit holds at zero, unless they are forced."""
    is_kept = (estimate.coefficients != 0) | ~estimate.task.rules.free[estimate.chosen]
    return estimate if is_kept.all() else with_terms(estimate, estimate.chosen[is_kept])


def _best_estimates(trials: list[TriedModel], to_beat: float) -> list[Estimate] | None:
    for trial in sorted(trials, key=lambda trial: trial.score):
        if trial.score < to_beat and (to_beat == np.inf or _differs(trial)):
            found = trial.fitter.estimates(trial)
            if found and sum(estimate.score for estimate in found) < to_beat:
                return found
    return None


def _improved(trial: TriedModel, fitters: list[Fitter], to_beat: float) -> list[TriedModel]:
    """Improve a model under its own noise, and then under each other that comes near."""
    trials = [best := trial.fitter.improve(trial)]
    for other in fitters:
        if best.chosen.tobytes() not in other.expanded and best.score < np.inf:
            near = min(best.score, to_beat) + NEAR / 2
            moved = other.fit(best.subset, best, best.score + NEAR / 2)
            trials.append(other.improve(moved) if moved.score < near else moved)
            best = min(trials, key=lambda trial: trial.score)
    return trials


class _Search:
    def __init__(self, white: Estimate, fitters: list[Fitter], to_beat: float) -> None:
        self.white, self.task, self.fitters, self.to_beat = white, white.task, fitters, to_beat
        self.deflated = without_common_factors(self.task, white.chosen)
        self.trials: list[TriedModel] = []
        self._started: set[bytes] = set()

    @property
    def best(self) -> TriedModel:
        return min(self.trials, key=lambda trial: trial.score)

    def fit_first_starts(self) -> None:
        self._fit([self.white.chosen, *self.deflated])
        is_static = not self.task.feeds_back()
        if self.deflated or is_static or self.best.score < self.to_beat:
            largest = min(LARGEST_SMALL_START, len(self.white.chosen) - 1)
            self._fit(terms for terms in self.white.met("by_size")[::-1] if len(terms) <= largest)
        if is_static:
            self._fit([self.task.rules.forced])

    def casts_doubt(self) -> bool:
        """White errors do not clear the winner: delayed copies of its terms may whiten them."""
        white, task = self.white, self.task
        if self.deflated and max(task.catalogue.degrees[j] for j in white.chosen) > 1:
            return True
        for trial in self.trials:
            within = SMALLER_WITHIN if len(trial.chosen) < len(white.chosen) else 0.0
            if trial.fitter.place == "sensor" and not trial.order and task.feeds_back(trial.chosen):
                within = WHITE_RUN_WITHIN
            if trial.score < white.score + within:
                return True
        return task.feeds_back(white.chosen) and white.lead() < NEAR

    def improve(self) -> None:
        """The best start, and a second one if the result may still be a stand-in for the truth."""
        if self.best.score == np.inf:
            self._fit(lower_degrees(self.task, self.white.chosen), are_shrinking=False)
        if self.best.score == np.inf:
            return
        self._improve(self.best)
        lead = self.to_beat - self.best.score
        if (
            lead < SENSOR_WITHIN
            or self.best.is_filtered
            or without_common_factors(self.task, self.best.chosen)
        ):
            self._fit(lower_degrees(self.task, self.white.chosen), are_shrinking=False)
            best, terms = self.best, set(self.best.chosen.tolist())
            others = [
                trial
                for trial in self.trials
                if trial.chosen.tobytes() not in trial.fitter.expanded
                and (trial is best or not terms <= set(trial.chosen.tolist()))
                and trial.score < best.score + FAR * self.task.rules.rows
            ]
            if others:
                self._improve(min(others, key=lambda trial: trial.score))
        if self.best.fitter.place != "inside" and not self.task.inputs_read:
            self._fit_denoised(self.best)

    def _fit_denoised(self, best: TriedModel) -> None:
        """Many models follow one orbit, and no small step leads from one of them to another."""
        clean = best.fitter.denoised(best).at_most(min(len(best.chosen), LARGEST_SMALL_START))
        for start in clean.least_squares(clean.quickly().search().met("by_size")):
            if not np.array_equal(start.chosen, best.chosen):
                trial = best.fitter.fit(start, best, best.score + HOPELESS)
                if trial.score < self.best.score:
                    self._improve(trial)

    def _fit(self, subsets: Iterable[Ints], are_shrinking: bool = True) -> None:
        """Fit each new start. If they shrink, stop at the first that is far too small."""
        for start in self.task.least_squares(subsets):
            if start.chosen.tobytes() not in self._started:
                self._started.add(start.chosen.tobytes())
                lowest = min([self.to_beat, *(trial.score for trial in self.trials)])
                self.trials += (new := self._under_each_noise(start, lowest + HOPELESS))
                behind = float(min(trial.score for trial in new)) - float(lowest)
                if are_shrinking and FAR * self.task.rules.rows < behind < np.inf:
                    break

    def _under_each_noise(self, start: Subset, to_beat: float) -> list[TriedModel]:
        variance = np.array([self.white.rss / self.task.rules.rows / 2])
        trials: list[TriedModel] = []
        for fitter in self._contenders():
            # Both noises take longest, and are tried on the best model later. A start needs them
            # only to keep the filter on track: without an input, or where one alone diverges.
            is_both = fitter.place == "both"
            worst = max((trial.score for trial in trials), default=np.inf)
            if is_both and self.task.inputs_read and worst < np.inf:
                continue
            trials.append(fitter.fit(start, variance, to_beat, FIRST_ITERATIONS // (1 + is_both)))
        return trials

    def _contenders(self) -> list[Fitter]:
        """Once some noise beats white noise, those far behind it compare no more starts."""
        is_driven = self.task.feeds_back() and self.task.inputs_read
        if not (is_driven and self.trials and self.best.score < self.to_beat < np.inf):
            return self.fitters
        limit = self.best.score + HOPELESS
        near = {trial.fitter for trial in self.trials if trial.score < limit}
        return [fitter for fitter in self.fitters if fitter in near]

    def _improve(self, trial: TriedModel) -> None:
        self.trials += _improved(trial, self.fitters, min(self.best.score, self.to_beat))


def _orders(task: OutputTask, lowest: int, highest: int = HIGHEST_ORDER) -> Orders:
    penalty = COLOUR_PENALTY if task.feeds_back() else STRICT_COLOUR_PENALTY
    return Orders(lowest, highest, penalty, math.log(task.rules.rows))


def _fitters(tasks: list[OutputTask]) -> list[Fitter]:
    task, name = tasks[0], tasks[0].method.noise
    if name == "auto":
        inside = Fitter(
            tasks, "inside", _orders(task, 1 - (task.feeds_back() and task.lacks_outputs))
        )
        if not task.feeds_back():
            return [inside]
        sensor = Fitter(tasks, "sensor", _orders(task, 0), shared=inside)
        return [sensor, inside, Fitter(tasks, "both", _orders(task, 0, 0), shared=sensor)]
    place, is_coloured = PLACES[NOISE_MODELS.index(name) // 2], name.startswith("coloured")
    if place != "inside" and task.recording.history and not isinstance(task.candidates, TermSet):
        raise TermsiftError("Your own candidates cannot be simulated, as sensor noise needs.")
    return [Fitter(tasks, place, _orders(task, 1) if is_coloured else _orders(task, 0, 0))]


def _shows_no_colour(estimate: Estimate) -> bool:
    task, target = estimate.task, estimate.task.problems.targets[0]
    if estimate.is_exact:
        return True
    if task.feeds_back():
        return False
    samples, orders = task.recording.samples, _orders(task, 0)
    # False terms may have taken the colour out of the errors, but not out of the output.
    if not any(
        len(autoregression(x, samples, orders)[0])
        for x in (estimate.errors(), target - target.mean())
    ):
        return True
    return not order_counts(task)


def _differs(trial: TriedModel) -> bool:
    """A linear autoregression with coloured noise is only a longer one with white noise."""
    task = trial.fitter.task
    if not (task.feeds_back() and trial.order) or len(trial.fitter.tasks) > 1:
        return True
    signals = task.terms.arrays.signals[trial.chosen]
    is_linear = (
        not task.terms.arrays.functions[trial.chosen].any()
        and (signals >= -1).sum(axis=1).max(initial=0) <= 1
    )
    return not is_linear or bool(((signals >= -1) & (signals != task.output)).any())
