"""A model's free run as a map from one state to the next, with its rest points and its slopes.

A state holds the latest inputs and outputs. In a committee each member has outputs of its own, and
its recent leverage. Arrays have one case in each row.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from termsift_tasks.arrays import Flags, Floats, Ints
from termsift_tasks.models.committee import (
    Committee,
    Member,
    followed,
    member_leverages,
    middle_half,
    say_at,
)
from termsift_tasks.models.model import NUDGE, Model
from termsift_tasks.simulation import NO_LIMITS, simulate
from termsift_tasks.terms import TIME

SETTLING = 500  # samples of a free run, which picks the rest point that Newton's method then finds
NEWTON_STEPS = 30
AT_REST, FARTHEST = 1e-10, 1e5  # of an output's range: its change in a sample, and its distance
NOT_READ = -1


class Linear(NamedTuple):
    """x[t+1] = A x[t] + B u[t] and y[t] = C x[t] + D u[t], in changes from some point."""

    A: Floats
    B: Floats
    C: Floats
    D: Floats


class _Run(NamedTuple):
    """A model with all its outputs, or a committee's member with one."""

    model: Model
    outputs: Ints
    columns: Ints  # (signals, samples): where its window lies among the state and the inputs
    member: Member | None = None
    leverage: int = NOT_READ  # its column in the state


