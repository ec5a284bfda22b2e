"""From the finalists of each fold to one output's panel, or to one equation that stands for it."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from termsift_tasks.algebra.least_squares import inverse_factor
from termsift_tasks.algebra.problems import stored_columns
from termsift_tasks.arrays import Floats
from termsift_tasks.identification.estimate import SHORT, Estimate, OutputTask, Subset
from termsift_tasks.identification.judging.finalists import (
    Finalist,
    Fold,
    first_of_each,
    fit_free_run,
    folds_of,
    limits_of,
)
from termsift_tasks.identification.judging.free_runs import (
    SMOOTHED_LAGS,
    SWING,
    free_run_errors,
    long_run_variance,
    measured_start_map,
    other_inputs,
)
from termsift_tasks.identification.likelihood.fitter import Fitter
from termsift_tasks.identification.likelihood.whitening import (
    HIGHEST_ORDER,
    NO_COLOUR,
    Orders,
    autoregression,
)
from termsift_tasks.identification.uncertainty import covariance
from termsift_tasks.models.committee import HeldOut, Member, Panel, vote_in_free_run
from termsift_tasks.models.kalman import DEEPEST
from termsift_tasks.models.model import Model, Noise
from termsift_tasks.recording import Recording
from termsift_tasks.terms import Term
from termsift_tasks.threads import side_by_side

SEATS = 5  # for each fold, besides its best linear model


class Ladder(NamedTuple):
    """Sets of candidates for one output, perhaps in signals of their own, and the way back."""

    tasks: Sequence[OutputTask]
    dead_times: Sequence[int] = ()
    restore: Callable[[Estimate], Estimate] = lambda estimate: estimate


class Election:
    """`winner` is the criterion's, whose errors bound the sensor's noise."""

    def __init__(self, winner: Estimate, ladder: Ladder) -> None:
        self.winner, self.ladder, task = winner, ladder, ladder.tasks[0]
        self.noise = float(np.square(winner.errors()).mean())
        self.start_map = measured_start_map(task.recording, task.output, SMOOTHED_LAGS, self.noise)
        self.folds = folds_of(ladder.tasks, self.start_map)
        self.fits_free_runs = task.method.noise not in ("white", "coloured")

    def search(self) -> bool:
        """Whether each fold found some model that can be run."""
        dead_times = self.ladder.dead_times
        side_by_side(lambda fold: fold.search(dead_times, self.fits_free_runs), self.folds)
        return all(map(self._seated, self.folds))

    def best_merit(self) -> float:
        return float(np.mean([fold.ranked[0].merit for fold in self.folds]))

    def panel(self) -> tuple[Estimate, Panel, HeldOut]:
        """Fit each fold's best again to all the rows. Return their leader, panel and errors."""
        weights: dict[tuple[Any, ...], float] = {}
        seats: dict[tuple[Any, ...], tuple[Finalist, Fold]] = {}
        for fold in self.folds:
            for finalist, weight in self._weighted(fold):
                key = finalist.fits_free_run, *finalist.terms
                seats.setdefault(key, (finalist, fold))
                weights[key] = weights.get(key, 0.0) + weight
        refitted = side_by_side(lambda seat: self._on_all_rows(*seat), list(seats.values()))
        elected = dict(zip(seats, refitted, strict=True))
        ranking = sorted(elected, key=lambda key: self._standing(key[1:], weights[key]))
        estimates = [self.ladder.restore(elected[key]) for key in ranking[1:]]
        estimates.insert(0, self.ladder.restore(_with_covariance(elected[ranking[0]])))
        members = [
            _member(estimate, weights[key])
            for estimate, key in zip(estimates, ranking, strict=True)
        ]
        # The criterion's winner is the best judge of the next step, whatever its free run does.
        if not self.winner.reads_other_outputs:
            members.append(_member(self.winner, 0.0))
        lag = max(estimate.task.recording.history for estimate in estimates)
        lag = (
            min(max(f.lag for m in members for term in m.equation.terms for f in term), lag)
            if any(any(m.equation.terms) for m in members)
            else 0
        )
        task = self.winner.task
        start_map = measured_start_map(task.recording, task.output, min(lag, DEEPEST), self.noise)
        held_out = self.held_out(self._committee_errors)
        return estimates[0], Panel(tuple(members), held_out.model, start_map), held_out

    def one_equation(self, panel: Panel, held_out: HeldOut) -> tuple[Estimate, HeldOut]:
        """The short finalist that keeps nearest to the data, and to the panel on other inputs."""
        task, output = self.winner.task, self.winner.task.output
        history = max(other.recording.history for other in (task, *self.ladder.tasks))
        whole = task.recording.with_samples(self.folds[0].shared, history)
        trial = Recording(other_inputs(whole, task.outputs, task.inputs, SWING), history)
        wanted, choices = vote_in_free_run(panel, trial, output).mean, []
        for fold in self.folds:
            allowed = [finalist for finalist in fold.ranked if _has_allowed_size(finalist)]
            is_sized = task.method.n_terms or task.method.max_terms
            short = [
                finalist for finalist in allowed if is_sized or len(finalist.subset.chosen) <= SHORT
            ]
            committee = np.square(self._committee_errors(fold)).mean()
            linear = [finalist for finalist in allowed if finalist.is_linear][:1]
            for finalist in [*(short or allowed)[:SEATS], *linear]:
                estimate = self._on_all_rows(finalist, fold)
                run = Model.of_one(self.ladder.restore(estimate).equation, output, task.outputs)
                strays = np.square(run.predict(trial, None)[output] - wanted).mean()
                error = np.square(free_run_errors(estimate.task, [estimate.subset])).mean()
                cost = max(finalist.held_out / committee, 1) if committee else 1
                choices.append((np.nan_to_num(error + strays, nan=np.inf), cost, estimate))
        _, cost, best = min(choices, key=lambda choice: choice[0])
        errors = held_out._replace(model=cost * held_out.model, committee=held_out.model)
        return self.ladder.restore(_with_covariance(best)), errors

    def held_out(self, errors_of: Callable[[Fold], Floats]) -> HeldOut:
        """Set a model's held-out errors beside those of the best linear model and the mean."""
        squares = np.zeros(3)
        for fold in self.folds:
            task = fold.tasks[0]
            linear = next(
                (finalist.held_out for finalist in fold.ranked if finalist.is_linear), np.nan
            )
            mean = task.recording.values[task.output, fold.held_out] - fold.trained(task).moments[0]
            squares += np.square(errors_of(fold)).mean(), linear, np.square(mean).mean()
        return HeldOut(*(squares / len(self.folds)).tolist())

    def _standing(self, terms: Sequence[Term], weight: float) -> tuple[float, ...]:
        """The member for which this is lowest leads."""
        return -weight, len(terms)

    def _seated(self, fold: Fold) -> list[Finalist]:
        """No set of candidates gets more than two seats for one way of fitting."""
        ranked = fold.ranked
        if not any(map(_has_allowed_size, ranked)):
            return []
        varied = first_of_each(
            ranked, lambda finalist: (id(finalist.task), finalist.fits_free_run), 2
        )
        seated = (varied if len(fold.tasks) > 1 else ranked)[:SEATS]
        linear = [finalist for finalist in ranked if finalist.is_linear][:1]
        return seated if any(finalist.is_linear for finalist in seated) else seated + linear

    def _weighted(self, fold: Fold) -> list[tuple[Finalist, float]]:
        """Blocks differ in difficulty, so each finalist is weighed against the best of its fold."""
        seated = self._seated(fold)
        return [
            (finalist, ((seated[0].merit + 1e-300) / (finalist.merit + 1e-300)) ** 2)
            for finalist in seated
        ]

    def _committee_errors(self, fold: Fold) -> Floats:
        """Run one fold's members as they are, on the block that they have not seen."""
        members = tuple(
            _member(
                Estimate(
                    fold.trained(finalist.task), *finalist.subset, 0.0, 0.0, noise=Noise(sd=0.0)
                ),
                weight,
                False,
            )
            for finalist, weight in self._weighted(fold)
        )
        task = max(fold.tasks, key=lambda other: other.recording.history)
        history = task.recording.history
        runs = task.recording.with_samples(fold.held_out).runs(task.inputs_read)
        block = task.recording.with_samples(np.concatenate([np.arange(*run) for run in runs]))
        start_map = measured_start_map(block, task.output, min(history, DEEPEST), self.noise)
        run = vote_in_free_run(Panel(members, 0.0, start_map), block, task.output).mean
        return (run - block.target(task.output))[np.searchsorted(block.samples, fold.held_out)]

    def _on_all_rows(self, finalist: Finalist, fold: Fold) -> Estimate:
        task, subset = finalist.task, finalist.subset
        if finalist.fits_free_run:
            fitter = Fitter([task], "sensor", NO_COLOUR, ridge=fold.ridge(task))
            trial = fit_free_run(fitter, subset, 3)
            subset = trial.subset if trial.score < np.inf else subset
        else:
            (subset,) = task.at_least(0).least_squares([subset.chosen])
        return _with_noise(task, subset, limits_of(task, finalist.is_linear))


