"""Several equations that run side by side, for a plant that no single one describes.

A member has a say as far as it did well on rows that it had not seen, and as long as its run stays
among values that pinned its coefficients down. Beyond those its leverage grows, and plainer members
take over. The result is the weighted mean of the middle half of the members.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from termsift_tasks.algebra import vectors
from termsift_tasks.arrays import Floats
from termsift_tasks.jit import inner_kernel, kernel
from termsift_tasks.models.model import Equation, Model, Noise
from termsift_tasks.recording import Recording
from termsift_tasks.simulation import simulate
from termsift_tasks.term_set import TermArrays, TermSet, equation_terms, write_term

CAUTION = 0.1  # the share by which a member's error is taken to grow with each unit of leverage
MEMORY = 50  # samples, over which the leverage and the errors are averaged
LOST = 1e6  # the most leverage that counts, which a run has when it stands at its limit
SHARPNESS = 4  # the power of the recent errors in a prediction's weights
ROWS_AT_ONCE = 256


class Member(NamedTuple):
    """An equation that reads no output but its own."""

    equation: Equation
    weight: float  # in a free run
    limits: Floats  # to which its run is clipped
    spread: Floats  # lower triangular. Its terms' values times this have the leverage as a square.
    one_step_error: float = np.inf  # a mean square


class HeldOut(NamedTuple):
    """Mean squared errors of free runs, on rows that the fits had not seen."""

    model: float
    linear: float
    mean: float
    committee: float = np.nan  # if the model is one equation that stands in for a committee


class Panel(NamedTuple):
    """The members for one output, with the leading one first."""

    members: tuple[Member, ...]
    held_out: float  # as in `HeldOut`
    start_map: Floats = Noise().start_map

    @property
    def free_run_errors(self) -> Floats:
        """The mean squared error that each member's weight stands for."""
        return self.held_out / np.sqrt([member.weight + 1e-300 for member in self.members]) + 1e-300

    def errors_ahead(self, steps: int, one_step: Floats | None = None) -> Floats:
        """Return each member's mean squared error, which grows up to that of its free run."""
        if one_step is None:
            one_step = np.array([member.one_step_error for member in self.members])
        return np.minimum(float(steps) ** 2 * one_step + 1e-300, self.free_run_errors)


class Vote(NamedTuple):
    """What a committee says of each row."""

    mean: Floats
    variance: Floats  # of the members about that mean
    confidence: Floats  # in a free run: the share of the weight that the leverage has left


class Committee(Model):
    """A model of several equations for each output. `equations` has the leading ones."""

    def __init__(self, panels: Sequence[Panel]) -> None:
        super().__init__([panel.members[0].equation for panel in panels])
        self.panels, self.size = tuple(panels), max(len(panel.members) for panel in panels)
        self.read([term for p in panels for member in p.members for term in member.equation.terms])
        self.alone = [
            [Model.of_one(m.equation, i, len(panels)) for m in p.members]
            for i, p in enumerate(panels)
        ]

    def members(self) -> list[Model]:
        """With several outputs, the k-th model has each one's k-th member, or its leader."""
        return [
            Model([p.members[k * (k < len(p.members))].equation for p in self.panels])
            for k in range(self.size)
        ]

    def predict(self, recording: Recording, steps: int | None) -> Floats:
        return np.array([self.vote(recording, i, steps).mean for i in range(self.outputs)])

    def vote(self, recording: Recording, output: int, steps: int | None) -> Vote:
        panel, history = self.panels[output], recording.history
        if steps is None:
            return vote_in_free_run(panel, recording, output)
        predicted = np.array(
            [model.predict(recording, steps)[output] for model in self.alone[output]]
        )
        expected = panel.errors_ahead(steps)
        weights = weights_by(recent_errors(predicted, recording.target(output), expected, steps))
        for weight, member in zip(weights, panel.members, strict=True):
            terms = equation_terms(member.equation.terms, history)
            runs = (
                (recording.held[:, part], recording.start + part.start)
                for part in recording.stretches
            )
            says = np.hstack([_says(member, terms, values, output, time) for values, time in runs])
            weight[steps - 1 :] *= says[: max(len(says) - steps + 1, 0)]  # as it was known then
        return Vote(*middle_half(predicted, weights))

    def complex_poles(self, point: Floats, scales: Floats) -> np.ndarray:
        """For each output, take the member whose slowest pole is the weighted median."""
        poles = []
        for panel, models in zip(self.panels, self.alone, strict=True):
            by_member = [model.complex_poles(point, scales) for model in models]
            order = np.argsort([abs(each).max() for each in by_member], kind="stable")
            weights = np.cumsum([panel.members[k].weight for k in order])
            poles.append(by_member[order[np.searchsorted(weights, weights[-1] / 2)]])
        return np.concatenate(poles)


