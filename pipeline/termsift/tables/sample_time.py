"""The time from one sample to the next."""

import math
from typing import NamedTuple

from termsift_tasks.errors import TermsiftError

SECONDS = {"ns": 1e-9, "us": 1e-6, "ms": 1e-3, "s": 1, "min": 60, "h": 3600, "d": 86400}
SPELLINGS = {
    **{unit: unit for unit in SECONDS},
    **{"μs": "us", "msec": "ms", "millis": "ms", "millisecond": "ms", "sec": "s", "second": "s"},
    **{"minute": "min", "hr": "h", "hour": "h", "day": "d"},
}
SAME_WITHIN = 0.05  # which allows for jitter, and for months


class SampleTime(NamedTuple):
    step: float
    unit: str = ""  # a key of SECONDS, or empty if the clock does not name one

    def __str__(self) -> str:
        if self.unit != "s":
            return f"{self.step:.6g} {self.unit}".strip()
        whole = (unit for unit in ("h", "min") if self.step % SECONDS[unit] == 0)
        unit = "d" if self.step >= SECONDS["d"] else next(whole, "s")
        return f"{self.step / SECONDS[unit]:.6g} {unit}"

    def in_unit(self, unit: str) -> float:
        """The step in another unit. A unit that is not known is taken to be the same."""
        return self.step * SECONDS[self.unit] / SECONDS[unit] if unit and self.unit else self.step


def unit_named(word: str) -> str:
    """The unit that a word such as `Minutes` spells, or an empty string."""
    return SPELLINGS.get(word.casefold()) or SPELLINGS.get(word.casefold().removesuffix("s"), "")


def check_same_rate(found: SampleTime | None, expected: SampleTime | None, owner: str) -> None:
    """Refuse data in which a lag would mean another time than it does for `owner`."""
    if not (found and expected):
        return
    if not math.isclose(found.in_unit(expected.unit), expected.step, rel_tol=SAME_WITHIN):
        is_slower = found.in_unit(expected.unit) > expected.step
        step = str(found if is_slower else expected).replace(" ", "")
        mend = f"Bring the data of {owner} to this rate" if is_slower else "Resample these data"
        raise TermsiftError(
            f"The sample time of these data is {found}, and that of {owner} is {expected}. {mend}, "
            f"with --resample {step} or pandas' resample. If only the clocks' units differ, give "
            "--time none, or pass arrays."
        )
