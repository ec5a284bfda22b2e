"""Numbers, rounded to what their standard errors support."""

import math
from collections.abc import Sequence
from typing import Any

MOST_DIGITS = 7
TIME_UNITS = {"h": 3600, "min": 60, "s": 1, "ms": 1e-3, "µs": 1e-6, "ns": 1e-9}


def number(value: float, digits: int = 4) -> str:
    if math.isnan(value):
        return ""
    return f"{value:z,.0f}" if 10 ** (digits - 1) <= abs(value) < 1e9 else f"{value:z.{digits}g}"


def estimate(value: float, se: float) -> str:
    """Round both to the standard error's second digit, or to its first if that is above 2."""
    if not (math.isfinite(value) and 0 < se < math.inf):
        return number(value, 5)
    size = math.floor(math.log10(max(abs(value), se)))
    last = math.floor(math.log10(se / 3))
    if size - last >= MOST_DIGITS:
        return number(value, MOST_DIGITS)
    if -4 <= size < 7:
        return f"{value:z.{max(-last, 0)}f} ± {se:.{max(-last, 0)}f}"
    scale, decimals = 10.0**size, size - last
    return f"({value / scale:z.{decimals}f} ± {se / scale:.{decimals}f})e{size}"


def percent(share: float, se: float) -> str:
    return "" if math.isnan(share) else estimate(100 * share, 100 * se) + "%"


def interval(low: float, high: float, scale: float = 1) -> str:
    if not (math.isfinite(low) and math.isfinite(high)):
        return ""
    low, high = scale * low, scale * high
    decimals = 1 - math.floor(math.log10(high - low)) if high > low else math.inf
    if not -5 < decimals < MOST_DIGITS:
        return f"{number(low)} to {number(high)}"
    return f"{low:z.{max(decimals, 0)}f} to {high:z.{max(decimals, 0)}f}"


def duration(seconds: float) -> str:
    """Write a time to three digits, in the largest unit that it fills."""
    if math.isnan(seconds):
        return ""
    unit = next((unit for unit, size in TIME_UNITS.items() if seconds >= 0.9995 * size), "ns")
    return f"{number(seconds / TIME_UNITS[unit], 3)} {unit}" if seconds else "0 s"


def p_value(p: float) -> str:
    return "< 0.0001" if p < 1e-4 else number(p, 2)


def whole(count: float) -> str:
    return "" if math.isnan(count) else f"{count:,.0f}"


def label(value: Any) -> str:
    return f"{value:.12g}" if isinstance(value, float) else str(value)


def short_labels(values: Sequence[Any]) -> list[str]:
    """Fractions get three digits, if those tell them apart."""
    short = [label(float(f"{v:.3g}") if isinstance(v, float) and v % 1 else v) for v in values]
    return short if len(set(short)) == len(short) else list(map(label, values))


def cell_text(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, list):
        return ", ".join(value)
    return f"{value:.6g}" if isinstance(value, float) else "" if value is None else str(value)
