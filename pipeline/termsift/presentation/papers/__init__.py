"""Papers' printed figures and findings, beside those of the bundled studies that reproduce them."""

import xarray as xr

from termsift.presentation.papers import (
    abd_samad,
    gruter_vesin,
    hastie_tibshirani,
    meinshausen_buehlmann,
)
from termsift.presentation.text_tables import TextTable
from termsift.store.reading import SELECTOR, table_attribute

MOST_USED = 100_000  # replications: ample beside a paper that has one or a hundred
COMPARISONS = {
    "hald": abd_samad.hald,
    "dma-vs-fsp": abd_samad.narx,
    "ga-autoregressive": gruter_vesin.autoregressive,
    "ga-polynomial": gruter_vesin.polynomial,
    "rbf-sunspots": gruter_vesin.sunspots,
    "som-sunspots": gruter_vesin.kohonen,
    "best-subset-vs-lasso": hastie_tibshirani.best_subset,
    "stability-selection": meinshausen_buehlmann.false_selections,
}


def beside_paper(results: xr.Dataset) -> list[TextTable]:
    """The tables for a paper's study. There are none if it has lost what the paper prints."""
    needed = {*table_attribute(results, "sweep"), SELECTOR, "replication", "term"}
    if not needed <= set(results.dims):
        return []
    try:
        return COMPARISONS[results.attrs["paper"]](results.isel(replication=slice(MOST_USED)))
    except KeyError:
        return []
