"""A table of our figures beside a paper's."""

from collections.abc import Sequence
from typing import NamedTuple


class Comparison(NamedTuple):
    title: str
    headings: list[str]
    rows: list[list[str]]
    labels: int  # leading columns that are not figures
    notes: Sequence[str] = ()
