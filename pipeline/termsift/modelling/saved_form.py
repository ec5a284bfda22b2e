"""What every kind of model shares when it is written down: its equation, and its JSON file."""

import contextlib
import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from termsift_tasks.errors import TermsiftError
from termsift_tasks.terms import CONSTANT


def sum_text(
    terms: Sequence[str], coefficients: Iterable[float], digits: int, last: str = ""
) -> str:
    """The right side of an equation, such as `-0.5*x + 2`. `last` is added without a factor."""
    parts = [
        f"{'-' if value < 0 else '+'} {abs(value):.{digits}g}" + f"*{name}" * (name != CONSTANT)
        for name, value in zip(terms, coefficients, strict=True)
    ]
    text = " ".join([*parts, f"+ {last}"] if last else parts)
    return "-" * text.startswith("-") + text[2:] or "0"


def plain_values(table: Mapping[str, Any]) -> dict[str, Any]:
    """The table as it is read back from JSON, with lists for arrays and tuples."""
    return json.loads(_as_json(table))


def plain_settings(settings: Mapping[str, Any]) -> dict[str, Any]:
    """The settings as plain values. JSON has no infinity, so an open bound becomes null."""
    return json.loads(_as_json(settings), parse_constant=lambda infinity: None)


def write_table(path: str | Path, table: dict[str, Any]) -> None:
    Path(path).write_text(json.dumps(table, indent=1) + "\n", "utf-8")


@contextlib.contextmanager
def expecting_model(estimator: str) -> Iterator[None]:
    """Refuse a file that is no JSON, or that lacks what is looked up in it."""
    try:
        yield
    except (ValueError, LookupError, TypeError) as error:
        raise TermsiftError(
            f"It is no model ({error}). Give a file from {estimator}.save."
        ) from None


def _as_json(table: Mapping[str, Any]) -> str:
    return json.dumps(dict(table), default=lambda value: np.array(value).tolist())
