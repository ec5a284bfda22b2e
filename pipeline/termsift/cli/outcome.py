"""What is printed when a run ends."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from termsift.cli.console import UNWRAPPED

if TYPE_CHECKING:
    import xarray as xr


def print_outcome(results: "xr.Dataset", out: str) -> None:
    from termsift.analysis.display.sheet import as_text
    from termsift.analysis.headline import headline
    from termsift.analysis.results import Results
    from termsift.papers import beside_paper
    from termsift.store.reading import open_store

    with _without_dask_arrays():
        for sheet in headline(Results(results, open_store(out))):
            print(as_text(sheet))
        for sheet in beside_paper(results):
            print(as_text(sheet, UNWRAPPED))
    print(f"The results are in {out}. See more with `termsift summary` or `termsift report`.")


@contextmanager
def _without_dask_arrays() -> Iterator[None]:
    """xarray would spend a quarter of a second importing them, to find that there are none."""
    blocked = sys.modules.setdefault("dask.array", None) is None  # type: ignore[arg-type]
    try:
        yield
    finally:
        if blocked:
            del sys.modules["dask.array"]
