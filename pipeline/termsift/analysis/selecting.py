"""`--where`: the command line's `.sel`."""

from collections.abc import Sequence
from contextlib import suppress

import xarray as xr

from termsift.analysis.display.figures import label
from termsift.store.location import Location
from termsift.store.reading import open_results
from termsift_tasks.errors import TermsiftError, unknown


def picked(store: Location, conditions: Sequence[str] | None) -> Location | xr.Dataset:
    """Each condition is KEY=VALUE. Several for one key keep all of those values."""
    if not conditions:
        return store
    dataset = open_results(store)
    keys, places = [*dataset.attrs["sweep"], "method"], dict[str, set[int]]()
    for condition in conditions:
        key, equals, value = (part.strip() for part in condition.partition("="))
        if not equals:
            raise TermsiftError(f"--where {condition!r} should be KEY=VALUE, as in method=ga.")
        if key not in keys:
            raise unknown("key", key, keys)
        places.setdefault(key, set()).add(_place(key, value, dataset[key].values.tolist()))
    return dataset.isel({key: sorted(own) for key, own in places.items()})


def _place(key: str, value: str, labels: list[object]) -> int:
    texts = [label(each) for each in labels]
    if value in texts:
        return texts.index(value)
    with suppress(ValueError):
        return labels.index(value == "true" if value in ("true", "false") else float(value))
    raise unknown(key, value, texts)