def vote_in_free_run(panel: Panel, recording: Recording, output: int) -> Vote:
    """Each member runs on its own, from a start that they share."""
    members, history = [member for member in panel.members if member.weight], recording.history
    runs, says = np.empty((2, len(members), recording.rows))
    starts = Noise(start_map=panel.start_map)
    for row, member in enumerate(members):
        terms, first = equation_terms(member.equation.terms, history), 0
        coefficients = np.resize(member.equation.coefficients, (1, len(terms.terms)))
        for part in recording.stretches:
            values, time = recording.held[None, :, part].copy(), recording.start + part.start
            values[0, output, :history] = starts.smoothed(values[0, output, :history])
            simulate(values, terms, coefficients, history, [output], time, member.limits)
            rows = slice(first, first := first + values.shape[2] - history)
            runs[row, rows] = values[0, output, history:]
            says[row, rows] = _says(member, terms, values[0], output, time)
    weights = np.array([member.weight for member in members])
    return Vote(*middle_half(runs, says * weights[:, None] / weights.sum()))


def leverages(terms: TermSet, spread: Floats, values: Floats, time: int = 0) -> Floats:
    """Return how unusual the terms' values are at each row. In training that averages 1."""
    return _leverages(terms.from_time(time), spread, np.ascontiguousarray(values), terms.history)


def member_leverages(
    member: Member, terms: TermSet, values: Floats, output: int, time: int = 0
) -> Floats:
    """`leverages`, which are at their highest while the output stands at one of its limits."""
    by_sample, (low, high) = leverages(terms, member.spread, values, time), member.limits
    latest = values[output, terms.history - 1 : -1] if terms.history else np.nan
    by_sample[~(by_sample < LOST) | (latest <= low) | (latest >= high)] = LOST
    return by_sample


def followed(recent: Any, newest: Any) -> Any:
    """A running mean, one sample on."""
    return recent + (newest - recent) / MEMORY


def say_at(recent_leverage: Floats) -> Floats:
    """The factor on a member's weight."""
    return 1 / (1 + CAUTION * np.maximum(recent_leverage - 1, 0)) ** 2


def weights_by(errors: Floats) -> Floats:
    """Weigh members in a prediction, by their mean squared errors along the first axis."""
    return (errors.min(axis=0) / errors) ** SHARPNESS


def _says(member: Member, terms: TermSet, values: Floats, output: int, time: int) -> Floats:
    """Return the share of its weight that its leverage leaves a member at each row."""
    return say_at(_running_means(member_leverages(member, terms, values, output, time)))


_followed = inner_kernel(followed)


@kernel
def _leverages(terms: TermArrays, spread: Floats, values: Floats, history: int) -> Floats:
    result = np.zeros(values.shape[1] - history)
    columns, combined = np.empty((len(spread), ROWS_AT_ONCE)), np.empty(ROWS_AT_ONCE)
    for first in range(0, len(result), ROWS_AT_ONCE):
        block = result[first : first + ROWS_AT_ONCE]
        for k in range(len(spread)):
            write_term(terms, 0, k, values, history + first, columns[k, : len(block)])
            vectors.fill(combined, 0.0)
            vectors.add_rows(combined[: len(block)], 1.0, spread[k, : k + 1], columns)
            for row in range(len(block)):
                block[row] += combined[row] * combined[row]
    return result


@kernel
def _running_means(by_sample: Floats) -> Floats:
    means, recent = np.empty(len(by_sample)), 1.0
    for t in range(len(means)):
        means[t] = recent = _followed(recent, by_sample[t])
    return means


@kernel
def recent_errors(predicted: Floats, measured: Floats, expected: Floats, steps: int) -> Floats:
    """Return each member's running mean square of the errors known at each prediction."""
    errors = np.empty(predicted.shape)
    for k, recent in enumerate(expected):
        for t in range(len(measured)):
            if t >= steps and not np.isnan(measured[t - steps]):
                square = (predicted[k, t - steps] - measured[t - steps]) ** 2
                recent = _followed(recent, square if square < LOST * recent else LOST * recent)
            errors[k, t] = max(recent, 1e-300)
    return errors


@kernel
def middle_half(values: Floats, weights: Floats) -> tuple[Floats, Floats, Floats]:
    """Return each sample's mean of the middle half, its variance, and the sum of weights."""
    members, samples = values.shape
    means, variances, totals = np.zeros(samples), np.zeros(samples), np.zeros(samples)
    order = np.zeros(members, np.int64)
    for t in range(samples):
        count, below = 0, 0.0
        for k in range(members):
            if abs(values[k, t]) < np.inf:
                place, count, totals[t] = count, count + 1, totals[t] + weights[k, t]
                while place and values[order[place - 1], t] > values[k, t]:
                    order[place], place = order[place - 1], place - 1
                order[place] = k
        for k in order[:count]:
            above = below + weights[k, t] / totals[t]
            means[t] += 2 * max(min(above, 0.75) - max(below, 0.25), 0.0) * values[k, t]
            below = above
        for k in order[:count]:
            variances[t] += weights[k, t] / totals[t] * (values[k, t] - means[t]) ** 2
        means[t] = means[t] if count else np.nan
    return means, variances, totals
