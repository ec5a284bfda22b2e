"""What is printed when a run ends."""

import xarray as xr

from termsift.analysis.results import Results
from termsift.presentation.headline import headline
from termsift.presentation.papers import beside_paper
from termsift.presentation.text_tables import UNWRAPPED, as_text
from termsift.store.reading import open_store


def print_outcome(results: xr.Dataset, out: str) -> None:
    for table in headline(Results(results, open_store(out))):
        print(as_text(table))
    for table in beside_paper(results):
        print(as_text(table, UNWRAPPED))
    print(f"The results are in {out}. See more with `termsift summary` or `termsift report`.")
