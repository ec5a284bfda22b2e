"""Reach python-control, which is an optional dependency."""

import re
from typing import Any

from termsift_tasks.errors import TermsiftError


def python_control() -> Any:
    try:
        import control
    except ImportError:
        raise TermsiftError(
            'to_control needs python-control. Install it with pip install "termsift[control]".'
        ) from None
    return control


def plain_names(signals: tuple[str, ...]) -> list[str]:
    """python-control reads dots, brackets and signs in a name as its own syntax."""
    names: list[str] = []
    for signal in signals:
        name = re.sub(r"\W+", "_", signal).strip("_") or "signal"
        while name in names:
            name += "_"
        names.append(name)
    return names
