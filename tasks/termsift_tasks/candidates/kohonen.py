"""Kohonen's self-organizing map, which spreads its units over the data without seeing the output.

The units form a grid that is as square as their number allows. Each step draws a point, and moves
the nearest unit and its neighbours on the grid towards it. The rate and the neighbourhood's radius
shrink geometrically, until the nearest unit moves alone.
"""

import math

import numpy as np

from termsift_tasks.algebra import vectors
from termsift_tasks.arrays import Floats, Words
from termsift_tasks.jit import inner_kernel, kernel
from termsift_tasks.streams import next_below

STEPS_PER_UNIT = 500
FIRST_RATE, LAST_RATE = 0.5, 0.01
LAST_RADIUS = 0.2  # in grid spacings; the first is half the grid's width
REACH = 4  # radii, beyond which a neighbour's pull is negligible
SLICE_SECONDS = 0.05  # Python notices Ctrl-C only between two calls of a kernel


def organize(points: Floats, first_units: Floats, states: Words) -> Floats:
    """Train a map for each replication. Both arrays have the factors along their middle axis."""
    count, factors, size = first_units.shape
    units, steps = first_units.copy(), STEPS_PER_UNIT * size
    length = math.ceil(steps * SLICE_SECONDS / (count * training_seconds(size, factors)))
    for begin in range(0, steps, length):
        _train(points, units, states, begin, min(begin + length, steps), steps)
    return units


def training_seconds(units: int, factors: int) -> float:
    return STEPS_PER_UNIT * units * (1e-7 + 1e-9 * units * (2 + factors / 2))


@kernel
def _train(points: Floats, units: Floats, states: Words, begin: int, end: int, steps: int) -> None:
    width = math.ceil(math.sqrt(units.shape[2]))
    distances, falloff = np.empty(units.shape[2]), np.empty(width)
    for step in range(begin, end):
        rate = FIRST_RATE * (LAST_RATE / FIRST_RATE) ** (step / steps)
        radius = width / 2 * (LAST_RADIUS / (width / 2)) ** (step / steps)
        near = falloff[: int(REACH * radius) + 1]
        for apart in range(len(near)):
            near[apart] = math.exp(-0.5 * (apart / radius) ** 2)
        for index in range(len(units)):
            point = points[index, :, next_below(states[index], points.shape[2])]
            winner = _nearest(units[index], point, distances)
            _pull(units[index], point, winner, width, rate, near)


@inner_kernel
def _nearest(units: Floats, point: Floats, distances: Floats) -> int:
    vectors.fill(distances, 0.0)
    for factor in range(len(point)):
        values, middle = units[factor], point[factor]
        for unit in range(len(distances)):
            distances[unit] += (values[unit] - middle) ** 2
    winner, least = 0, distances[0]
    for unit in range(len(distances)):
        if distances[unit] < least:
            winner, least = unit, distances[unit]
    return winner


@inner_kernel
def _pull(units: Floats, point: Floats, winner: int, width: int, rate: float, near: Floats) -> None:
    """Move the winner and its neighbours towards a point.

    `near` is the share of the rate that is left so many rows, or columns, from the winner.
    """
    row, column, reach = winner // width, winner % width, len(near)
    for i in range(max(row - reach + 1, 0), row + reach):
        for j in range(max(column - reach + 1, 0), min(column + reach, width)):
            unit = i * width + j
            if unit >= units.shape[1]:
                return
            pull = rate * near[abs(i - row)] * near[abs(j - column)]
            for factor in range(len(point)):
                units[factor, unit] += pull * (point[factor] - units[factor, unit])
