"""Printing. Users' text is never read as markup."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.console import Console

UNWRAPPED = 10_000


def console() -> "Console":
    from rich.console import Console

    # A table that is squeezed to fit would lose digits.
    return Console(markup=False, emoji=False, highlight=False, width=UNWRAPPED)


def print_table(
    headings: Sequence[str], rows: Iterable[Sequence[str]], title: str = "", labels: int = 1
) -> None:
    """The first `labels` columns are set flush left, and the rest flush right."""
    from rich import box
    from rich.table import Table

    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 0, 0, 1))
    for place, heading in enumerate(headings):
        table.add_column(heading, justify="left" if place < labels else "right")
    for row in rows:
        table.add_row(*row)
    if title:
        console().print(title, style="bold")
    console().print(table)
    print()
