"""A table's columns, whatever file they came from."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from termsift_tasks.arrays import Flags, Ints
from termsift_tasks.errors import TermsiftError, unknown

SAMPLED = 100  # cells, by which to tell what a column holds


@dataclass(frozen=True, eq=False)
class Column:
    name: str
    cells: pa.Array  # numbers, dates or text; in a text file, null where a row ended early
    rows: Ints  # their numbers in the file

    @property
    def is_text(self) -> bool:
        return pa.types.is_string(self.cells.type)

    @property
    def is_known(self) -> Flags:
        return np.asarray(self.cells.is_valid())

    @property
    def words(self) -> str:
        return words_of(self.name)

    def with_cells(self, cells: pa.Array) -> Column:
        return Column(self.name, cells, self.rows)

    def part(self, kept: Flags | slice) -> Column:
        cells = self.cells[kept] if isinstance(kept, slice) else self.cells.filter(kept)
        return Column(self.name, cells, self.rows[kept])

    def matches(self, pattern: str) -> Flags:
        """Which cells match as a whole, in any letter case."""
        found = pc.match_substring_regex(self.cells.cast("string"), f"(?i)^(?:{pattern})$")
        return np.asarray(found.fill_null(False))

    def sample(self, count: int = SAMPLED) -> list[str]:
        """Some values from all over the column, as text in lower case."""
        cells = self.cells.drop_null()
        taken = cells.take(np.arange(0, len(cells), 1 + len(cells) // count))
        return pc.utf8_lower(taken.cast("string")).to_pylist()

    def share_of(self, pattern: str) -> float:
        """Estimate from a sample what share of the values match."""
        sample = self.sample()
        return sum(map(bool, map(re.compile(pattern).fullmatch, sample))) / max(len(sample), 1)

    def codes(self) -> Ints:
        """A number for each row, which counts the different labels as they first appear."""
        labels = self.cells.cast("string").fill_null("").dictionary_encode()
        kinds = pa.array(map(name_key, labels.dictionary.to_pylist())).dictionary_encode()
        return kinds.indices.take(labels.indices).to_numpy().astype(np.int64)


class Table(NamedTuple):
    columns: list[Column]  # under the header
    notes: list[str]
    separator: str | None = None  # of a text file
    decimal: str = ""  # its mark, if numbers were read with one


def name_key(name: str) -> str:
    """What is left of a name without its letter case and stray spaces."""
    return " ".join(unicodedata.normalize("NFKC", name).split()).casefold()


def words_of(name: str) -> str:
    """A name's words in lower case, without a unit in brackets."""
    spaced = re.sub("(?<=[a-z])(?=Time|Date|I[Dd])", " ", re.split(r"[(\[]", name)[0])
    return " ".join(re.findall(r"[^\W_]+", spaced.casefold()))


def place_of(name: str, names: Sequence[str], kind: str = "column") -> int:
    """The place of the one column or tag that has this name."""
    places = [j for j, other in enumerate(names) if other == name] or [
        j for j, other in enumerate(names) if name_key(other) == name_key(name)
    ]
    if not (places and name.strip()):
        raise unknown(kind, name, filter(None, names))
    if len(places) > 1:
        raise TermsiftError(f"{len(places)} {kind}s are named {name!r}. Rename all but one.")
    return places[0]


def column_named(name: str, columns: Sequence[Column]) -> Column:
    return columns[place_of(name, [column.name for column in columns])]