def spread_of(estimate: Estimate) -> Floats:
    """Return the matrix `Member.spread`, from which the leverages of its terms follow."""
    columns = stored_columns(estimate.task.problems, 0, estimate.chosen)
    return inverse_factor(columns) * math.sqrt(columns.shape[1] / max(len(columns), 1))


def _has_allowed_size(finalist: Finalist) -> bool:
    rules = finalist.task.rules
    return rules.min_size <= len(finalist.subset.chosen) <= rules.max_size


def _with_noise(task: OutputTask, subset: Subset, limits: Floats) -> Estimate:
    """White inside the equation, or coloured at the sensor if that predicts better."""
    white = Estimate(task, *subset, 0.0, 0.0)
    rss = float(np.square(white.errors()).sum())
    white = white._replace(rss=rss, score=task.score(subset.chosen, rss))
    (errors,) = free_run_errors(task, [subset], None, limits)
    if task.method.noise == "white" or not np.isfinite(errors).all():
        return white
    orders = Orders(0, HIGHEST_ORDER, 0.0, math.log(task.rules.rows))
    colour, whitened = autoregression(-errors, task.recording.samples, orders)
    rss = float(np.square(whitened).sum())
    if rss >= white.rss and not task.method.noise.endswith("sensor"):
        return white
    sds = np.sqrt([np.square(errors).mean(), rss / len(errors)]).tolist()
    noise = Noise(autoregression=colour, sensor_share=1.0, sd=sds[0], white_sd=sds[1])
    score = task.score(subset.chosen, rss)
    return white._replace(noise=noise, whitened=whitened, rss=rss, score=score)


def _with_covariance(estimate: Estimate) -> Estimate:
    """Add the covariance of a fit to the free run, widened for the memory of its errors."""
    fitter = Fitter([estimate.task], "sensor", NO_COLOUR, ridge=0.0)
    trial = fitter.fit(estimate.subset, np.ones(1), iterations=0)
    if trial.score == np.inf or not (found := fitter.estimates(trial, 0)):
        return estimate._replace(covariance=np.full((len(estimate.chosen),) * 2, np.nan))
    errors = found[0].errors()
    memory = long_run_variance(errors) / (np.square(errors).mean() or 1)
    return estimate._replace(covariance=memory * covariance(found[0]))


def _member(estimate: Estimate, weight: float, predicts: bool = True) -> Member:
    task, equation = estimate.task, estimate.equation
    spread = spread_of(estimate)
    limits = limits_of(task, not task.terms.is_nonlinear[estimate.chosen].any())
    if not predicts:
        return Member(equation, weight, limits, spread)
    # Akaike's correction, since these rows were fitted.
    error = np.square(estimate.errors()).mean() * math.exp(2 * len(spread) / task.rules.rows)
    return Member(equation, weight, limits, spread, float(error))
