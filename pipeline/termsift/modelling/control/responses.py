"""What an engineer reads off a linear system's step response: gain, dead time and time constants.

Times are in samples here. Nothing depends on the model that the system came from.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from termsift_tasks.arrays import Floats
from termsift_tasks.models.state_space import Linear

STARTED = 0.1  # of its steepest change, from which a response has begun
FEW_POLES = 3  # more than these are reduced to the one or two that shape the response
SECOND_MODE = 0.02  # its Hankel singular value beside the first, from which it counts
SLOW_MODE = 0.2  # the share of a step that the slower of two poles must carry
NO_POLE, INTEGRATES = 1e-3, 1e-8  # distances from 0 and from 1
TIME_CONSTANTS, LONGEST = 6, 8192  # the length of a response, and that in samples
OFFSETS = 30  # rows of a Hankel matrix


class Response(NamedTuple):
    """The response of one output to a step in one input."""

    gain: float  # infinite if it integrates
    ramp: float  # its change by sample, if its slowest pole is taken for an integrator
    dead_time: float
    poles: np.ndarray  # those that shape it, the slowest first

    def as_numbers(self) -> Floats:
        """The gain, the ramp, the dead time, the angle of any oscillation and the poles' sizes."""
        sizes = np.pad(abs(self.poles), (0, FEW_POLES - len(self.poles)))
        return np.array([*self[:3], abs(np.angle(self.poles)).max(initial=0), *sizes])


class Figure(NamedTuple):
    quantity: str
    values: Floats  # the estimate, and the ends of its interval
    power: int = 1  # of the unit of time


def responses(
    system: Linear, like: dict[tuple[int, int], Response] | None = None
) -> dict[tuple[int, int], Response]:
    """The response of each output to each input that moves it, keyed by their places.

    `like` holds the responses of a similar system, whose numbers of poles are then kept.
    """
    if not all(np.isfinite(matrix).all() for matrix in system):
        return {}
    poles = np.linalg.eigvals(system.A)
    slowest = float(abs(poles).max(initial=NO_POLE))
    rate = abs(math.log(slowest))
    length = len(poles) + min(math.ceil(TIME_CONSTANTS / max(rate, 1e-9)), LONGEST) + 8
    impulses, integrates = _impulse_responses(system, length), (abs(poles - 1) < INTEGRATES).any()
    gains = impulses.sum(axis=2)
    if not integrates:
        gains = system.D + system.C @ np.linalg.solve(np.eye(len(poles)) - system.A, system.B)
    found, poles = {}, poles[abs(poles) > NO_POLE]
    for output, signal in np.argwhere(impulses.any(axis=2)).tolist():
        impulse, gain = impulses[output, signal], gains[output, signal]
        changes = abs(impulse) / max(slowest, 1) ** np.arange(length)  # less any growth
        first = int(np.argmax(changes >= STARTED * changes.max()))
        ramp = impulse[-1] * (integrates and abs(impulse[-1]) > 1e-6 * abs(impulse).max())
        shaping = poles
        if len(poles) > FEW_POLES or len(gains) > 1:
            # What is left of a step has the same poles as an impulse, and shows the slow ones best.
            left = impulse if ramp else gain - np.cumsum(impulse) + impulse
            known = (like or {}).get((output, signal))
            shaping = _reduced_poles(left[first:], known and len(known.poles))
        shaping = shaping[
            (shaping.real > 0) | (shaping.imag != 0)
        ]  # the others only alternate in sign
        shaping = shaping[np.argsort(-abs(shaping), kind="stable")]
        if ramp:
            gain = math.copysign(np.inf, ramp)
        elif len(shaping):
            ramp = gain * (1 - abs(shaping[0]))
        found[output, signal] = Response(gain, ramp, max(first - 1, 0), shaping)
    return found


def figures(response: Response, reach: Floats) -> Iterator[Figure]:
    """The figures to report. Their intervals reach so far to either side of `as_numbers`."""
    numbers = response.as_numbers()
    gain, ramp, dead_time, angle, *sizes = np.transpose([numbers, numbers - reach, numbers + reach])
    slowest, lowest, highest = sizes[0]
    may_integrate = lowest < 1 <= highest and not 2 * reach[0] < abs(response.gain)
    if math.isinf(response.gain):
        yield Figure("gain", np.full(3, response.gain), 0)
    elif may_integrate:
        # The gain times the pole's distance from 1 is what the data pin down.
        end = lowest if slowest < 1 else highest
        nearest = response.ramp / (1 - end)
        yield Figure("gain", np.append(response.gain, sorted([nearest, nearest * np.inf])), 0)
    else:
        yield Figure("gain", gain, 0)
    if may_integrate or math.isinf(response.gain):
        yield Figure("ramp", ramp, -1)
    yield Figure("dead time", np.maximum(dead_time.round(), 0))
    shown = [size for size, pole in zip(sizes, response.poles, strict=False) if pole.imag >= 0]
    shown = [size for size in shown if abs(size[0] - 1) > 1e-6 * math.isinf(response.gain)]
    for number, size in enumerate(shown, 1):
        times = -1 / np.log(np.maximum(size, 0))  # which is negative for a pole that grows
        # An end across 1 is infinite, unless only a reduced pole is in such doubt.
        far = times[0] * np.inf if may_integrate else times[0] ** 2 / times[[0, 2, 1]]
        times = np.where((size < 1) == (size[0] < 1), times, far)
        yield Figure("time constant" + f" {number}" * (number > 1), times)
    if angle[0]:
        yield Figure("period", 2 * math.pi / np.maximum(angle[[0, 2, 1]], 0))


def _impulse_responses(system: Linear, length: int) -> Floats:
    """The responses as (outputs, inputs, samples). Each pass doubles the known samples."""
    states, power, inputs = system.B, system.A, system.D.shape[1]
    while states.shape[1] < length * inputs:
        states, power = np.hstack([states, power @ states]), power @ power
    later = (system.C @ states[:, : (length - 1) * inputs]).reshape(len(system.D), -1, inputs)
    return np.dstack([system.D, later.transpose(0, 2, 1)])


def _reduced_poles(decay: Floats, order: int | None) -> np.ndarray:
    """The one or two poles that shape a decay, by the eigensystem realization algorithm.

    The rows of its Hankel matrix thin out as the response slows.
    """
    if len(decay) < 6:
        return np.empty(0)
    offsets = np.unique(np.geomspace(1, len(decay) // 2 - 1, OFFSETS).astype(int)) - 1
    roots, places = np.sqrt(np.gradient(offsets)), offsets[:, None] + offsets
    now, then = (decay[places + lag] * roots * roots[:, None] for lag in (0, 1))
    left, sizes, right = np.linalg.svd(now)

    def poles(count: int) -> np.ndarray:
        count = min(count, (sizes > 1e-9 * sizes[0]).sum())
        found = np.linalg.eigvals(left[:, :count].T @ then @ right[:count].T / sizes[:count])
        return found[abs(found) > NO_POLE]

    found = poles(order or 1 + (sizes[1] > SECOND_MODE * sizes[0]))
    if order or len(found) < 2 or found.imag.any() or abs(found).max() >= 1:
        return found
    shares = np.linalg.lstsq(found.real ** offsets[:, None], decay[offsets])[0]
    return found if abs(shares[abs(found).argmax()]) > SLOW_MODE * abs(shares.sum()) else poles(1)
