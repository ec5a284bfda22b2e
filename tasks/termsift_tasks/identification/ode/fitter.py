"""Fit differential equations by their likelihood, with the true path hidden.

Each Gauss-Newton step linearizes the equations about the present path, and whitens the
measurements with Kalman's filter. That leaves a linear regression on the terms, whose solution
moves the coefficients, the path and the variances of both noises.
"""

from typing import NamedTuple

import numpy as np

from termsift_tasks.algebra.least_squares import inverse_factor, reduce_small
from termsift_tasks.algebra.limits import solve_within_limits
from termsift_tasks.algebra.problems import LARGEST, SMALLEST, window_problems
from termsift_tasks.arrays import Floats, Ints
from termsift_tasks.flow import Flow
from termsift_tasks.identification.estimate import Subset
from termsift_tasks.identification.ode import collocation, smoother
from termsift_tasks.identification.ode.collocation import Grid, Steps
from termsift_tasks.identification.ode.smoother import Gains, Variances
from termsift_tasks.search.rules import Rules
from termsift_tasks.term_set import TermSet

# A steady error of this share of a rate gains the criterion no more than 1. A solver's or an
# instrument's error is smooth, and terms would fit it. So the search begins with the first.
ROUGH, FINE = 1e-3, 1e-6
QUIETEST = 1e-12  # a sensor's variance, as a share of its signal's
TOLERANCE = 0.3  # in the criterion's units
ITERATIONS = 12
FALLING, FASTEST_FALL = 0.7, 0.05  # factors on a variance, in one step
MOST_PARTS = 4  # into which a step is split at a time


class Path(NamedTuple):
    """Equations, with the hidden path and the noises that go with them."""

    score: float  # infinite if the fit has failed
    subset: Subset  # candidate j of the i-th output has the number i × candidates + j
    grid: Grid
    states: Floats  # (states, nodes)
    variances: Variances
    surprises: Floats = np.empty((0, 0))  # as in `Smoothed`

    @property
    def chosen(self) -> Ints:
        return self.subset.chosen


class Linearized(NamedTuple):
    """The regression on some listed candidates near a path, reduced to a triangle."""

    path: Path
    steps: Steps
    gains: Gains
    listed: Ints
    forcings: Floats  # of the distinct terms among them
    terms: Ints  # by listed candidate: its place in `forcings`
    columns: Floats  # (listed, listed + 1)
    errors: Floats  # those of the path's own coefficients

    @property
    def present(self) -> Floats:
        return self.path.subset.carried_to(self.listed).coefficients

    @property
    def target(self) -> Floats:
        return self.errors + np.einsum("j,jk->k", self.present, self.columns)


