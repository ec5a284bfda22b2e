"""A sweep: the values that `$key` stands for, and the cells that they make."""

import itertools
import json
import math
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from termsift.study.document import Table
from termsift_tasks.errors import TermsiftError, unknown

MOST_CELLS = 100_000
MOST_KEYS = 12
REFERENCE = re.compile(r"\$([^\W\d]\w*(?:\.[^\W\d]\w*)*)")


class Sweep:
    """Cells are numbered in C order, with the last key changing fastest.

    A key has a list of values, or a table of them under the names that label them.
    """

    def __init__(self, values: Table) -> None:
        self.values = {key: _listed(key, listed) for key, listed in values.items()}
        self.keys = tuple(self.values)
        self.shape = tuple(map(len, self.values.values()))
        if math.prod(self.shape) > MOST_CELLS or len(self.keys) > MOST_KEYS:
            raise TermsiftError(
                f"{len(self.keys)} keys make {math.prod(self.shape):,} cells, and the limits are "
                f"{MOST_KEYS} and {MOST_CELLS:,}. Split the study."
            )
        names = {key: list(named) for key, named in values.items() if isinstance(named, Mapping)}
        self.labels = {key: _labels(key, listed) for key, listed in (self.values | names).items()}

    @property
    def listed_labels(self) -> dict[str, list[Any]]:
        """The labels as plain values, in the form of `Store.labels`."""
        return {key: labels.tolist() for key, labels in self.labels.items()}

    def cells(self) -> Iterator[Table]:
        return combinations(self.values)

    def matching(self, wanted: Mapping[str, Any]) -> NDArray[np.bool_]:
        """Flag the cells that have the given value of each key, or one of a list of them."""
        matches = np.ones(self.shape, bool)
        for key, given in wanted.items():
            if key not in self.keys:
                raise unknown("sweep key", key, self.keys)
            labels, is_among = self.labels[key].tolist(), np.zeros(len(self.labels[key]), bool)
            is_one = not isinstance(given, list | tuple) or json.dumps(given, default=str) in labels
            for value in [given] if is_one else given:
                is_plain = isinstance(value, str | int | float | np.generic)
                is_among[place_of(key, value if is_plain else json.dumps(value), labels)] = True
            matches &= is_among.reshape([-1 if other == key else 1 for other in self.keys])
        return matches.ravel()

    def find(self, wanted: Mapping[str, Any]) -> tuple[int, Table]:
        """Find the number and labels of the cell with these values, which may be text."""
        for key in wanted.keys() - self.labels:
            raise unknown("sweep key", key, self.keys)
        number, found = 0, {}
        for key, array in self.labels.items():
            labels = array.tolist()
            if key not in wanted and len(labels) > 1:
                raise TermsiftError(f"Name a cell: give {key} a value, such as {key}={labels[0]}.")
            place = place_of(key, wanted.get(key, labels[0]), labels)
            number, found[key] = number * len(labels) + place, labels[place]
        return number, found


def combinations(lists: Mapping[str, Sequence[Any]]) -> Iterator[Table]:
    """Give each way to take one value for every key, with the last key changing fastest."""
    return (dict(zip(lists, values, strict=True)) for values in itertools.product(*lists.values()))


def substitute(value: Any, cell: Table, used: set[str], key: str = "") -> Any:
    """Return `value` with each `$key` or `$key.field` filled in.

    The keys met are added to `used`.
    """
    if isinstance(value, int | float) or (isinstance(value, str) and "$" not in value):
        return value

    def look_up(reference: re.Match[str]) -> Any:
        name, *fields = reference[1].split(".")
        if name not in cell:
            raise unknown("sweep key", name, cell)
        used.add(name)
        found = cell[name]
        for field in fields:
            if not isinstance(found, Mapping) or field not in found:
                known = found if isinstance(found, Mapping) else ()
                raise unknown(f"field of ${name}", field, known)
            found = found[field]
        others = {other: cell[other] for other in cell if other != name}
        return substitute(found, others, used, key)  # a swept equation may hold `$keys`

    if isinstance(value, Mapping):
        return {name: substitute(item, cell, used, name) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [substitute(item, cell, used) for item in value]
    if isinstance(value, str) and (reference := REFERENCE.fullmatch(value)):
        return look_up(reference)
    if isinstance(value, str) and key == "equation":
        return REFERENCE.sub(lambda reference: f"({look_up(reference)})", value)
    return value


def describe_cell(cell: Table) -> str:
    return ", ".join(f"{key} = {value!r}" for key, value in cell.items())


def key_and_value(condition: str) -> tuple[str, str]:
    key, equals, value = condition.partition("=")
    if not equals:
        raise TermsiftError(f"{condition!r} should be KEY=VALUE, as in sd=0.1.")
    return key.strip(), value.strip()


def place_of(key: str, value: Any, labels: list[Any]) -> int:
    """Find a value among a key's labels. It may be given as text, also as tables round it."""
    for place, label in enumerate(labels):
        spellings = (
            str(label),
            json.dumps(label),
            f"{label:.12g}" if type(label) is float else None,
        )
        if str(value) in spellings:
            return place
    with suppress(TypeError, ValueError):
        return labels.index(float(value))
    raise unknown(f"value of {key}", str(value), map(str, labels))


def _listed(key: str, values: Any) -> list[Any]:
    if not key.isidentifier():
        raise TermsiftError(f"The key {key!r} is not one word. Use letters, digits and _.")
    if isinstance(values, Mapping):
        values = list(values.values())
    if not isinstance(values, list | tuple | range | np.ndarray) or not len(values):
        raise TermsiftError(
            f"{key} = {values!r:.80} should be a list of values, such as [1, 2], or a table of "
            "named ones."
        )
    return [value.tolist() if hasattr(value, "tolist") else value for value in values]


def _labels(key: str, values: list[Any]) -> NDArray[Any]:
    """Numbers label themselves, and so does text. Anything else is labelled with its JSON."""
    kinds = set(map(type, values))
    labels = np.array(values) if kinds <= {int, float} or kinds == {bool} else np.array(None)
    if labels.dtype == object:
        texts = [v if isinstance(v, str) else json.dumps(v, default=_name_of) for v in values]
        labels = np.array(texts, "T")
    for label, count in Counter(labels.tolist()).items():
        if count > 1:
            raise TermsiftError(f"{key} lists {label!r} {count} times. List each value once.")
    return labels


def _name_of(value: Any) -> str:
    return getattr(value, "__name__", None) or str(value)
