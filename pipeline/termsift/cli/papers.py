"""Print a paper's figures beside a bundled study's own."""

import textwrap
from typing import TYPE_CHECKING

from termsift.cli.console import print_table

if TYPE_CHECKING:
    import xarray as xr


def print_paper_comparison(results: "xr.Dataset") -> None:
    from termsift.papers import beside_paper

    for comparison in beside_paper(results):
        print_table(comparison.headings, comparison.rows, comparison.title, comparison.labels)
        for note in comparison.notes:
            print(textwrap.fill(note, 100), end="\n\n")
