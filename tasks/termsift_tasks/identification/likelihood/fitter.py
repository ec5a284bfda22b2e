"""Fit models under one place of the noise, and move from one model to better ones."""

import math
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

import numpy as np

from termsift_tasks.algebra.least_squares import inverse_gram, inverse_triangle, least_squares
from termsift_tasks.algebra.limits import solve_within_limits
from termsift_tasks.algebra.problems import Problems, window_problems
from termsift_tasks.algebra.qr import SMALLEST_RSS
from termsift_tasks.arrays import Floats, Ints
from termsift_tasks.identification.estimate import SHORT, Estimate, OutputTask, Subset
from termsift_tasks.identification.likelihood.descent import IterationLimits, descend
from termsift_tasks.identification.likelihood.linearized_fit import (
    LinearizedFit,
    Observations,
    new_fit,
)
from termsift_tasks.identification.likelihood.observations import (
    as_traced,
    hidden_lags,
    observations,
    without_starts,
)
from termsift_tasks.identification.likelihood.sensitivities import (
    LONGEST_STRIDE,
    linearized_table,
    promises,
)
from termsift_tasks.identification.likelihood.starts import without_common_factors
from termsift_tasks.identification.likelihood.whitening import Orders
from termsift_tasks.models.kalman import DEEPEST
from termsift_tasks.models.model import Noise
from termsift_tasks.search.forward import LOWEST_SCORE, StoppingRule, select_forward
from termsift_tasks.search.limited import fit_within_limits, write_model
from termsift_tasks.search.results import fit_subsets, padded_lists
from termsift_tasks.search.rules import Rules
from termsift_tasks.term_set import TermSet

# These are in the criterion's units.
SENSOR_PENALTY = 3.0  # so that white noise wins where the two cannot be told apart
ROUGH = 4.0  # for each term, where only a second-order filter follows a nonlinear model
TOLERANCE, FINAL_TOLERANCE = 0.05, 1e-6
NEAR = 10.0  # of the best model. A proposal that promises to come twice as near is fitted.
HOPELESS = 30.0

ITERATIONS, FINAL_ITERATIONS = 15, 50
ROUNDS, RUNNERS_UP = 8, 3
SHORTLISTS = (30, 200)  # the fewest and the most candidates in a linearized table
TABLE_VALUES = 2**22
NUDGE = 1e-4  # of a standard error
NO_TERMS = TermSet([()], 0)
ONLY_EVALUATE, LINEARIZE = IterationLimits(-1, 0.0, np.inf), IterationLimits(0, 0.0, np.inf)

Place = Literal["inside", "sensor", "both"]
PLACES: tuple[Place, ...] = ("inside", "sensor", "both")  # in the order of NOISE_MODELS
NEAR_ENDS = (-3.0, 2.0)  # the log-ratios at which a second noise is first tried


class TriedModel(NamedTuple):
    """A model as a fitter left it."""

    score: float  # infinite if the model diverges
    fitter: Fitter
    subset: Subset
    noise: Floats  # the log-ratios and the scales, as in `LinearizedFit`
    order: int  # the highest of its noises' autoregressions
    is_filtered: bool  # the filter's gain lasts, and depends on the model

    @property
    def chosen(self) -> Ints:
        return self.subset.chosen