class FlowFitter:
    """`rules` are for all the equations' candidates, side by side.

    Without them the coefficients stay as they are, and only the path and the noises are fitted.
    """

    def __init__(self, terms: TermSet, outputs: int, order: int, rules: Rules | None) -> None:
        self.terms, self.outputs, self.states, self.rules = terms, outputs, order * outputs, rules
        self.candidates, self.resolution = len(terms.terms), ROUGH

    def flow(self, subset: Subset) -> Flow:
        owners, chosen = np.divmod(subset.chosen, self.candidates)
        coefficients = np.ascontiguousarray(subset.coefficients)
        return Flow(self.terms.arrays, chosen, owners, coefficients, self.outputs, self.states)

    def penalty(self, chosen: Ints) -> float:
        rules = self.rules
        return (
            rules.size_penalties[len(chosen)] + rules.term_penalties[chosen].sum() if rules else 0
        )

    def fit(
        self,
        path: Path,
        iterations: int = ITERATIONS,
        to_beat: float = np.inf,
        holds_sensor: bool = False,
    ) -> Path:
        """It gives up early if it cannot come near `to_beat`."""
        before = np.inf
        for iteration in range(iterations):
            if not (linearized := self.linearize(path, path.chosen)):
                return path._replace(score=np.inf)
            path = self.step(linearized, path.chosen, holds_sensor)
            gain, before = abs(before - path.score), path.score
            if not gain > TOLERANCE or (iteration > 1 and path.score - 3 * gain > to_beat + 3):
                break
        return path

    def linearize(self, path: Path, listed: Ints) -> Linearized | None:
        """`listed` must hold the path's own terms. It is None if the path has gone astray."""
        flow, grid = self.flow(path.subset), path.grid
        steps = collocation.linearize(flow, grid, path.states)
        gains = smoother.gains_for(grid, steps, path.variances)
        owners, terms = np.divmod(listed, self.candidates)
        distinct, terms = np.unique(terms, return_inverse=True)
        forcings = collocation.forcings(flow, grid, steps, distinct)
        ends = np.searchsorted(owners, np.arange(self.outputs - self.states, self.outputs), "right")
        table = smoother.whitened(grid, steps, gains, path.states, forcings, terms, ends)
        squares = np.einsum("kj,kj->j", table, table)
        sizes = np.append(squares, np.square(path.subset.coefficients))
        is_usable = (sizes < LARGEST).all() and not ((sizes > 0) & (sizes < SMALLEST)).any()
        if not (is_usable and np.isfinite(gains.log_determinant)):
            return None
        places = np.arange(len(listed))[:, None]
        problems = window_problems(table[None], places, table[None, :, -1], len(listed) + 1)
        reduced = reduce_small(problems, np.ones(len(listed), np.bool_))
        columns = reduced.values.reshape(len(listed), len(listed) + 1)
        return Linearized(path, steps, gains, listed, forcings, terms, columns, reduced.targets[0])

    def step(self, linearized: Linearized, chosen: Ints, holds_sensor: bool = False) -> Path:
        """Move to the best coefficients of some of the listed candidates."""
        path, steps, gains, listed, forcings, terms, columns, _ = linearized
        places, target = np.searchsorted(listed, chosen), linearized.target
        subset = path.subset
        if self.rules:
            best = solve_within_limits(columns[places], target, *self.rules.limits_of(chosen))
            is_kept = (best != 0) | ~self.rules.free[chosen]
            subset, places = Subset(chosen[is_kept], best[is_kept]), places[is_kept]
        errors = target - np.einsum("j,jk->k", subset.coefficients, columns[places])
        changes = np.zeros((self.outputs, len(forcings)))
        changes[listed // self.candidates, terms] = (
            subset.carried_to(listed).coefficients - linearized.present
        )
        forced = np.einsum("bj,jsk->sbk", changes, forcings)
        responses = steps.responses[:, :, self.states - self.outputs :]
        pushes = steps.defects + np.einsum("sabk,sbk->ak", responses, forced)
        smoothed = smoother.smooth(path.grid, steps, gains, path.variances, path.states, pushes)
        variances = self._variances(path, smoothed, gains.rows, holds_sensor)
        score = gains.log_determinant + np.square(errors).sum() + self.penalty(subset.chosen)
        is_sound = np.isfinite(score + smoothed.path.sum() + np.concatenate(variances).sum())
        score = score if is_sound else np.inf
        return Path(score, subset, path.grid, smoothed.path, variances, smoothed.surprises)

    def refined(self, path: Path) -> Path | None:
        """Add hidden nodes where the rule's own error could pass for a term, if anywhere."""
        flow, steps = self.flow(path.subset), path.grid.steps
        errors = collocation.rule_errors(flow, path.grid, path.states)
        hidden = np.tile(
            path.variances.sensor / path.variances.start[: self.outputs],
            self.states // self.outputs,
        )
        noise = path.variances.inside + hidden * path.states.var(axis=1) / steps.sum()
        allowed = np.outer(noise, np.where(steps > 0, steps, np.inf))
        gains = np.nan_to_num(np.square(errors) / allowed, nan=LARGEST).max(axis=0) * (steps > 0)
        if gains.sum() < 1:
            return None
        # The squared error falls with the eighth power of the number of parts.
        parts = np.ceil((4 * len(steps) * gains) ** (1 / 8)).clip(1, MOST_PARTS).astype(np.int64)
        grid, states = collocation.subdivided(flow, path.grid, path.states, parts)
        return self.fit(path._replace(grid=grid, states=states), 2)

    def sharpened(self, path: Path) -> Path:
        """Fitted to the end, at the fine resolution."""
        self.resolution = FINE
        sharp = self.fit(path)
        if sharp.score < np.inf and (finer := self.refined(sharp)):
            sharp = self.fit(finer)
        return sharp if sharp.score < np.inf else path

    def covariance(self, path: Path) -> Floats:
        """Return the covariance of a path's coefficients."""
        linearized = self.linearize(path, path.chosen)
        if not linearized:
            return np.full((len(path.chosen),) * 2, np.nan)
        is_free = np.not_equal(*self.rules.limits_of(path.chosen)) if self.rules else True
        inverse = inverse_factor((linearized.columns.T * is_free).T)
        return np.einsum("ki,kj->ij", inverse, inverse)

    def _variances(
        self, path: Path, smoothed: smoother.Smoothed, rows: int, holds_sensor: bool
    ) -> Variances:
        """A scoring step: each grows by what its noise's estimates exceed their expectation."""
        outputs, old = self.outputs, path.variances
        shares = np.minimum(smoothed.expected * outputs / rows, 1)
        ratios = np.nan_to_num(smoothed.seen / smoothed.expected, nan=1).clip(0) ** (
            2 / (1 + shares)
        )
        sensor, inside = np.split(ratios.clip(1e-3, 1e3), [outputs])
        floor = self.resolution**2 * squared_rates(path.grid, smoothed.path)
        is_falling = inside < FALLING
        # While too much noise is put inside, the sensor's would seem too small.
        is_held = holds_sensor | (is_falling & (old.inside > 1.5 * floor))[-outputs:]
        sensor = np.where(is_held, 1 if holds_sensor else np.maximum(sensor, 1), sensor)
        if not holds_sensor:  # it is mostly on its way to nothing
            inside = np.where(
                is_falling, np.maximum(inside**2, np.minimum(inside, FASTEST_FALL)), inside
            )
        inside[:-outputs] = 0  # only forces disturb a position
        return old._replace(
            sensor=np.maximum(old.sensor * sensor, QUIETEST * old.start[:outputs]),
            inside=np.maximum(old.inside * inside, floor),
        )


def squared_rates(grid: Grid, states: Floats) -> Floats:
    """The integral of each state's squared rate over time."""
    return (np.square(np.diff(states)) / np.where(grid.steps > 0, grid.steps, np.inf)).sum(axis=1)
