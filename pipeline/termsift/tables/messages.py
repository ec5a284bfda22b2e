"""How messages name options and list things."""

from collections.abc import Callable, Sequence
from typing import Any

from termsift_tasks.errors import with_plain_numbers

MOST_LISTED = 3


def option(name: str, value: str = "") -> str:
    """An option as the command line and a study file spell it."""
    flag = f"--{name.replace('_', '-')} {value}".strip()
    return f"{flag} (in a study, {name} under [data])"


def row_label(number: int, stamp: object) -> str:
    """Such as `row 18 (2024-01-17)`."""
    return with_plain_numbers(f"row {number} ({stamp})")


def listed(items: Sequence[Any], name: Callable[[Any], str] = repr, most: int = MOST_LISTED) -> str:
    """The first few items, and the number of the others."""
    rest = f" and {len(items) - most:,} more" if len(items) > most else ""
    return ", ".join(map(name, items[:most])) + rest
