"""The loops over rows in which nearly all the time is spent.

Taking four vectors at once reads the shared one a quarter as often.
"""

from typing import Any

from numpy.typing import NDArray

from termsift_tasks.arrays import Floats
from termsift_tasks.jit import inner_kernel, sum_kernel


@sum_kernel
def total(a: Floats) -> float:
    result = 0.0
    for i in range(len(a)):
        result += a[i]
    return result


@sum_kernel
def dot(a: Floats, b: Floats) -> float:
    result = 0.0
    for i in range(len(a)):
        result += a[i] * b[i]
    return result


@sum_kernel
def weighted_squares(weights: Floats, a: Floats) -> float:
    result = 0.0
    for i in range(len(a)):
        result += weights[i] * (a[i] * a[i])
    return result


@sum_kernel
def four_dots(
    shared: Floats, a: Floats, b: Floats, c: Floats, d: Floats
) -> tuple[float, float, float, float]:
    with_a = with_b = with_c = with_d = 0.0
    for i in range(len(shared)):
        with_a += shared[i] * a[i]
        with_b += shared[i] * b[i]
        with_c += shared[i] * c[i]
        with_d += shared[i] * d[i]
    return with_a, with_b, with_c, with_d


@sum_kernel
def six_dots(left: Floats, x: Floats, y: Floats, z: Floats) -> tuple[tuple[float, float], ...]:
    """Each of three vectors with the first two rows of `left`."""
    a, b = left[0], left[1]
    ax = ay = az = bx = by = bz = 0.0
    for i in range(len(a)):
        ax, ay, az = ax + a[i] * x[i], ay + a[i] * y[i], az + a[i] * z[i]
        bx, by, bz = bx + b[i] * x[i], by + b[i] * y[i], bz + b[i] * z[i]
    return (ax, bx), (ay, by), (az, bz)


@sum_kernel
def nine_dots(left: Floats, right: Floats) -> tuple[tuple[float, float, float], ...]:
    """left[:3] @ right[:3].T, which reads six vectors for nine products."""
    a, b, c, x, y, z = left[0], left[1], left[2], right[0], right[1], right[2]
    ax = ay = az = bx = by = bz = cx = cy = cz = 0.0
    for i in range(len(a)):
        ax, ay, az = ax + a[i] * x[i], ay + a[i] * y[i], az + a[i] * z[i]
        bx, by, bz = bx + b[i] * x[i], by + b[i] * y[i], bz + b[i] * z[i]
        cx, cy, cz = cx + c[i] * x[i], cy + c[i] * y[i], cz + c[i] * z[i]
    return (ax, ay, az), (bx, by, bz), (cx, cy, cz)


@inner_kernel
def fill(out: NDArray[Any], value: float) -> None:
    for i in range(len(out)):
        out[i] = value


@inner_kernel
def copy(out: NDArray[Any], source: NDArray[Any]) -> None:
    for i in range(len(out)):
        out[i] = source[i]


@inner_kernel
def scale(out: Floats, factor: float) -> None:
    for i in range(len(out)):
        out[i] *= factor


@inner_kernel
def multiply(out: Floats, a: Floats, b: Floats) -> None:
    for i in range(len(out)):
        out[i] = a[i] * b[i]


@inner_kernel
def multiply_by(out: Floats, a: Floats) -> None:
    for i in range(len(out)):
        out[i] *= a[i]


@inner_kernel
def add_multiple(out: Floats, weight: float, a: Floats) -> None:
    for i in range(len(out)):
        out[i] += weight * a[i]


@inner_kernel
def add_two_multiples(out: Floats, of_a: float, a: Floats, of_b: float, b: Floats) -> None:
    for i in range(len(out)):
        out[i] = out[i] + of_a * a[i] + of_b * b[i]


@inner_kernel
def dot_rows(out: Floats, rows: Floats, shared: Floats) -> None:
    """out = rows @ shared, for the first len(out) rows."""
    grouped = len(out) - len(out) % 4
    for k in range(0, grouped, 4):
        out[k], out[k + 1], out[k + 2], out[k + 3] = four_dots(
            shared, rows[k], rows[k + 1], rows[k + 2], rows[k + 3]
        )
    for k in range(grouped, len(out)):
        out[k] = dot(shared, rows[k])


@inner_kernel
def dot_table(out: Floats, left: Floats, right: Floats) -> None:
    """out = left @ right.T, for as many rows of each as `out` has room for."""
    height, width = out.shape
    if min(height, width) < 3:
        for i in range(height):
            dot_rows(out[i], right, left[i])
        return
    for top in range(0, height, 3):
        for side in range(0, width, 3):
            i, j = min(top, height - 3), min(side, width - 3)  # the last blocks overlap
            block = nine_dots(left[i:], right[j:])
            for row in range(3):
                for column in range(3):
                    out[i + row, j + column] = block[row][column]


@inner_kernel
def add_rows(out: Floats, sign: float, weights: Floats, rows: Floats) -> None:
    """out += sign * weights @ rows, for the first len(weights) rows."""
    grouped = len(weights) - len(weights) % 4
    for k in range(0, grouped, 4):
        a, b, c, d = rows[k], rows[k + 1], rows[k + 2], rows[k + 3]
        of_a, of_b = sign * weights[k], sign * weights[k + 1]
        of_c, of_d = sign * weights[k + 2], sign * weights[k + 3]
        for i in range(len(out)):
            out[i] = out[i] + of_a * a[i] + of_b * b[i] + of_c * c[i] + of_d * d[i]
    for k in range(grouped, len(weights)):
        add_multiple(out, sign * weights[k], rows[k])
