"""What is printed when a run ends."""

from typing import TYPE_CHECKING

from termsift.cli.papers import print_paper_comparison

if TYPE_CHECKING:
    import xarray as xr


def print_outcome(results: "xr.Dataset", out: str) -> None:
    from termsift.analysis.display.sheet import as_text
    from termsift.analysis.headline import headline

    print(as_text(headline(results)))
    print_paper_comparison(results)
    print(f"The results are in {out}. See more with `termsift summary` or `termsift report`.")
