"""Settings in a form that `functools.lru_cache` can take as its key.

Checking settings and naming the candidates takes as long as a small search, so a loop of fits with
the same settings does it once. Those caches are `typed`, or else a valid 1 would let True pass.
"""

from collections.abc import Hashable, Iterable, Mapping
from typing import Any

import numpy as np

from termsift_tasks.errors import TermsiftError

SCALARS = (type(None), str, int, float)


def frozen(value: Any) -> Any:
    """A hashable copy, with mappings as frozendicts and any other collections as tuples."""
    if isinstance(value, SCALARS):
        return value
    if isinstance(value, np.ndarray | np.generic):
        return frozen(value.tolist())
    if isinstance(value, Mapping):
        return frozendict({key: frozen(item) for key, item in value.items()})
    if isinstance(value, Iterable):
        return tuple(map(frozen, value))
    if not isinstance(value, Hashable):
        raise TermsiftError(f"{value!r:.80} is not valid as a setting. Give plain values.")
    return value


def thawed(value: Any) -> Any:
    """A frozen value as dicts and lists, the form in which a study file gives it."""
    if isinstance(value, Mapping):
        return {key: thawed(item) for key, item in value.items()}
    return list(map(thawed, value)) if isinstance(value, tuple) else value
