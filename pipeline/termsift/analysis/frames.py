"""What an analysis returns: named DataFrames, with what is needed to show them."""

from collections.abc import Iterator, Mapping, Sequence

import pandas as pd

from termsift.analysis.results import Results
from termsift.analysis.scores import criteria_by_method

FINISHED = ["ok", "diverged", "failed"]
AMPLE_SHARE = 0.9


class Frames(Mapping[str, pd.DataFrame]):
    """DataFrames by name, each as an item and as an attribute."""

    def __init__(
        self, frames: dict[str, pd.DataFrame], results: Results, notes: Sequence[str] = ()
    ) -> None:
        self._frames, self.notes = frames, [basis(frames["counts"]), *notes]
        self.study: str = results.dataset.attrs.get("name", "")
        self.levels, self.methods, self.records = results.levels, results.methods, results.measures
        self.criteria, self.subsampled = criteria_by_method(results), results.is_subsampled()
        vars(self).update(frames)

    def __getattr__(self, name: str) -> pd.DataFrame:
        held = ", ".join(vars(self).get("_frames", ()))
        raise AttributeError(f"These results give no table {name!r}, only: {held}.")

    def __getitem__(self, name: str) -> pd.DataFrame:
        return self._frames[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._frames)

    def __len__(self) -> int:
        return len(self._frames)


def basis(counts: pd.DataFrame) -> str:
    """Return how much the tables rest on."""
    total = counts.sum()
    wanted = total.sum() - total["not_needed"]
    finished = f"{wanted - total['pending']:,} of {wanted:,} runs are finished"
    lost = ", ".join(f"{total[name]:,} {name}" for name in ("diverged", "failed"))
    spared = f" The precision spared {total['not_needed']:,} more." if total["not_needed"] else ""
    state = "Unfinished: " if total["pending"] else ""
    return f"{state}{finished}; {lost}.{spared}{_caution(counts[are_few(counts['ok'], counts)])}"


def are_few(used: pd.Series, counts: pd.DataFrame) -> pd.Series:
    """Flag the figures that leave out so many replications that a reader must be told."""
    return used < AMPLE_SHARE * counts[FINISHED].sum(axis=1)


def _caution(few: pd.DataFrame) -> str:
    if few.empty:
        return ""
    if not few["ok"].any():
        return " Caution: in places, no replication gave a model."
    used, finished = few["ok"], few[FINISHED].sum(axis=1)
    worst = (used / finished).where(used > 0).argmin()
    return (
        f" Caution: some figures rest on only {used.iloc[worst]:,} of {finished.iloc[worst]:,} "
        "replications, which need not be typical."
    )