class Fitter:
    """Fits the outputs of some tasks together, which are neighbours with the same candidates.

    Candidate j of the i-th task has the number i × candidates + j. Each fit chooses the order of
    its colour from `orders`. With a `ridge`, noise at the sensor leaves a plain free run from the
    outputs as given, and each nonlinear term's effect on it counts as an error of this weight.
    """

    def __init__(
        self,
        tasks: Sequence[OutputTask],
        place: Place,
        orders: Orders,
        ridge: float | None = None,
        shared: Fitter | None = None,
    ) -> None:
        self.tasks, self.place, self.orders, self.ridge = tasks, place, orders, ridge
        self.task, self.candidates = tasks[0], len(tasks[0].rules.free)
        self.hides = len(tasks) > 1 or (
            self.task.feeds_back() and (place != "inside" or self.task.lacks_outputs)
        )
        self.data: Observations = (
            shared.data
            if shared and shared.hides == self.hides
            else observations(tasks, self.hides)
        )
        if self.hides and place != "inside" and orders.highest:
            self.data = without_starts(self.data)
        self.terms = (self.task.terms if self.hides else NO_TERMS).arrays
        self.expanded: set[bytes] = set()
        # Not the `TriedModel`, which refers back here, and would keep the arrays from being freed.
        self._best: tuple[float, Subset, LinearizedFit, int] | None = None
        self._expected: dict[bytes, float] = {}
        self._penalties: dict[bytes, float] = {}

    def fit(
        self,
        subset: Subset,
        like: TriedModel | Floats,
        to_beat: float = np.inf,
        iterations: int = ITERATIONS,
    ) -> TriedModel:
        """It sets out with the noise of another trial, or with noise of a given variance.

        A fit gives up early if it cannot reach the score `to_beat`.
        """
        noise = np.empty((2, len(self.tasks)))
        noise[:] = like.noise if isinstance(like, TriedModel) else [0 * like, like]
        if self.place == "both" and self.hides:
            noise[0] = noise[0].clip(*NEAR_ENDS) if np.isinf(noise[0, 0]) else noise[0]
        else:
            noise[0] = -np.inf if self.place == "sensor" else np.inf
        hopeless = to_beat - self._penalty(subset.chosen)
        return self._descend(subset, noise, IterationLimits(iterations, TOLERANCE, hopeless))[0]

    def improve(self, best: TriedModel, rounds: int = ROUNDS) -> TriedModel:
        """Search on the model's sensitivities, and fit what that proposes, until nothing gains."""
        for _ in range(rounds):
            key = best.chosen.tobytes()
            if best.score == np.inf or key in self.expanded:
                break
            self.expanded.add(key)
            self._expected[key] = best.score
            for output in range(len(self.tasks)):
                best = self._improve_output(best, output)
        return best

    def denoised(self, trial: TriedModel) -> OutputTask:
        """The task on the outputs as this model's filter estimates them. For one output."""
        task, trace = self.task, self._linearized(trial)[0].trace
        values = task.recording.held.copy()
        values[task.output] = trace.values[task.output]
        return task._replace(
            problems=task.recording.with_values(values).problems(task.terms, task.output)
        )

    def grow(self, origin: TriedModel, count: int, iterations: int) -> TriedModel | None:
        """Add the terms that promise most to one output, or return None if there are none."""
        if (table := self._table(origin, 0, [])) is None:
            return None
        listed, problems, rules = table[:3]
        is_present = np.isin(listed, origin.chosen)
        size = min(len(origin.chosen) + count, rules.max_size)
        adding = rules._replace(
            forced=np.flatnonzero(is_present),
            free=rules.free & ~is_present,
            min_size=size,
            max_size=size,
        )
        chosen = listed[
            select_forward(problems, adding, StoppingRule(LOWEST_SCORE, False))[0].selected[0]
        ]
        if len(chosen) <= len(origin.chosen):
            return None
        grown = self.fit(origin.subset.carried_to(chosen), origin, iterations=iterations)
        return grown if grown.score < np.inf else None

    def estimates(
        self, trial: TriedModel, iterations: int = FINAL_ITERATIONS
    ) -> list[Estimate] | None:
        """Fit a model to the end. Return each output's part, with its noise and covariance."""
        fit, stop = self._linearized(trial)[0], IterationLimits(iterations, FINAL_TOLERANCE, np.inf)
        criterion, size = descend(self.data, fit, self.orders, stop)
        self._best, count = None, len(trial.chosen)
        if criterion == np.inf:
            return None
        # A gain that lasts depends on the coefficients, which the sensitivities leave out.
        if iterations and trial.is_filtered:
            criterion, covariance = self._polish(fit, size, criterion)
        else:
            freedom = max(len(self.data.samples) - size, 1)
            variance = np.square(fit.whitened).sum() / freedom
            covariance = variance * inverse_gram(fit.basis, slice(size - count, size))
        score = (criterion + self._penalty(trial.chosen)) / len(self.tasks)
        return [self._estimate(fit, i, score, covariance) for i in range(len(self.tasks))]

    def _improve_output(self, origin: TriedModel, output: int) -> TriedModel:
        best = origin
        for subset, promised in self._proposals(origin, output):
            key = subset.chosen.tobytes()
            # A model that was tried may have started badly.
            if promised < min(best.score + NEAR / 2, self._expected.get(key, np.inf) - NEAR / 2):
                to_beat = best.score + HOPELESS
                trial = self.fit(subset, origin, to_beat)
                if trial.score == np.inf:
                    trial = self.fit(origin.subset.carried_to(subset.chosen), origin, to_beat)
                self._expected[key] = min(trial.score, promised)
                best = trial if trial.score < best.score else best
        return best

    def _descend(
        self, subset: Subset, noise: Floats, stop: IterationLimits
    ) -> tuple[TriedModel, LinearizedFit, int]:
        owners, chosen = np.divmod(subset.chosen, self.candidates)
        depth, traced = 0, self.terms
        if self.hides and self.ridge is None:
            hidden = self.task.terms, self.task.output, len(self.tasks)
            depth = min(int(hidden_lags(*hidden)[chosen].max(initial=1)), DEEPEST)
            traced = as_traced(*hidden, len(self.data.measured.values), depth)
        model = chosen, owners, subset.coefficients
        fit = new_fit(self.data, self.terms, traced, model, noise, depth)
        for output, task in enumerate(self.tasks):
            if task.rules.limits.size:
                fit.limits[:, owners == output] = task.rules.limits_of(chosen[owners == output])
        ridge = self.ridge * self.task.terms.is_nonlinear[chosen] if self.ridge else np.empty(0)
        if ridge.any() and descend(self.data, fit, self.orders, LINEARIZE)[0] < np.inf:
            fit.ridge[:] = ridge * fit.basis.lengths[: len(chosen)] / math.sqrt(len(fit.errors))
        criterion, size = descend(self.data, fit, self.orders, stop)
        score = criterion + self._penalty(subset.chosen)
        fitted = Subset(subset.chosen, fit.filter.equations.coefficients)
        noise = np.array([fit.log_ratios, fit.scales])
        is_filtered = (
            self.place != "inside"
            and self.hides
            and bool(fit.trace.has_gain[self.data.samples[-1]])
        )
        if self._best is None or score < self._best[0]:
            self._best = score, fitted, fit, size
        order = int(fit.orders.max())
        return TriedModel(score, self, fitted, noise, order, is_filtered), fit, size

    def _linearized(self, trial: TriedModel) -> tuple[LinearizedFit, int]:
        """A fit takes memory for every row, so only the best one is kept."""
        if self._best and self._best[1] is trial.subset:
            return self._best[2:]
        return self._descend(
            trial.subset, trial.noise, IterationLimits(ITERATIONS, TOLERANCE, np.inf)
        )[1:]

    def _penalty(self, chosen: Ints) -> float:
        if (key := chosen.tobytes()) in self._penalties:
            return self._penalties[key]
        penalty = 0.0
        for output, task in enumerate(self.tasks):
            terms = chosen if len(self.tasks) == 1 else self._terms_of(chosen, output)
            penalty += task.score(terms, task.rules.rows) + SENSOR_PENALTY * (
                self.place != "inside"
            )
            penalty += math.log(task.rules.rows) * (self.place == "both")
            # Without an input the filter's errors never die away, and a false term could fit them.
            if self.place != "inside" and self.hides and not task.inputs_read:
                penalty += ROUGH * len(terms) * task.terms.is_nonlinear[terms].any()
        return self._penalties.setdefault(key, penalty)

    def _terms_of(self, chosen: Ints, output: int) -> Ints:
        return chosen[chosen // self.candidates == output] % self.candidates

    def _proposals(self, origin: TriedModel, output: int) -> Iterator[tuple[Subset, float]]:
        """Propose terms for one output, each set with the score that the table promises."""
        task, shift = self.tasks[output], output * self.candidates
        deflated = without_common_factors(task, self._terms_of(origin.chosen, output))
        if (table := self._table(origin, output, deflated)) is None:
            return
        listed, problems, rules, rss = table
        # Delayed copies of a term may stand in for other dynamics, which lie many moves away.
        is_thorough = bool(deflated) and len(origin.chosen) <= SHORT
        narrow = task._replace(problems=problems, rules=rules, roots=None, is_quick=not is_thorough)
        found = narrow.search()
        subsets = [found.chosen, *found.met("runners_up")[:RUNNERS_UP]]
        # Where the gain lasts it depends on the terms, and a smaller model may do better than
        # the table promises. That is also so for a model with another order of dynamics.
        doubted = [np.searchsorted(listed, chosen) for chosen in deflated]
        if origin.is_filtered:
            doubted += [terms for terms in found.met("by_size") if len(terms) < len(found.chosen)][
                -2:
            ]
        subsets += doubted
        models = fit_subsets(problems, rules, padded_lists([terms.tolist() for terms in subsets]))
        base = origin.score - self._penalty(origin.chosen)
        for place, selected in enumerate(models.selected):
            if rules.limits.size:
                limited = fit_within_limits(problems, rules, np.flatnonzero(selected))
                write_model(models, place, limited)
            if task.rules.min_size <= models.size[place] <= task.rules.max_size:
                subset = Subset(shift + listed[selected], models.coefficients[place, selected])
                if len(self.tasks) > 1:
                    subset = origin.subset.replacing(range(shift, shift + self.candidates), subset)
                promised = base + rules.rows * math.log(models.rss[place] / rss)
                promised += self._penalty(subset.chosen)
                is_doubted = place >= len(subsets) - len(doubted)
                yield subset, min(promised, origin.score) if is_doubted else promised

    def _table(
        self, origin: TriedModel, output: int, wanted: list[Ints]
    ) -> tuple[Ints, Problems, Rules, float] | None:
        """The selection near a model: its candidates, problem and rules, and the model's RSS."""
        rules, rows = self.tasks[output].rules, len(self.data.samples)
        if output == len(self.tasks) - 1:
            fit, size = self._linearized(origin)
        else:
            order = np.argsort(origin.chosen // self.candidates == output, kind="stable")
            reordered = Subset(origin.chosen[order], origin.subset.coefficients[order])
            kept, (_, fit, size) = self._best, self._descend(reordered, origin.noise, LINEARIZE)
            self._best = kept
        if size < len(origin.chosen):
            return None
        equations, is_listed = fit.filter.equations, np.zeros(self.candidates, np.bool_)
        is_for_output = equations.owners == output
        is_listed[np.concatenate([equations.chosen[is_for_output], *wanted])] = True
        others = np.flatnonzero(rules.free & ~is_listed)
        width = min(max(TABLE_VALUES // rows, SHORTLISTS[0]), SHORTLISTS[1])
        if len(others) > width:
            gains = promises(self.data, fit, size, output, others)
            others = others[np.argsort(rules.term_penalties[others] - gains, kind="stable")[:width]]
        is_listed[others] = True
        listed = np.flatnonzero(is_listed)
        present = Subset(
            equations.chosen[is_for_output], equations.coefficients[is_for_output]
        ).carried_to(listed)
        table, target = linearized_table(
            self.data, fit, size, listed, np.full(len(listed), output), present.coefficients
        )
        offsets = np.arange(len(listed))[:, None] * len(target)
        narrow_rules = rules.narrowed(listed)._replace(rows=rows)
        rss = max(float(np.square(fit.whitened).sum()), SMALLEST_RSS)
        return listed, window_problems(table[None], offsets, target[None]), narrow_rules, rss

    def _polish(self, fit: LinearizedFit, size: int, criterion: float) -> tuple[float, Floats]:
        """Steps on exact slopes, from differences. Returns the criterion and the covariance."""
        coefficients, ratios = fit.filter.equations.coefficients, fit.log_ratios
        free, rows = len(ratios) * (self.place == "both"), len(self.data.samples)
        kept = np.r_[:free, size - len(coefficients) : size]
        # Each direction moves the errors by about one standard error, however collinear the terms.
        sd = math.sqrt(max(np.square(fit.whitened).mean(), SMALLEST_RSS))
        directions = sd * inverse_triangle(fit.basis, slice(size))[np.ix_(kept, kept)]

        def errors_at(parameters: Floats) -> tuple[float, Floats]:
            ratios[:free], coefficients[:] = parameters[:free], parameters[free:]
            value = descend(self.data, fit, self.orders, ONLY_EVALUATE)[0]
            squares = max(np.square(fit.whitened).sum(), SMALLEST_RSS)
            # Their sum of squares is to carry the whole criterion.
            length = np.exp(min(value - criterion, rows) / (2 * rows))
            return value, fit.whitened * length * math.sqrt(rows / squares)

        parameters = np.append(ratios[:free], coefficients)
        low, high = np.hstack([np.full((2, free), np.inf) * [[-1], [1]], fit.limits])
        fit.limits[:] = [[-np.inf], [np.inf]]  # a slope at a limit is taken across it
        lowest, errors = errors_at(parameters)
        for _ in range(ITERATIONS):
            nudged = [errors_at(parameters + NUDGE * direction)[1] for direction in directions]
            slopes = np.nan_to_num(errors - np.reshape(nudged, (len(kept), len(errors)))) / NUDGE
            slopes[:, rows : rows + free] = directions[:, :free] / LONGEST_STRIDE
            step, before = least_squares(slopes, errors), lowest
            change = np.einsum("k,kj->j", step.coefficients, directions)
            if np.isfinite([low, high]).any():
                columns = np.einsum("jk,kt->jt", np.linalg.inv(directions), slopes, order="C")
                change = solve_within_limits(columns, errors, low - parameters, high - parameters)
            for length in (1, 1 / 3, 1 / 9):
                moved = (parameters + length * change).clip(low, high)
                value, found = errors_at(moved)
                if value < lowest:
                    parameters, lowest, errors = moved, value, found
                    break
            if before - lowest < TOLERANCE / 10:
                break
        errors_at(parameters)
        by_coefficient = directions[:, free:]
        return lowest, np.einsum(
            "ki,kl,lj->ij", by_coefficient, np.nan_to_num(step.covariance), by_coefficient
        )

    def _estimate(
        self, fit: LinearizedFit, output: int, score: float, covariance: Floats
    ) -> Estimate:
        task, equations, data = self.tasks[output], fit.filter.equations, self.data
        is_present, order = equations.owners == output, fit.orders[output]
        rows = slice(*data.first_rows[output : output + 2])
        whitened, errors, roots = fit.whitened[rows], fit.errors[rows], data.roots[rows]
        whitened = whitened / fit.norms[output]
        # The errors are as large as typical innovations, which also hold the doubt about the state.
        typical = max(np.square(errors * roots).mean(), SMALLEST_RSS)
        share = fit.found_scales[output] / typical if self.hides else 1.0
        freedom = max(len(errors) - is_present.sum() - order, 1)
        noise = Noise(
            autoregression=fit.predictors[output, order, :order].copy(),
            sensor_share=1 / (1 + math.exp(fit.log_ratios[output])),
            sd=math.sqrt(share * np.square(errors).mean()),
            white_sd=math.sqrt(share * np.square(whitened / roots).sum() / freedom),
        )
        rss = float(np.square(whitened).sum())
        if order:  # the first rows of a run may have been left out
            whitened = np.where(
                data.coloured_roots[rows],
                whitened,
                errors * roots * noise.white_sd / (noise.sd or 1),
            )
        states = fit.trace.values[len(data.measured.values) :][output :: len(self.tasks)]
        if self.hides and task.lacks_outputs:
            values = task.recording.values
            filled = np.where(np.isnan(values), fit.trace.values[: len(values)], values)
            problems = task.recording.with_values(filled).problems(task.terms, task.output)
            task = task._replace(problems=problems)
        return Estimate(
            task,
            equations.chosen[is_present],
            equations.coefficients[is_present],
            rss,
            score,
            noise=noise.smoothing(states[:, data.samples[rows]]) if self.hides else noise,
            whitened=whitened,
            covariance=covariance[np.ix_(is_present, is_present)],
        )
