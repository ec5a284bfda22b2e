"""Read the setting `bounds`."""

import math
from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any

from termsift_tasks.errors import TermsiftError

Bounds = Mapping[str, tuple[float | None, float | None]]


def read_bounds(given: Any) -> Bounds | None:
    """Return a mapping that can be hashed, with None for open ends. A number is both ends."""
    if given is None:
        return None
    if not (isinstance(given, Mapping) and all(isinstance(name, str) for name in given)):
        raise TermsiftError(
            f'bounds = {given!r:.80} is not valid. Name the terms, as in {{"u[t-1]": (0, None)}}.'
        )
    return frozendict({name: _ends(name, value) for name, value in given.items()}) or None


def owner_and_term(name: str, outputs: Sequence[str]) -> tuple[int | None, str]:
    """Among several outputs, `y2: u[t-1]` is a term in the equation of one."""
    for place, output in enumerate(outputs if len(outputs) > 1 else ()):
        if name.startswith(f"{output}:"):
            return place, name[len(output) + 1 :].strip()
    return None, name


def excludes_zero(ends: tuple[float | None, float | None]) -> bool:
    return (ends[0] or 0) > 0 or (ends[1] or 0) < 0


def _ends(name: str, value: Any) -> tuple[float | None, float | None]:
    plain = value.tolist() if hasattr(value, "tolist") else value
    match [plain] * 2 if isinstance(plain, Real) else plain:
        case [Real() | None as low, Real() | None as high]:
            least = -math.inf if low is None else float(low)
            most = math.inf if high is None else float(high)
            if least <= most and least < math.inf and most > -math.inf:
                return least if least > -math.inf else None, most if most < math.inf else None
    raise TermsiftError(
        f"The bounds of {name!r} are {value!r:.80}. Give the lowest and then the highest "
        "coefficient, with None or inf for an open end, or one number to fix it."
    )
