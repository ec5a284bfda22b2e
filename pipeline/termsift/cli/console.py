"""Printing. Users' text is never read as markup."""

from collections.abc import Iterable, Sequence

UNWRAPPED = 10_000


def print_table(
    headings: Sequence[str], rows: Iterable[Sequence[str]], title: str = "", labels: int = 1
) -> None:
    """The first `labels` columns are set flush left, and the rest flush right."""
    from termsift.analysis.display.sheet import Sheet, as_text

    print(as_text(Sheet(title, headings, list(rows), labels), UNWRAPPED))


def cell_text(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, list):
        return ", ".join(value)
    return f"{value:.6g}" if isinstance(value, float) else "" if value is None else str(value)