class StateMap:
    """`means` and `scales` are by signal, and say where to look and how finely."""

    def __init__(self, model: Model, means: Floats, scales: Floats) -> None:
        self.model, self.means, self.scales = model, means, scales
        self.outputs, self.inputs = model.outputs, len(means) - model.outputs
        # For each part of the state: its member or None, its signal, and its lag or 0 for leverage.
        self.parts: list[tuple[int | None, int, int]] = []
        self.runs = list(self._runs())
        for run in self.runs:
            run.columns[self.outputs :, -1] = len(self.parts) + np.arange(self.inputs)

    def advance(self, states: Floats, inputs: Floats, time: int) -> tuple[Floats, Floats]:
        """The next states, and the outputs."""
        known = np.hstack([states, inputs, np.zeros((len(states), 1))])
        following, outputs = np.empty(states.shape), np.empty((len(states), self.outputs))
        votes: list[list[tuple[Floats, Floats]]] = [[] for _ in range(self.outputs)]
        for run in self.runs:
            windows = known[:, run.columns]
            outputs[:, run.outputs] = windows[:, run.outputs, -1] = self._next(run, windows, time)
            is_kept = run.columns[:, :-1] != NOT_READ
            following[:, run.columns[:, :-1][is_kept]] = windows[:, :, 1:][:, is_kept]
            if run.member:
                recent = followed(states[:, run.leverage], _leverages(run, windows))
                following[:, run.leverage], (output,) = recent, run.outputs
                votes[output].append((windows[:, output, -1], run.member.weight * say_at(recent)))
        for output, vote in enumerate(votes):
            if vote:
                values, weights = (np.array(field) for field in zip(*vote, strict=True))
                outputs[:, output] = middle_half(values, weights)[0]
        return following, outputs

    def rest(self, inputs: Floats, time: int, near: Floats | None = None) -> tuple[Floats, Floats]:
        """The states and the outputs at constant inputs.

        Where a model has no rest, as an integrator has none, its outputs are NaN and its state has
        their means. `near` are outputs from which to look for the rest.
        """
        states, is_found = np.empty((len(inputs), len(self.parts))), np.zeros(len(inputs), np.bool_)
        for run in self.runs:
            points = np.hstack([np.tile(self.means[: self.outputs], (len(inputs), 1)), inputs])
            windows = points[..., None].repeat(run.columns.shape[1], axis=2)
            start = self._settled(run, points, time) if near is None else near[:, run.outputs]
            found = self._solved(run, windows.copy(), start, time)
            is_at_rest = ~np.isnan(found).any(axis=1)
            windows[np.flatnonzero(is_at_rest)[:, None], run.outputs] = found[is_at_rest, :, None]
            is_kept = run.columns[:, :-1] != NOT_READ
            states[:, run.columns[:, :-1][is_kept]] = windows[:, :, :-1][:, is_kept]
            if run.member:
                states[:, run.leverage] = _leverages(run, windows)
            is_found |= is_at_rest
        return states, np.where(is_found[:, None], self.advance(states, inputs, time)[1], np.nan)

    def linear(self, state: Floats, inputs: Floats, time: int) -> Linear:
        """Linearize at one point, by central differences."""
        size, point = len(state), np.concatenate([state, inputs])
        scales = [
            self.scales[s] if lag else state[i] + 1 for i, (_, s, lag) in enumerate(self.parts)
        ]
        nudges = np.diag(NUDGE * np.append(scales, self.scales[self.outputs :]))
        nudged = np.vstack([point + nudges, point - nudges])
        up, down = np.split(np.hstack(self.advance(nudged[:, :size], nudged[:, size:], time)), 2)
        slopes = (up - down).T / np.diag(nudged[: len(point)] - nudged[len(point) :])
        return Linear(
            *(block for rows in np.split(slopes, [size]) for block in np.split(rows, [size], 1))
        )

    def names(self, signals: Sequence[str]) -> list[str]:
        """Name the parts of the state, such as `y_lag1` or `member0_y_leverage`."""
        return [
            f"{'' if member is None else f'member{member}_'}{signals[signal]}_"
            + (f"lag{lag}" if lag else "leverage")
            for member, signal, lag in self.parts
        ]

    def _runs(self) -> Iterator[_Run]:
        model, shared = self.model, np.full((len(self.means), self.model.longest_lag + 1), NOT_READ)
        is_committee = isinstance(model, Committee)
        for signal in range(self.outputs * is_committee, len(shared)):
            self._add_lags(shared, None, signal, _longest_lag(model, signal))
        if not isinstance(model, Committee):
            yield _Run(model, np.arange(self.outputs), shared)
            return
        for output, (panel, alone) in enumerate(zip(model.panels, model.alone, strict=True)):
            for k, (member, single) in enumerate(zip(panel.members, alone, strict=True)):
                if member.weight:
                    # Its last output shows whether it stands at a limit.
                    columns, lag = shared.copy(), max(single.output_lag, min(model.longest_lag, 1))
                    self._add_lags(columns, k, output, lag)
                    self.parts.append((k, output, 0))
                    yield _Run(single, np.array([output]), columns, member, len(self.parts) - 1)

    def _add_lags(self, columns: Ints, member: int | None, signal: int, lags: int) -> None:
        for lag in range(1, lags + 1):
            columns[signal, -1 - lag] = len(self.parts)
            self.parts.append((member, signal, lag))

    def _next(self, run: _Run, windows: Floats, time: int) -> Floats:
        outputs = run.model.next_outputs(windows, time)[:, run.outputs]
        return outputs.clip(*run.member.limits) if run.member else outputs

    def _settled(self, run: _Run, points: Floats, time: int) -> Floats:
        """Where a free run from these points ends up, or where it set out if it diverges."""
        history, model = run.columns.shape[1] - 1, run.model
        if not model.is_curved or any(factor.signal == TIME for factor in model.factors):
            return points[:, run.outputs]
        values = points[..., None].repeat(history + SETTLING, axis=2)
        limits = run.member.limits if run.member else NO_LIMITS
        terms, coefficients = model.term_set(history), model.coefficients.reshape(1, -1)
        simulate(values, terms, coefficients, history, range(self.outputs), 0, limits)
        ends = values[:, run.outputs, -SETTLING // 5 :].mean(axis=2)
        return np.where(self._is_near(run, ends)[:, None], ends, points[:, run.outputs])

    def _solved(self, run: _Run, windows: Floats, outputs: Floats, time: int) -> Floats:
        """Find all cases' rest by Newton's method, with NaN where there is none."""
        scales = self.scales[run.outputs]
        for step in range(NEWTON_STEPS):
            windows[:, run.outputs] = outputs[..., None]
            following = self._next(run, windows, time)
            change = np.nan_to_num(following - outputs, nan=np.inf)
            is_at_rest = (abs(change) <= AT_REST * scales + 1e-14 * abs(outputs)).all(axis=1)
            if step > 1 and is_at_rest.all():
                break
            slopes = run.model.slopes(windows, self.scales, run.outputs, time)[:, run.outputs]
            slopes = (
                np.nan_to_num(slopes.sum(axis=3), posinf=0, neginf=0) * scales / scales[:, None]
            )
            if run.member:
                slopes[np.isin(following, run.member.limits)] = 0
            # Differences leave an integrator's slope a little off 1.
            left, sizes, right = np.linalg.svd(np.eye(len(scales)) - slopes)
            moves = np.einsum("cij,ci->cj", left, change / scales) / np.where(
                sizes > 1e-8, sizes, np.inf
            )
            outputs = outputs + scales * np.einsum("cji,cj->ci", right, moves)
        return np.where((is_at_rest & self._is_near(run, outputs))[:, None], outputs, np.nan)

    def _is_near(self, run: _Run, outputs: Floats) -> Flags:
        distances = abs(outputs - self.means[run.outputs]) / self.scales[run.outputs]
        return (distances < FARTHEST).all(axis=1)


def _longest_lag(model: Model, signal: int) -> int:
    return max((factor.lag for factor in model.factors if factor.signal == signal), default=0)


def _leverages(run: _Run, windows: Floats) -> Floats:
    """The windows are laid end to end, as one recording."""
    assert run.member
    (_, signals, length), (output,) = windows.shape, run.outputs
    terms = run.model.term_set(length - 1)
    values = windows.transpose(1, 0, 2).reshape(signals, -1)
    return member_leverages(run.member, terms, values, output)[::length]
